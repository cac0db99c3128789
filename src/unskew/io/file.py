"""A user's path, with the facts about its files that no library can tell."""

import os
from dataclasses import dataclass
from typing import TypeVar

S = TypeVar("S")


@dataclass(frozen=True)
class File(os.PathLike[str]):
    """A path with `--encoding`, `--separator` and `--sheet`. It serves wherever a path does.

    Attributes:
        path: A file, a folder, a glob or an address.
        encoding: Of text that is not UTF-8, such as `cp1251` or `shift_jis`.
        separator: One character, `::`, `tab`, `space` or `none`.
        sheet: A workbook's sheet, by name or by its position from 1.
    """

    path: str | os.PathLike[str]
    encoding: str | None = None
    separator: str | None = None
    sheet: str | int | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)


def as_file(source: str | os.PathLike[str]) -> File:
    if isinstance(source, File):
        return source
    return File(source)


def with_options(
    source: S,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
) -> S | File:
    """Attach options to a path. A table in memory has no use for them."""
    has_options = any(option is not None for option in (encoding, separator, sheet))
    if not has_options or not isinstance(source, str | os.PathLike):
        return source
    file = as_file(source)
    return File(
        file.path, encoding or file.encoding, separator or file.separator, sheet or file.sheet
    )
