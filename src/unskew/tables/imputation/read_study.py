"""From a user's file, or an experiment's data set, to a study."""

import logging
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, cells
from unskew.io.measurements import Measurements, level_key
from unskew.io.table import OTHER
from unskew.io.times import read_times
from unskew.tables.data.panel import Panel
from unskew.tables.data.study import Study
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles

logger = logging.getLogger(__name__)

STACKED = ".imp"
"""The column that numbers completed tables, where several are stacked."""
_DATE = r"\s*(\d{4}[/-]\d\d?[/-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4})"
_MOST_WAVES = 20
"""With so few distinct dates, each is a category, such as a wave of a survey."""


def read_file(source: Source, roles: TableRoles, weight: Column | None = None) -> Table:
    if roles.variable is not None:
        raise ConfigError(
            "Events have no empty cells to fill. Give a table with a row for each case."
        )
    return wide.read_file(source, roles, weight)


def variables_of(source: object, table: Table, roles: TableRoles, formula: str = "") -> wide.Wide:
    """The columns that have no role, the label, and any other that the formula names.

    Dates count days, and a frame's categorical columns keep their own order.
    """
    table = _with_twins(table, formula)
    others = table.others()
    dtypes = source.dtypes.items() if isinstance(source, pd.DataFrame) else ()
    orders = {
        str(name): dtype.categories
        for name, dtype in dtypes
        if isinstance(dtype, pd.CategoricalDtype) and str(name) in others
    }
    roles = roles.model_copy(update={"categories": [*roles.categories, *orders]})
    days = {}
    for name, role in others.items():
        if name not in roles.categories and _holds_dates(table.frame[role]):
            with suppress(DataError):  # if day and month cannot be told apart, they stay text
                days[role] = read_times(table, roles.dates, role, optional=True)[0] / 24
    found = wide.read_variables(replace(table, frame=table.frame.assign(**days)), roles)
    read = {
        name: replace(own, plain=False) if others[name] in days else own
        for name, own in found.read.items()
    }
    read |= {name: _in_order(read[name], orders[name]) for name in orders.keys() & read.keys()}
    return replace(found, table=table, read=read)


def _with_twins(table: Table, formula: str) -> Table:
    """A column that has a role becomes a variable too, by a copy that has none."""
    twins = {
        f"{OTHER} {role}": role  # no header gives a key with two spaces
        for role, header in table.columns.items()
        if not role.startswith(OTHER)
        and (role == "label" or re.search(rf"(?<!\w){re.escape(str(header))}(?!\w)", formula, re.I))
    }
    return replace(
        table,
        frame=table.frame.assign(**{twin: table.frame[role] for twin, role in twins.items()}),
        columns=table.columns | {twin: table.columns[role] for twin, role in twins.items()},
        places={**table.places, **{twin: table.places[role] for twin, role in twins.items()}},
        positions={**table.positions, **{twin: table.position(r) for twin, r in twins.items()}},
    )


def _holds_dates(column: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column):
        return False
    distinct = cells.distinct(column)[1]
    return len(distinct) > _MOST_WAVES and bool(np.mean([*map(is_date, distinct[:50])]) > 0.8)


def is_date(cell: object) -> bool:
    return bool(re.match(_DATE, str(cell)))


def _in_order(read: Measurements, categories: pd.Index) -> Measurements:
    """The first category is a formula's reference."""
    ranks = {level_key(str(category)): at for at, category in enumerate(categories)}
    levels = read.levels or []
    order = np.argsort([ranks.get(level_key(level), len(ranks)) for level in levels], kind="stable")
    values = np.r_[np.argsort(order), np.nan][np.nan_to_num(read.values, nan=-1).astype(int)]
    return replace(read, values=values, levels=[levels[at] for at in order])


def study_of_table(found: wide.Wide) -> Study:
    """Without --group, rows that share an id are a cluster all the same."""
    table, reads = found.table, found.read.values()
    weights = table.numbers("weight") if "weight" in table.columns else None
    units = wide.units_of(table)
    # In stacked tables, every id is there once for each of them.
    cases = units.to_frame().assign(
        table=found.read[STACKED].values if STACKED in found.read else 0
    )
    clustered = "group" in table.columns or cases.duplicated().any()
    if "group" in table.columns and (alone := table.gaps("group").sum()):
        logger.warning("%d rows have no %r, so each is a group.", alone, table.columns["group"])
    words = (_yes_and_no(table.frame[found.roles[name]], own) for name, own in found.read.items())
    return Study(
        list(found.read),
        [read.levels for read in reads],
        np.stack([read.values for read in reads]),
        groups=pd.factorize(units)[0] if clustered else None,
        weights=weights,
        answers={column: own for column, own in enumerate(words) if own},
    )


def _yes_and_no(column: pd.Series, read: Measurements) -> dict[float, str]:
    """True and false are left as numbers, as they are in a frame."""
    if read.plain or set(np.unique(read.values[~np.isnan(read.values)])) != {0, 1}:
        return {}
    words = column.astype(str).str.strip().groupby(read.values).first()
    return words.to_dict() if words[1].casefold().startswith("y") else {}


def study_of_panel(panel: Panel) -> Study:
    """Its label is one more variable."""
    layout, values = panel.layout, panel.values[:, 0].T
    names, levels = [v.name for v in layout.variables], [v.levels for v in layout.variables]
    if layout.label is not None:
        names, levels = [*names, str(layout.label)], [*levels, layout.classes]
        values = np.r_[values, panel.targets[None]]
    clustered = layout.group is not None or not panel.rows["id"].is_unique
    groups = pd.factorize(panel.rows["group"])[0] if clustered else None
    return Study(names, levels, np.ascontiguousarray(values, float), groups=groups)
