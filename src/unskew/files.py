"""Writes that leave either the whole result or nothing."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unskew.errors import DataError


@contextmanager
def staged(target: Path, over_a_folder: bool = True) -> Iterator[Path]:
    """Yield a path to build a file or folder at; on success it takes the place of `target`.

    A file is replaced atomically. A folder is absent for an instant, but never partial.
    Without `over_a_folder`, the write fails if a folder there holds anything.
    """
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=f".staging-{target.name[:100]}.", dir=target.parent))
        try:
            draft = scratch / target.name
            yield draft
            if over_a_folder and draft.is_dir() and target.is_dir():
                target.replace(scratch / f"{target.name}.old")
            draft.replace(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise DataError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        ) from error


def write_text(target: Path, text: str) -> None:
    with staged(target) as draft:
        draft.write_text(text, encoding="utf-8")


def check_writable(target: Path) -> None:
    """Fail now, rather than after the work, if `target` could not be created."""
    nearest = next(folder for folder in target.absolute().parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise DataError(f"Cannot write {target}: {nearest} is not a writable folder.")
