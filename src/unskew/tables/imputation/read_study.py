"""From a user's file, or an experiment's data set, to a study."""

import logging
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io import Source, Table
from unskew.io.cells import text_of
from unskew.io.schema import Measurements
from unskew.io.table import OTHER
from unskew.results.analysis import NONE
from unskew.tables.data.panel import Panel
from unskew.tables.data.study import Study
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.stacked import imputation_column

logger = logging.getLogger(__name__)

STACKED = ".imp"
"""A study's name for the column that numbers completed tables, where several are stacked."""


def read_file(source: Source, roles: TableRoles) -> Table:
    if roles.variable is not None:
        raise ConfigError(
            "Events have no empty cells to fill. Give a table with a row for each case."
        )
    if roles.id is not None and roles.id == roles.group:
        roles = roles.model_copy(update={"id": None})
    if roles.time == NONE:
        roles = roles.model_copy(update={"time": None})
    return wide.read_file(source, roles)


def time_option(table: Table, roles: TableRoles) -> str | None:
    """Return the name that --time has among the variables, even if it was given by position."""
    if "time" in table.columns:
        return str(table.columns["time"])
    if roles.time == NONE:
        return NONE
    return None


def variables_of(
    table: Table, roles: TableRoles, formula: str = "", draws: bool = False
) -> wide.Wide:
    """Read the columns that have no role, the label, and any other that the formula names.

    `draws` says that cells such as <5 will be imputed.
    """
    with_twins = _with_twins(table, formula)
    needed = [name for name in with_twins.others() if _is_named_in(formula, name)]
    variables = wide.read_variables(with_twins, roles, needed=needed, draws_bounds=draws)
    return replace(variables, table=with_twins)


def _is_named_in(formula: str, header: object) -> bool:
    return re.search(rf"(?<!\w){re.escape(str(header))}(?!\w)", formula, re.I) is not None


def _with_twins(table: Table, formula: str) -> Table:
    """A column that has a role becomes a variable too, by a copy that has none."""
    for role, header in table.columns.items():
        if not role.startswith(OTHER) and (role == "label" or _is_named_in(formula, header)):
            table = table.with_copy(role, f"{OTHER} {role}")  # no header's key has two spaces
    return table


def study_of_table(variables: wide.Wide, draws: bool = False) -> Study:
    """Without --group, rows that share an id are a cluster all the same.

    With `draws`, a cell such as <5 is a gap that has a limit.
    """
    table = variables.table
    names = list(variables.read)
    values = np.stack([read.values for read in variables.read.values()])
    cases = wide.units_of(table).to_frame()
    if (stacked := imputation_column(table)) in names:
        names[names.index(stacked)] = STACKED
        cases["table"] = variables.read[stacked].values  # each table has every id once
        _require_whole_tables(cases["table"], stacked)

    groups = None
    if "group" in table.columns or cases.duplicated().any():
        groups, _ = pd.factorize(cases.iloc[:, 0])
    if "group" in table.columns and (alone := table.gaps("group").sum()):
        logger.warning("%d rows have no %r, so each is a group.", alone, table.columns["group"])
    persons = groups
    if {"group", "id"} <= table.columns.keys():
        # An id that repeats within a group is a person with several visits to one site.
        pairs = cases.assign(id=np.asarray(table.ids("id"), object))
        if pairs[pairs["id"] != ""].duplicated().any():
            persons = pairs.groupby([pairs.columns[0], "id"], sort=False).ngroup().to_numpy()

    answers = {}
    limits = {}
    ordered = set()
    for column, (name, read) in enumerate(variables.read.items()):
        if words := _yes_and_no(table.frame[variables.roles[name]], read):
            answers[column] = words
        if _has_order(table, variables.roles[name], read):
            ordered.add(column)
        if draws and read.bounds is not None:
            low = np.where(read.bounds > 0, read.values, -np.inf)
            high = np.where(read.bounds < 0, read.values, np.inf)
            limits[column] = np.c_[low, high]
            values[column, read.bounds != 0] = np.nan
    return Study(
        names,
        [read.levels for read in variables.read.values()],
        values,
        groups=groups,
        weights=table.numbers("weight") if "weight" in table.columns else None,
        answers=answers,
        persons=persons,
        ordered=frozenset(ordered),
        limits=limits,
    )


def _has_order(table: Table, role: str, read: Measurements) -> bool:
    """Test for an ordered categorical type, or for one whose order somebody chose."""
    categories = list(table.categories.get(role, ()))
    if read.levels is None or not categories:
        return False
    return getattr(table.frame[role].dtype, "ordered", False) or categories != sorted(categories)


def _require_whole_tables(numbers: pd.Series, name: str) -> None:
    """Stata's `mlong` style repeats only the incomplete rows."""
    if numbers.value_counts().nunique() > 1:
        raise DataError(
            f"{name} must number two or more completed tables of the same size. In Stata, run "
            "`mi convert flong` first."
        )


def _yes_and_no(column: pd.Series, read: Measurements) -> dict[float, str]:
    """Return the user's words for 1 and 0. True and false are left as numbers, as in a frame."""
    if not read.variable.is_answer or set(read.values[~read.gaps]) != {0, 1}:
        return {}
    cells = column.groupby(read.values).first().map(text_of)
    words = cells.map(lambda cell: read.variable.codes.get(cell, cell))
    return words.to_dict() if words[1].casefold().startswith("y") else {}


def study_of_panel(panel: Panel) -> Study:
    """Its label is one more variable."""
    layout = panel.layout
    values = panel.values[:, 0].T
    names = [variable.name for variable in layout.variables]
    levels = [variable.levels for variable in layout.variables]
    if layout.label is not None:
        names.append(str(layout.label))
        levels.append(layout.classes)
        values = np.r_[values, panel.targets[None]]
    groups = None
    if layout.group is not None or not panel.rows["id"].is_unique:
        groups, _ = pd.factorize(panel.rows["group"])
    return Study(names, levels, np.ascontiguousarray(values, float), groups=groups, persons=groups)
