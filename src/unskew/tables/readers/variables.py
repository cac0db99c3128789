"""From named columns of cells to a panel's variables, in a table and in events alike."""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.errors import DataError, suggest
from unskew.io import Column, Table
from unskew.io.conventions import EVERY, Decimal
from unskew.io.measurements import (
    Measurements,
    decimal_mark,
    level_key,
    measurements,
    warn_of_oddities,
)
from unskew.tables.data.panel import Layout, Variable
from unskew.tables.readers.roles import TableRoles

logger = logging.getLogger(__name__)


def named(
    wanted: Iterable[Column], names: Mapping[str, str], origin: str, option: str
) -> list[str]:
    """`names` has each variable's name under the keys by which it may be asked for."""
    for column in wanted:
        if level_key(str(column)) not in names:
            choices = suggest(str(column), dict.fromkeys(names.values()))
            raise DataError(f"{origin} has no {column!r} for {option}. {choices}")
    return [names[level_key(str(column))] for column in wanted]


def sentinels_by_name(
    roles: TableRoles, names: Mapping[str, str], origin: str, *taken: Column
) -> dict[str, list[str]]:
    """`taken` are the columns that have a role, the label first."""
    others = {level_key(str(column)): str(column) for column in taken}
    names = others | ({"label": str(taken[0])} if roles.label is not None else {}) | dict(names)
    given = [column for column in roles.missing if column != EVERY]
    sentinels = {EVERY: roles.missing[EVERY]} if EVERY in roles.missing else {}
    for column, name in zip(given, named(given, names, origin, "--missing"), strict=True):
        sentinels[name] = [*sentinels.get(name, []), *roles.missing[column]]
    return sentinels


def learn(
    columns: Mapping[str, pd.Series],
    table: Table,
    sentinels: Mapping[str, list[str]],
    categories: Iterable[str],
    decimal: Decimal,
) -> dict[str, Measurements]:
    """Decide what each variable is. Those that can teach a model nothing are left out."""
    found = {}
    for name, column in columns.items():
        kind = "categories" if name in categories else "either"
        read = measurements(
            column, _where(table, name), own_sentinels(sentinels, name), decimal, kind
        )
        filled = np.sum(~read.gaps)
        if kind == "either" and read.levels and len(read.levels) > max(20, filled / 2):
            logger.warning(
                "%s is left out: nearly every cell has its own text.", _where(table, name)
            )
            continue
        if read.levels is None:
            warn_of_oddities(read.values, name)
        found[name] = read
    return found


def require_some(variables: Collection[str], table: Table) -> None:
    if not variables:
        raise DataError(f"{table.origin} has no column left to learn from. Add one, or drop fewer.")


def recall(columns: Mapping[str, pd.Series], table: Table, layout: Layout) -> dict[str, np.ndarray]:
    """Read each variable as it was read in training."""
    values = {}
    decimal = layout.decimal or mark_of(columns, table)
    for variable in (variable for variable in layout.variables if variable.name in columns):
        name, kind = variable.name, "numbers" if variable.levels is None else "categories"
        own = own_sentinels(layout.missing, name)
        read = measurements(columns[name], _where(table, name), own, decimal, kind)
        values[name] = _recoded(read, variable, _where(table, name)).values
    return values


def _recoded(read: Measurements, variable: Variable, where: str) -> Measurements:
    if variable.levels is None or not read.levels:
        return read
    known = pd.Index(map(level_key, variable.levels)).get_indexer(list(map(level_key, read.levels)))
    if (known < 0).any():
        new = read.levels[int(known.argmin())]
        logger.warning("%s has categories that training did not see, such as %r.", where, new)
    codes = np.append(known, np.nan)[np.nan_to_num(read.values, nan=-1).astype(int)]
    return replace(read, values=codes)


def mark_of(columns: Mapping[str, pd.Series], table: Table) -> Decimal:
    return decimal_mark(columns.values(), table.origin, table.form)


def own_sentinels(sentinels: Mapping[str, list[str]], name: str) -> list[str]:
    return [*sentinels.get(EVERY, []), *sentinels.get(name, [])]


def _where(table: Table, name: str) -> str:
    return f"{table.origin}, {name!r}"
