"""The columns that describe a request, as numbers that travel with each row.

A column of words is held as each word's place among its levels. A gap, or an unknown word, is NaN.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from unskew.io import Table
from unskew.io.declared import declared_in
from unskew.io.inference import categories_in, infer_columns
from unskew.io.schema import UNKNOWN_LEVEL, Measurements, Variable, read_column, spelling_key

logger = logging.getLogger(__name__)

Levels: TypeAlias = Mapping[str, Sequence[str] | None]
"""The words of each context column, under its header. A column of numbers has None."""

CONTEXT = "context "
"""Before its header, this names a context column's role and its place in a row's extras."""
ANYONE = "anyone"
"""The one user of a model whose log has no user ids."""
_MOST_LEVELS = 2_000
_BATCHES = 2_000


def roles_of(headers: Iterable[object]) -> dict[str, str]:
    return {f"{CONTEXT}{header}": str(header) for header in headers}


def levels_of(tables: Sequence[Table], headers: Iterable[str]) -> Levels:
    """Infer which columns are numbers, and keep the commonest words of the others."""
    names = roles_of(headers)
    columns = []
    for role, header in names.items():
        column = tables[0].raw(role, header)
        if len(tables) > 1:
            parts = [table.frame[role] for table in tables if role in table.columns]
            column = replace(column, values=pd.concat(parts, ignore_index=True))
        columns.append(column)
    inferred = infer_columns(columns, declared_in(tables[0], names), tables[0].form).columns

    levels: dict[str, Sequence[str] | None] = {}
    for column in columns:
        read = inferred[column.name]
        if read.levels is None and not _are_plain_numbers(read):
            read = categories_in(column)
        levels[column.name] = None if read.levels is None else _commonest(read)
    return levels


def _are_plain_numbers(read: Measurements) -> bool:
    """A model stores only a context's levels, so any other number must need no type to be read."""
    variable = read.variable
    return not (variable.is_date or variable.unit or variable.codes or read.bounds is not None)


def _commonest(read: Measurements) -> list[str]:
    levels = read.levels or []
    keys = [spelling_key(level) for level in levels]
    if len(set(keys)) < len(keys):  # they differ only in case
        keys = levels
    counts = pd.Series(np.bincount(read.values[~read.gaps].astype(int), minlength=len(keys)), keys)
    commonest = counts[counts > 1].nlargest(_MOST_LEVELS)
    if 2 * commonest.sum() < counts.sum():
        logger.warning(
            "Most values of the column %r are too rare to learn from.", read.variable.name
        )
    return sorted(commonest.index)


def read_context(table: Table, levels: Levels) -> dict[str, np.ndarray]:
    """Return each column under its role. One that the table lacks is all gaps."""
    columns = {}
    for role, header in roles_of(levels).items():
        words = levels[header]
        if role not in table.columns:
            columns[role] = np.full(len(table.frame), np.nan)
        elif words is None:
            columns[role], gaps = table.parsed(role)
            table.refuse(role, ~np.isfinite(columns[role]) & ~gaps, "a number")
        else:
            variable = Variable(name=header, levels=list(words))
            codes = read_column(table.raw(role), variable, table.sentinels(role), None).values
            columns[role] = np.where(codes == UNKNOWN_LEVEL, np.nan, codes)
    return columns


def as_written(columns: Mapping[str, np.ndarray] | pd.DataFrame, levels: Levels) -> pd.DataFrame:
    """The inverse of `read_context`: the columns under their headers, with their words."""
    written = {}
    for role, header in roles_of(levels).items():
        values = np.asarray(columns[role])
        words = levels[header]
        if words is not None:
            values = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), words)
        written[header] = values
    return pd.DataFrame(written)


def batches(rows: int, positions: np.ndarray | None, part: str) -> pd.Categorical:
    """Stand-ins for user ids, so that splits and intervals have independent units to work with.

    Requests are assigned in turn. Rows whose slots rise are taken to be one request.
    """
    requests = np.arange(rows)
    if positions is not None:
        requests = np.cumsum(np.diff(positions, prepend=-1) <= 0)
    names = pd.Index([f"{part} {number}" for number in range(_BATCHES)], dtype=object)
    return pd.Categorical.from_codes(requests % _BATCHES, names)


def anyone(rows: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(rows, np.int8), pd.Index([ANYONE], dtype=object))
