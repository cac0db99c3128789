"""Fill a table's gaps, once or several times, and hand it back in its own units and order."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError, suggest
from unskew.io import Source, Table
from unskew.io.cells import distinct, is_text
from unskew.io.joining import TEXT
from unskew.io.schema import Measurements
from unskew.progress import Progress
from unskew.results.analysis import NONE, ImputationOptions
from unskew.results.imputed import Imputed
from unskew.tables.data.study import Study
from unskew.tables.fillers import NAMES
from unskew.tables.fillers.single import impute_single
from unskew.tables.imputation import methods_paragraph, read_study, skips
from unskew.tables.imputation.chains.convergence import convergence_warnings, diagnose_columns
from unskew.tables.imputation.chains.imputations import Imputations
from unskew.tables.imputation.design import declare_design
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.visits.schedule import Schedule
from unskew.tables.readers import wide
from unskew.tables.readers.roles import TableRoles
from unskew.training.memory import require_host_memory

logger = logging.getLogger(__name__)

_BYTES_FOR_A_CELL = 10
_WORKING_COLUMNS = 6
"""`.imp`, `.id`, and the copies that stacking and writing a column make."""


def impute_table(
    source: Source, roles: TableRoles, method: str, options: ImputationOptions, progress: Progress
) -> Imputed:
    """The table with its gaps filled, and a mask of the cells that were.

    Columns with a role, and dropped ones, are neither read nor filled. So no label leaks into a
    table to predict from. Draws are for inference, which needs the label to inform them.
    """
    several = _wants_draws(method, options)
    table = read_study.read_file(source, roles)
    summary: dict[str, Any] = {}
    schedule = None
    if several:
        variables, imputer, warnings = _set_up_draws(table, roles, options)
        schedule = imputer.schedule
        study = imputer.study
        _require_room(imputer, len(table.columns))
        draws = imputer.impute(imputer.shifts, progress)
        drawn = diagnose_columns(draws)
        warnings += convergence_warnings(drawn)
        method = "mice"
        how = f"{draws.n_imputations} times, by chained equations."
        how = " ".join([how, *methods_paragraph.describe_assumptions(imputer, draws)])
        summary = {"draws": draws.n_imputations, "imputed": {c.name: c.summary for c in drawn}}
    else:
        variables = wide.read_variables(table, roles)
        study = skips.declare_skips(read_study.study_of_table(variables), options.skip)
        warnings = _warnings(study)
        if NONE not in options.skip:
            warnings += [skipped.sentence for skipped in skips.detect_skips(study)]
        method, values = impute_single(variables, method, options.seed, progress)
        values = skips.correct_imputed_gates(study, values)
        gappy = np.flatnonzero(study.gaps.any(1) & ~np.isnan(values).all(1)).tolist()
        draws = Imputations(study, 1, {c: values[None, c, study.gaps[c]] for c in gappy}, {})
        drawn = []
        how = f"by {method}."
    for warning in warnings:
        logger.warning("%s", warning)

    order = sorted(table.columns, key=table.places.__getitem__)
    headers = [table.columns[role] for role in order]
    columns, marks = _completed(variables, draws, order, schedule)
    headers += study.names[len(variables.read) :]  # those that --derive adds
    index = table.frame.index
    index = source.index[index] if isinstance(source, pd.DataFrame) else index
    if len(study) > len(index):  # missed visits have rows now
        index = pd.RangeIndex(len(study))
    mask = pd.DataFrame(marks, index).set_axis(headers, axis=1)
    if several:
        if taken := {".imp", ".id"}.intersection(headers):
            raise DataError(f"{table.origin} has a column {taken.pop()!r} already. Rename it.")
        numbers = np.divmod(np.arange(draws.n_imputations * len(study)), len(study))
        columns = {".imp": numbers[0] + 1, ".id": numbers[1] + 1} | columns
        headers = [".imp", ".id", *headers]
        index = None
    out = pd.DataFrame(columns, copy=False)
    out.columns = headers
    out.index = out.index if index is None else index
    cells = int(mask.to_numpy().sum())
    sentence = f"{cells:,} cells of {len(study):,} rows are filled, {how}"
    facts = {"method": method, "rows": len(study), "filled": cells, "sentence": sentence}
    return Imputed(out, mask, facts | summary | {"warnings": warnings}, drawn)


def _set_up_draws(
    table: Table, roles: TableRoles, options: ImputationOptions
) -> tuple[wide.Wide, Imputer, list[str]]:
    """Read the table for multiple imputation. Also return the warnings about it."""
    time = read_study.time_option(table, roles)
    if time != NONE and not wide.units_of(table).duplicated().any():
        time = None  # with a row for each case, it only says when that happened
    named = " ".join([options.formula or "", time or "", *options.derive])
    variables = read_study.variables_of(table, roles, named, draws=True)
    options = options.updated({"time": time})
    design = declare_design(read_study.study_of_table(variables, draws=True), options)

    if design.formula is not None:
        skips.require_declared(design.study, design.formula.variables, options.skip)
    study, warnings = skips.leave_suspects_empty(design.study, options.skip)
    imputer = Imputer.for_all_columns(design._replace(study=study), options)
    return variables, imputer, _warnings(study) + warnings


def _wants_draws(method: str, options: ImputationOptions) -> bool:
    given = options.model_fields_set
    if method not in (known := ("auto", *NAMES)):
        raise ConfigError(f"{method!r} does not fill tables. {suggest(method, known)}")
    if "draws" in given and method not in ("auto", "mice"):
        raise ConfigError(f"{method} gives one table, and draws need mice. Leave out --method.")
    if "draws" not in given and (needless := given - {"seed", "skip"}):
        raise ConfigError(f"--{min(needless)} is for multiple imputation. Give --draws 20 too.")
    return "draws" in given


def _require_room(imputer: Imputer, columns: int) -> None:
    """The completed tables are stacked in memory, so refuse before any time goes on the chains."""
    draws = imputer.options.draws
    rows = len(imputer.study)
    stacked = _BYTES_FOR_A_CELL * draws * rows * (columns + _WORKING_COLUMNS)
    job = f"Stacking {draws:,} completed tables of {rows:,} rows"
    remedy = "Lower --draws, or pool them with `unskew estimate`, which stacks nothing."
    require_host_memory(imputer.bytes_needed + stacked, job, remedy)


def _warnings(study: Study) -> list[str]:
    warnings = [
        f"{name!r} has no values to learn from, so it stays empty."
        for name, support in zip(study.names, study.support, strict=True)
        if not len(support)
    ]
    if empty := np.isnan(study.values).all(0).sum():
        warnings.append(f"{empty:,} rows have no values at all, so theirs are only typical ones.")
    return warnings


def _completed(
    variables: wide.Wide, draws: Imputations, order: list[str], schedule: Schedule | None
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """By role: each column, with its draws end to end, and which of its cells were filled."""
    table = variables.table
    study = draws.study
    columns = {}
    marks = {}
    positions = {table.places[variables.roles[name]]: at for at, name in enumerate(variables.read)}
    rows = np.tile(np.arange(len(study)), draws.n_imputations)
    for role in order:
        cells = table.frame[role]
        cells = cells.astype(object) if cells.dtype in ("category", TEXT) else cells
        column = positions.get(table.places[role])
        if schedule is not None:
            cells = _with_missed_visits(cells, schedule)
        marks[role] = np.zeros(len(study), np.bool_)
        if column is not None:
            read = _as_studied(variables.read[study.names[column]], study, column)
            values = draws.completed_column(column)
            marks[role] = read.gaps & ~np.isnan(values).all(0)
            numbers = read.plain and read.levels is None and not _are_codes(table.frame[role])
            if numbers and (marks[role].any() or cells.dtype == object):
                columns[role] = values.ravel()
                continue
            if marks[role].any():
                columns[role] = _as_written(cells, read, study, column, values)
                continue
        columns[role] = cells.array.take(rows)

    for column in range(len(variables.read), len(study.names)):
        columns[f"derived {column}"] = draws.completed_column(column).ravel()
        marks[f"derived {column}"] = np.ones(len(study), np.bool_)
    return columns, marks


def _with_missed_visits(cells: pd.Series, schedule: Schedule) -> pd.Series:
    """Add the rows of missed visits. They have their person's cell, if all its rows agree."""
    rows = schedule.rows
    is_given = rows < schedule.n_given
    first = rows.min(1, keepdims=True)
    codes, _ = pd.factorize(cells)
    origins = np.arange(rows.size)
    origins[schedule.n_given :] = -1
    if np.all(codes[np.where(is_given, rows, first)] == codes[first]):
        origins[rows] = np.where(is_given, rows, first)
    return cells.reset_index(drop=True).reindex(origins).reset_index(drop=True)


def _as_studied(read: Measurements, study: Study, column: int) -> Measurements:
    """Return a column as read, with the study's rows and codes, and with gaps for its limits."""
    is_given = ~read.gaps
    if column in study.limits:
        is_given &= read.bounds == 0
    is_given = np.pad(is_given, (0, len(study) - len(is_given)))
    values = np.where(is_given, study.values[column], np.nan)
    return Measurements(read.variable, values, plain=read.plain or column in study.limits)


def _are_codes(column: pd.Series) -> bool:
    """Whether it has digits that a float would lose, as 00123 has."""
    if not is_text(column):
        return False
    return bool(distinct(column)[1].astype(str).str.fullmatch(r"0\d+|\d{16,}").any())


def _as_written(
    cells: pd.Series, read: Measurements, study: Study, column: int, values: np.ndarray
) -> np.ndarray:
    """Words, codes and dates are spelt as the column's own cells spell them."""
    spellings = cells.groupby(read.values).first()
    drawn, places = np.unique(values[:, read.gaps], return_inverse=True)
    words = np.array([spellings.get(value) for value in drawn], object)
    for at in np.flatnonzero(pd.isna(words) & ~np.isnan(drawn)):
        nearest = spellings.iloc[np.abs(spellings.index - drawn[at]).argmin()]
        words[at] = nearest if read.variable.is_date else study.format_value(column, drawn[at])
    written = np.tile(cells.to_numpy(object), (len(values), 1))
    written[:, read.gaps] = words[places]
    return written.ravel()
