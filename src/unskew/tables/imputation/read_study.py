"""From a user's file, or an experiment's data set, to a study."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, read_whole
from unskew.io.cells import text_of
from unskew.io.non_cases import only_cases
from unskew.io.schema import Measurements
from unskew.io.table import OTHER
from unskew.results.analysis import NONE, Analysis
from unskew.tables.data.panel import CENSORED, Panel
from unskew.tables.data.study import Study
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles
from unskew.tables.readers.sampling import with_some_weight
from unskew.tables.readers.stacked import imputation_column

logger = logging.getLogger(__name__)

STACKED = ".imp"
"""A study's name for the column that numbers completed tables, where several are stacked."""


def read_file(
    source: Source, roles: TableRoles, strata: Column | None = None, optional: Collection[str] = ()
) -> Table:
    """Read the rows that take part. The columns of the `optional` roles may be absent."""
    if roles.variable is not None:
        raise ConfigError(
            "Events have no empty cells to fill. Give a table with a row for each case."
        )
    columns = roles.columns("label", "id", "group", "time", "weight", "random_flag")
    if roles.id is not None and roles.id == roles.group:
        del columns["id"]
    if roles.time == NONE:
        del columns["time"]
    if strata is not None:
        columns["strata"] = strata
    table = read_whole(roles.main_file(source), columns, optional, conventions=roles.conventions)
    return only_cases(table)


def sampled_rows(table: Table) -> Table:
    """Leave out the rows that a survey's design does not count."""
    return with_some_weight(table.complete_in("strata"))


def read_for_analysis(table: Table, roles: TableRoles, analysis: Analysis) -> wide.Wide:
    """Read the variables. The strata are one too, so that they inform the imputation."""
    named = [analysis.formula, analysis.selection or "", *analysis.derive]
    named += [str(table.columns[role]) for role in ("time", "strata") if role in table.columns]
    return variables_of(table, roles, " ".join(named), draws=True)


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
    tables = None
    if (stacked := imputation_column(table)) in names:
        names[names.index(stacked)] = STACKED
        tables = pd.Series(variables.read[stacked].values)
        _require_whole_tables(tables, stacked)

    answers = {}
    censoring = {}
    ordered = set()
    for column, (name, read) in enumerate(variables.read.items()):
        if words := _yes_and_no(table.frame[variables.roles[name]], read):
            answers[column] = words
        if _has_order(table, variables.roles[name], read):
            ordered.add(column)
        if read.bounds is not None:
            censoring[column] = read.bounds
    study = Study(
        names,
        [read.levels for read in variables.read.values()],
        values,
        answers=answers,
        ordered=frozenset(ordered),
        censoring=censoring,
    )
    if draws:
        study = with_censored_as_gaps(study)
    return with_design_of(table, study, tables)


def with_design_of(table: Table, study: Study, tables: pd.Series | None = None) -> Study:
    """Give a study its table's weights, clusters and strata. `tables` numbers stacked ones."""
    weights = None
    if "weight" in table.columns:
        weights = table.numbers("weight")
    groups, persons = _clusters(table, tables)
    study = replace(study, weights=weights, groups=groups, persons=persons, strata=None)
    if "strata" not in table.columns:
        return study
    strata = table.ids("strata").remove_unused_categories()
    return study.with_strata(strata.categories.to_numpy(str)[strata.codes], table.where("strata"))


def _clusters(
    table: Table, tables: pd.Series | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return each row's cluster and person, if any rows belong together."""
    if not table.columns.keys() & {"group", "id"}:
        return None, None
    cases = wide.units_of(table).to_frame()
    if tables is not None:
        cases["table"] = tables  # each table has every id once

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
    return groups, persons


def with_censored_as_gaps(study: Study) -> Study:
    """Prepare the cells such as <5 to be imputed beyond their limits."""
    if not study.censoring:
        return study
    values = study.values.copy()
    limits = {}
    for column, bounds in study.censoring.items():
        values[column], limits[column] = censored(values[column], bounds)
    return replace(study, values=values, limits=limits, censoring={})


def censored(values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make each cell such as <5 a gap. Return the values, and rows × the two ends of each."""
    low = np.where(bounds > 0, values, -np.inf)
    high = np.where(bounds < 0, values, np.inf)
    return np.where(bounds != 0, np.nan, values), np.column_stack([low, high])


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
    weights = None
    if "weight" in panel.rows:
        weights = panel.weights
    values = np.ascontiguousarray(values, float)
    censoring = {
        column: panel.rows[CENSORED + name].to_numpy()
        for column, name in enumerate(names)
        if CENSORED + name in panel.rows
    }
    return Study(
        names, levels, values, groups=groups, weights=weights, persons=groups, censoring=censoring
    )
