"""An opened file, whatever its format, and the limits that every format keeps."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from unskew.errors import DataError

TOP_ROWS = 100
MOST_COLUMNS = 100_000
_MOST_EXPANSION = 200
_ALWAYS_ALLOWED_BYTES = 256 << 20


@dataclass(frozen=True)
class Sheet:
    origin: str
    form: str
    """What the file was taken to be."""
    top: Sequence[Sequence[str]]
    """The first rows that are not blank, in which to look for the header."""
    load: Callable[[int, Sequence[int]], Iterable[pd.DataFrame]]
    """Given how many of `top` to skip, some columns of the other rows, in one or more batches."""
    named: bool | None = None
    """Whether the format has column names, which are then all that `top` holds. Text may or not."""
    index: Collection[int] = ()
    """The columns that were a frame's index."""
    partitions: Mapping[str, str] = field(default_factory=dict)
    """Columns that the file's folders give it, and their one value."""
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By column, the value label of each code, as Stata and SPSS have them."""
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns whose type is categorical, each with the order of its categories."""
    is_bare_csv: bool = False
    """Whether commas separate it and its rows start unquoted, so that 1,50 is two cells."""

    def __post_init__(self) -> None:
        if not self.top:
            raise DataError(f"{self.origin} is empty. Export it again.")
        if usual_width(self.top) > MOST_COLUMNS:
            raise DataError(f"{self.origin} has over {MOST_COLUMNS:,} columns. Export fewer.")


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def expansion_limit(archive: Path) -> int:
    return max(_ALWAYS_ALLOWED_BYTES, _MOST_EXPANSION * archive.stat().st_size)


def check_expansion(archive: Path, size: int) -> None:
    if size > expansion_limit(archive):
        raise DataError(
            f"{archive} expands to over {_MOST_EXPANSION} times its size. "
            "If you trust it, unpack it and give the unpacked file."
        )
