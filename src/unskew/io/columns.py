"""Read the columns that a user gave roles, or all of them, from one file or many."""

import logging
import os
import re
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd

from unskew.errors import DataError, suggest
from unskew.io import cells
from unskew.io.conventions import EVERY, Conventions
from unskew.io.formats import Source, explained, sheets_of
from unskew.io.header import (
    Column,
    Header,
    first_full_row,
    has_row_names,
    header_row,
    heads_numbers,
    heads_roles,
    names_an_index,
    plain,
)
from unskew.io.ids import spellings
from unskew.io.joining import JoinedColumn
from unskew.io.remote import address_of
from unskew.io.sheet import TOP_ROWS, Sheet, usual_width
from unskew.io.table import IDS, OTHER, Table
from unskew.safeguards.uploads import without_credentials

logger = logging.getLogger(__name__)

_Layout: TypeAlias = tuple[Header, dict[str, int]]
"""A sheet's header, and each role's column under it, counted from 0."""
T = TypeVar("T")
_USUAL = Conventions()


def read_table(
    source: Source,
    wanted: Mapping[str, Column],
    optional: Collection[str] = (),
    conventions: Conventions = _USUAL,
) -> Table:
    """Read the column that `wanted` gives for each role. An optional role's may be absent."""
    names = _names(wanted.values())
    needed = {role: column for role, column in wanted.items() if role not in optional}

    def layout(sheet: Sheet) -> _Layout:
        start = header_row(sheet, names)
        headed = bool(_names(needed.values())) or heads_roles(sheet.top[start:], needed, IDS)
        header = Header.at(sheet, start, headed or bool(names & set(map(plain, sheet.top[start]))))
        header = header.as_in_training(conventions.width, needed.values(), sheet.origin)
        return header, header.locate(wanted, optional, sheet.origin)

    return _read(source, layout, conventions)


def read_every_column(
    source: Source, ids: Container[str], conventions: Conventions = _USUAL
) -> Table:
    """Read a table that describes ids. Its first row is data if it starts with one."""

    def layout(sheet: Sheet) -> _Layout:
        start = first_full_row(sheet.top)
        is_data = any(spelling in ids for spelling in spellings(sheet.top[start][0]))
        header = Header.at(sheet, start, not is_data)
        return header, {f"{at + 1}:{name}": at for at, name in enumerate(header.names)}

    return _read(source, layout, conventions)


def read_whole(
    source: Source | bytes,
    wanted: Mapping[str, Column],
    optional: Collection[str] = (),
    expected: Collection[str] = (),
    header: bool = False,
    conventions: Conventions = _USUAL,
) -> Table:
    """Read the roles' columns and all others. `expected` names help to find the header."""
    names = _names([*wanted.values(), *expected])
    needed = [*(wanted[role] for role in wanted if role not in optional), *expected]

    def layout(sheet: Sheet) -> _Layout:
        start = header_row(sheet, names)
        headed = header or bool(names or sheet.named) or heads_numbers(sheet.top[start:])
        top = Header.at(sheet, start, headed)
        top = top.as_in_training(conventions.width, needed, sheet.origin)
        places = top.locate(wanted, optional, sheet.origin)
        taken = set(places.values())
        if isinstance(source, pd.DataFrame):
            taken.update(sheet.index)
        for at, name in enumerate(top.names):
            role = OTHER + (plain(name) or f"number {at + 1}")
            if role in places:
                raise DataError(f"{sheet.origin} has two columns named {name!r}. Rename one.")
            if at not in taken:
                places[role] = at
        return top, places

    return _read(source, layout, conventions)


def as_written(source: Source, whole: Table, rows: pd.Index) -> pd.DataFrame:
    """Return some rows of a table that was read whole, under the file's own headers and order."""
    if isinstance(source, pd.DataFrame):
        return source.iloc[rows]
    in_order = sorted(whole.columns, key=whole.places.__getitem__)
    headers = [whole.columns[role] for role in in_order]
    return whole.frame.loc[rows, in_order].set_axis(headers, axis=1).reset_index(drop=True)


def read_ids(source: Source, role: str, column: Column) -> pd.Categorical:
    """The distinct ids in a role's column. A file with only one column needs no such header."""

    def layout(sheet: Sheet) -> _Layout:
        first = plain(sheet.top[0][0])
        is_name = first in (plain(str(column)), role, f"{role}s", f"{role}_id", "id")
        headed = (is_name and not first.isdecimal()) or heads_roles(sheet.top, {role: 1}, IDS)
        return Header.at(sheet, 0, headed), {role: 0}

    sheet = next(sheets_of(source))
    alone = usual_width(sheet.top) - len(sheet.index) == 1
    table = _read(source, layout, _USUAL) if alone else read_table(source, {role: column})
    return table.complete_in(role).ids(role).unique()


def first_rows(source: Source) -> pd.DataFrame:
    """A few rows as text, under their headers or positions, to guess the roles from."""
    sheet = next(sheets_of(source))
    if sheet.named is None:
        start = first_full_row(sheet.top)
        first, *rest = sheet.top[start:]
        words = np.isnan(cells.parse(first, False)[0]).all() and not re.search(r"\d", first[0])
        header = Header.at(sheet, start, words or _is_indexed(first) or has_row_names(first, rest))
        names = header.names[: len(first) + (0 in header.positions)]
        rows = sheet.top[start + header.present :]
        frame = pd.DataFrame([row[: len(names)] for row in rows if len(row) >= len(names)])
        frame = frame.reindex(columns=range(len(names)))
    else:
        header = Header.at(sheet, 0, True)
        names = sheet.top[0]
        with explained(sheet.origin):
            frame = next(iter(sheet.load(1, range(len(names)))))[:TOP_ROWS].astype(str)
    return frame.set_axis(names if header.present else map(str, header.positions), axis=1)


def check_named_columns(
    named: Mapping[str, Collection[Column]], roles: Collection[str], *tables: Source | None
) -> None:
    """Each column that an option names must have a role, or be in one of the `tables`."""
    if not any(named.values()):
        return
    headers = [name for table in tables if table is not None for name in first_rows(table).columns]
    known = {EVERY, *roles, *map(plain, headers), *map(str, range(1, len(headers) + 1))}
    for option, names in named.items():
        for name in map(str, names):
            if plain(name) not in known:
                raise DataError(f"No file has {name!r} for {option}. {suggest(name, headers)}")


def _is_indexed(row: Sequence[str]) -> bool:
    return (
        len(row) > 1 and names_an_index(row[0]) and bool(np.isnan(cells.parse(row, False)[0]).all())
    )


def _names(columns: Collection[Column]) -> set[str]:
    return {plain(str(column)) for column in columns if not str(column).isdecimal()}


def _read(
    source: Source | bytes, layout_of: Callable[[Sheet], _Layout], conventions: Conventions
) -> Table:
    sheets = sheets_of(source)
    first = next(sheets)
    header, places = layout_of(first)
    joined = {role: JoinedColumn(keeps_numerals=role.startswith(OTHER)) for role in places}
    files = {}
    rows = 0
    for number, sheet in enumerate(chain([first], sheets), 1):
        sheet_header, sheet_places = layout_of(sheet) if number > 1 else (header, places)
        if sheet_places.keys() != places.keys():
            raise DataError(
                f"{sheet.origin} and {first.origin} have different columns. Align them."
            )
        files[rows] = sheet.origin
        with explained(sheet.origin):
            for batch in _batches(sheet, sheet_header, sheet_places):
                rows += len(batch)
                for role in places:
                    joined[role].add(batch[role])

    origin = first.origin
    if isinstance(source, str | os.PathLike) and address_of(source):
        origin = without_credentials(str(source))
    if number > 1:
        origin = f"{without_credentials(str(source))} ({number} files)"
    has_names = any(header.names)
    names = header.names if has_names else header.positions
    columns = {role: names[place] for role, place in places.items()}
    return Table(
        origin=origin,
        form=first.form,
        frame=pd.DataFrame({role: joined[role].whole() for role in places}, copy=False),
        columns=columns,
        places=places,
        files=files,
        positions={role: header.positions[place] for role, place in places.items()},
        width=None if has_names else len(header.names),
        index=[role for role, place in places.items() if place in first.index],
        labels=_by_role(first.labels, columns),
        categories=_by_role(first.categories, columns),
        conventions=conventions,
    )


def _by_role(by_name: Mapping[str, T], columns: Mapping[str, Column]) -> dict[str, T]:
    return {role: by_name[str(name)] for role, name in columns.items() if name in by_name}


def _batches(sheet: Sheet, header: Header, places: Mapping[str, int]) -> Iterator[pd.DataFrame]:
    if header.start:
        logger.warning("%s: the %d rows above the table are skipped.", sheet.origin, header.start)
    width = len(sheet.top[header.start])
    if 0 in header.positions:
        logger.info("%s: each row starts with a name that has no header, as in R.", sheet.origin)
        width += 1
    elif any(any(row[width:]) for row in sheet.top[header.start :]):
        longer = next(row for row in sheet.top[header.start :] if any(row[width:]))
        raise DataError(
            f"{sheet.origin}: the header has {width} cells, and this row {len(longer)}: "
            f"{', '.join(longer)[:80]}. Quote any cell such as 1,50, or give each column a header."
        )

    in_file = {role: place for role, place in places.items() if place < width}
    for frame in sheet.load(header.start + header.present, list(in_file.values()) or [0]):
        frame = frame.set_axis(list(in_file) or [""], axis=1, copy=False)
        if header.present and sheet.named is None and len(in_file) > 1:
            names = [header.names[place] for place in in_file.values()]
            frame = _without_header(frame, names, sheet.origin)
        for role in places.keys() - in_file.keys():
            value = sheet.partitions[header.names[places[role]]]
            frame[role] = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), [value])
        yield frame


def _without_header(frame: pd.DataFrame, names: Sequence[str], origin: str) -> pd.DataFrame:
    """Files that were joined end to end, and printed pages, repeat it."""
    if any(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        return frame
    rows = np.flatnonzero(frame.iloc[:, -1] == names[-1])
    repeats = [at for at in rows if [*map(plain, frame.iloc[at])] == [*map(plain, names)]]
    if not repeats:
        return frame
    logger.warning("%s: %d rows repeat the header, and are skipped.", origin, len(repeats))
    return frame.drop(frame.index[repeats])
