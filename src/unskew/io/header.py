"""Which row of a sheet is its header, and what each column is called."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError, suggest
from unskew.io import cells
from unskew.io.sheet import Sheet, usual_width

Column: TypeAlias = str | int
"""A header, or a position that counts from 1."""

_AN_INDEX = r"|unnamed: [\d.]+|__index_level_\d+__|\.\.\.\d+|row[._ ]?names?"
"""What pandas and R call a column of row names when they write it, or read it back."""
_PERHAPS_AN_INDEX = (
    r"index|level_0|(?-i:X|X\.1|V1)|_c0|column_?0|row[._ ]?(id|nr|no|num|number)?|obs|_n_?|#"
)


@dataclass(frozen=True)
class Header:
    start: int
    """Which of the sheet's top rows begins the table."""
    present: bool
    """Whether that row has names."""
    names: Sequence[str]
    """Each column's, or empty texts. Those that a file's folders give come last."""
    positions: Sequence[int]
    """What a user calls each column by number. Row names that have no header cell are 0."""

    @classmethod
    def at(cls, sheet: Sheet, start: int, guess: bool) -> Self:
        """`guess` says whether the row has names, for a format that does not."""
        present = guess if sheet.named is None else sheet.named
        first = sheet.top[start]
        below = sheet.top[start + 1 :]
        names = list(first) if present else [""] * len(first)
        unnamed = present and has_row_names(first, below)
        if unnamed and sheet.is_bare_csv and _may_hold_a_split_number(below):
            raise DataError(
                f"{sheet.origin}: each row has one more cell than the header. If a number such as "
                "1,50 has a decimal comma, quote it. If rows have names, give that column a header."
            )
        if unnamed:
            names.insert(0, "")
        if present:
            names += [name for name in sheet.partitions if name not in names]
        return cls(start, present, names, range(1 - unnamed, len(names) + 1 - unnamed))

    def as_in_training(self, width: int | None, needed: Collection[Column], origin: str) -> Self:
        """Columns without names mean what they meant in training, or else they are refused."""
        count = len(self.names)
        numbered = list(self.names) == [*map(str, range(count))]  # a frame made of an array
        if width is None or (self.present and not numbered):
            return self
        unnamed = replace(self, names=[""] * count)
        positions = sorted({int(column) for column in needed if str(column).isdecimal()})
        if count == width or positions[-1:] == [len(positions)]:
            return unnamed
        if count == len(positions):
            return replace(unnamed, positions=positions)
        raise DataError(
            f"{origin} has {count:,} columns without names, and training had {width:,}. Give "
            f"all {width:,} in the same order, or only the {len(positions):,} that the model reads."
        )

    def locate(
        self, wanted: Mapping[str, Column], optional: Collection[str], origin: str
    ) -> dict[str, int]:
        places: dict[str, int] = {}
        for role, column in wanted.items():
            name = str(column)
            matches = [at for at, cell in enumerate(self.names) if cell == name]
            matches = matches or [at for at, c in enumerate(self.names) if plain(c) == plain(name)]
            if not matches and name.isdecimal() and int(name) in self.positions:
                matches = [self.positions.index(int(name))]
            if not matches and role in optional:
                continue
            if not matches:
                named = [cell for cell in self.names if cell]
                hint = suggest(name, named) if named else f"Count from 1 to {len(self.names)}."
                raise DataError(f"{origin} has no column {name!r} for the {role}. {hint}")
            if len(matches) > 1:
                raise DataError(f"{origin} has several columns named {name!r}. Give the position.")
            if matches[0] in places.values():
                raise DataError(
                    f"{origin}: column {name!r} has two roles. Give the {role} its own."
                )
            places[role] = matches[0]
        return places


def plain(name: str) -> str:
    return " ".join(name.casefold().replace("\ufeff", "").split())


def has_row_names(header: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether each row has one cell more than the header, and starts with a name of its own."""
    rows = [row for row in below if len(row) == len(header) + 1]
    if 2 * len(rows) <= len(below) or len({row[0] for row in rows} - {""}) < 0.9 * len(rows):
        return False
    return any(row[-1] for row in rows)  # or else each only ends in a separator


def _may_hold_a_split_number(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether some two neighbouring columns hold digits only."""
    width = usual_width(rows)
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    are_digits = [all(cell.lstrip("-").isdecimal() for cell in column) for column in columns]
    return any(left and right for left, right in pairwise(are_digits))


def names_an_index(name: str) -> bool:
    return bool(re.fullmatch(_AN_INDEX, name, re.I))


def is_row_index(name: str, values: pd.Series) -> bool:
    """By the name that writers give an index. One such as `index` or `X` must also count rows."""
    if names_an_index(name):
        return True
    if len(values) < 2 or not re.fullmatch(_PERHAPS_AN_INDEX, name, re.I):
        return False
    numbers = cells.parse(values.iloc[:1000].tolist(), words=False)[0]
    if not (numbers % 1 == 0).all() or len(np.unique(numbers)) < len(numbers):
        return False
    if name in ("index", "level_0"):  # pandas keeps these through a filter or a shuffle
        return True
    rise = (np.diff(numbers) > 0).all()
    dense = numbers.max() < 2 * len(values)
    return bool(len(values) > 9 and (rise or dense))


def header_row(sheet: Sheet, names: Collection[str]) -> int:
    matches = [len(set(names) & set(map(plain, row))) for row in sheet.top] if names else []
    return int(np.argmax(matches)) if any(matches) else first_full_row(sheet.top)


def first_full_row(top: Sequence[Sequence[str]]) -> int:
    """Titles and comments above a table are narrower, or fill only a cell or so."""
    width = usual_width(top)
    fullest = max(sum(map(bool, row)) for row in top)
    full = (len(row) == width and 2 * sum(map(bool, row)) > fullest for row in top)
    start = next((at for at, is_full in enumerate(full) if is_full), 0)
    above = top[start - 1] if start else [""]
    if all(above) and has_row_names(above, top[start:]) and not heads_numbers(top[start:]):
        return start - 1
    return start


def heads_numbers(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has more words than any of the next few, as a header does."""
    parsed = (cells.parse(row[:1000], words=False) for row in rows[:20])
    words = [np.sum(np.isnan(numbers) & ~gaps) for numbers, gaps in parsed]
    return bool(words[0] > max(words[1:], default=0) or words[0] == len(rows[0][:1000]))


def heads_roles(
    rows: Sequence[Sequence[str]], wanted: Mapping[str, Column], ids: Collection[str]
) -> bool:
    """With roles by position, the first row is a header if it has a word where a number is due.

    Where only ids are due, it is one if each of them has a digit in the next row and none here.
    """
    first = rows[0]
    if has_row_names(first, rows[1:]):
        return True
    places = {role: int(at) - 1 for role, at in wanted.items() if 0 < int(at) <= len(first)}
    if due := {at: first[at] for role, at in places.items() if role not in ids}:
        numbers, gaps = cells.parse(list(due.values()), words=False)
        # A label that is a word in the first row is one again below it.
        lone = [
            cell[:1].isalpha()
            and cell.lower() not in cells.ANSWERS
            and not any(row[at : at + 1] == [cell] for row in rows[1:])
            for at, cell in due.items()
        ]
        return any(np.isnan(numbers) & ~gaps & lone)
    digits = [[any(map(str.isdigit, cell)) for cell in row] for row in rows[:2]]
    if len(digits[-1]) != len(first):
        return False
    return all(digits[-1][at] > digits[0][at] for at in places.values())
