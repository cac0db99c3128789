"""Find a sheet's header, and each role's column under it."""

import logging
import re
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from unskew.errors import DataError, suggest
from unskew.io import cells
from unskew.io.formats import Source, explained, sheets_of
from unskew.io.sheet import TOP_ROWS, Sheet, usual_width
from unskew.io.table import IDS, OTHER, Table

log = logging.getLogger(__name__)

Column: TypeAlias = str | int
"""A header, or a position that counts from 1."""


@dataclass(frozen=True)
class _Layout:
    start: int
    """Which of the top rows begins the table."""
    has_header: bool
    places: dict[str, int]


def read_table(
    source: Source, wanted: Mapping[str, Column], optional: Collection[str] = ()
) -> Table:
    """Read the column that `wanted` gives for each role. An optional role's may be absent."""
    names = {_plain(str(column)) for column in wanted.values() if not str(column).isdecimal()}

    def layout(sheet: Sheet) -> _Layout:
        start = _header_row(sheet, names)
        has_header = sheet.named or bool(names) or _is_header(sheet.top[start:], wanted)
        header = sheet.top[start] if has_header else [""] * len(sheet.top[start])
        return _Layout(start, has_header, _locate(wanted, optional, header, sheet.origin))

    return _read(source, layout)


def read_every_column(source: Source, ids: Container[str]) -> Table:
    """Read a table with ids in its first column. Its first row is data if it starts with one."""

    def layout(sheet: Sheet) -> _Layout:
        start = _first_full_row(sheet)
        first = sheet.top[start]
        has_header = sheet.named or first[0] not in ids
        names = (f"{at + 1}:{cell if has_header else ''}" for at, cell in enumerate(first))
        return _Layout(start, has_header, {name: at for at, name in enumerate(names)})

    return _read(source, layout)


def read_whole(
    source: Source | bytes,
    wanted: Mapping[str, Column],
    optional: Collection[str] = (),
    expected: Collection[str] = (),
    header: bool = False,
) -> Table:
    """Read the roles' columns and all others. `expected` names help to find the header."""
    names = {_plain(str(c)) for c in (*wanted.values(), *expected) if not str(c).isdecimal()}

    def layout(sheet: Sheet) -> _Layout:
        start = _header_row(sheet, names)
        has_header = header or sheet.named or bool(names) or _heads_numbers(sheet.top[start:])
        heads = sheet.top[start] if has_header else [""] * len(sheet.top[start])
        places = _locate(wanted, optional, heads, sheet.origin)
        taken = set(places.values())
        for at, name in enumerate(heads):
            role = OTHER + (_plain(name) or f"number {at + 1}")
            if role in places:
                raise DataError(f"{sheet.origin} has two columns named {name!r}. Rename one.")
            places |= {} if at in taken else {role: at}
        return _Layout(start, has_header, places)

    return _read(source, layout)


def read_ids(source: Source, role: str, column: Column) -> pd.Categorical:
    """The distinct ids in a role's column. A file with only one column needs no such header."""

    def layout(sheet: Sheet) -> _Layout:
        first = _plain(sheet.top[0][0])
        is_name = first in (_plain(str(column)), role, f"{role}s", f"{role}_id", "id")
        has_header = sheet.named or (is_name and not first.isdecimal())
        return _Layout(0, has_header or _is_header(sheet.top, {role: 1}), {role: 0})

    alone = usual_width(next(sheets_of(source)).top) == 1
    table = _read(source, layout) if alone else read_table(source, {role: column})
    return table.complete_in(role).ids(role).unique()


def first_rows(source: Source) -> pd.DataFrame:
    """A few rows as text, under their headers or positions, to guess the roles from."""
    sheet = next(sheets_of(source))
    if sheet.named:
        with explained(sheet.origin):
            frame = sheet.load(1, range(len(sheet.top[0])))
        return frame[:TOP_ROWS].astype(str).set_axis(sheet.top[0], axis=1)
    first, *rest = sheet.top[_first_full_row(sheet) :]
    rest = [row for row in rest if len(row) == len(first)]
    if np.isnan(cells.parse(first)[0]).all() and not re.search(r"\d", first[0]):
        return pd.DataFrame(rest, columns=first)
    return pd.DataFrame([first, *rest], columns=map(str, range(1, len(first) + 1)))


def _read(source: Source | bytes, layout_of: Callable[[Sheet], _Layout]) -> Table:
    frames, origins, columns, form = list[pd.DataFrame](), list[str](), dict[str, Column](), ""
    for sheet in sheets_of(source):
        layout = layout_of(sheet)
        if layout.start:
            log.warning("%s: the %d rows above the table are skipped.", sheet.origin, layout.start)
        with explained(sheet.origin):
            frame = sheet.load(layout.start + layout.has_header, list(layout.places.values()))
        header = sheet.top[layout.start]
        own = {r: header[at] if layout.has_header else at + 1 for r, at in layout.places.items()}
        if frames and own.keys() != columns.keys():
            raise DataError(f"{sheet.origin} and {origins[0]} have different columns. Align them.")
        frames.append(frame.set_axis(list(own), axis=1, copy=False))
        origins.append(sheet.origin)
        columns, form = columns or own, form or sheet.form
    starts = accumulate(map(len, frames), initial=0)
    origin = origins[0] if len(origins) == 1 else f"{source!s} ({len(origins)} files)"
    files = dict(zip(starts, origins, strict=False))
    return Table(origin, form, _joined(frames), columns, layout.places, files)


def _joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if len(frames) == 1:
        return frames[0].set_axis(range(len(frames[0])), copy=False)

    def column(name: str) -> pd.Categorical:
        parts = (pd.Categorical(frame[name]) for frame in frames)
        return union_categoricals([p.rename_categories(p.categories.astype(object)) for p in parts])

    return pd.DataFrame({name: column(name) for name in frames[0]})


def _plain(header: str) -> str:
    return " ".join(header.casefold().split())


def _header_row(sheet: Sheet, names: set[str]) -> int:
    matches = [len(names & set(map(_plain, row))) for row in sheet.top]
    return int(np.argmax(matches)) if any(matches) else _first_full_row(sheet)


def _heads_numbers(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has more words than any of the next few, as a header does."""
    words = [np.sum(np.isnan(numbers) & ~gaps) for numbers, gaps in map(cells.parse, rows[:20])]
    return bool(words[0] > max(words[1:], default=0) or words[0] == len(rows[0]))


def _first_full_row(sheet: Sheet) -> int:
    """Titles and comments above a table are narrower, or fill only a cell or so."""
    width, fullest = usual_width(sheet.top), max(sum(map(bool, row)) for row in sheet.top)
    full = (len(row) == width and 2 * sum(map(bool, row)) > fullest for row in sheet.top)
    return next((at for at, is_full in enumerate(full) if is_full), 0)


def _is_header(rows: Sequence[Sequence[str]], wanted: Mapping[str, Column]) -> bool:
    """With roles by position, the first row is a header if it has a word where a number is due.

    Where only ids are due, it is one if each of them has a digit in the next row and none here.
    """
    first = rows[0]
    places = {role: int(at) - 1 for role, at in wanted.items() if 0 < int(at) <= len(first)}
    if due := [first[at] for role, at in places.items() if role not in IDS]:
        numbers, gaps = cells.parse(due)
        return any(np.isnan(numbers) & ~gaps & [cell[:1].isalpha() for cell in due])
    digits = [[any(map(str.isdigit, cell)) for cell in row] for row in rows[:2]]
    if len(digits[-1]) != len(first):
        return False
    return all(digits[-1][at] > digits[0][at] for at in places.values())


def _locate(
    wanted: Mapping[str, Column], optional: Collection[str], header: Sequence[str], origin: str
) -> dict[str, int]:
    found: dict[str, int] = {}
    for role, column in wanted.items():
        name = str(column)
        matches = [at for at, cell in enumerate(header) if cell == name]
        matches = matches or [at for at, cell in enumerate(header) if _plain(cell) == _plain(name)]
        if not matches and name.isdecimal() and 1 <= int(name) <= len(header):
            matches = [int(name) - 1]
        if not matches and role in optional:
            continue
        if not matches:
            hint = suggest(name, header) if any(header) else f"Count from 1 to {len(header)}."
            raise DataError(f"{origin} has no column {name!r} for the {role}. {hint}")
        if len(matches) > 1:
            raise DataError(f"{origin} has several columns named {name!r}. Give the position.")
        if matches[0] in found.values():
            raise DataError(f"{origin}: column {name!r} has two roles. Give the {role} its own.")
        found[role] = matches[0]
    return found
