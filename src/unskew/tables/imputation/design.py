"""Apply what a user declares about a study, and work out its design."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unskew.errors import DataError
from unskew.results.analysis import ImputationOptions
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula, build_formula
from unskew.tables.imputation.possible_values import declare_bounds, declare_derivations
from unskew.tables.imputation.read_study import STACKED, with_censored_as_gaps
from unskew.tables.imputation.skips import declare_skips
from unskew.tables.imputation.visits.finding import find_visit_column
from unskew.tables.imputation.visits.schedule import Schedule, complete_schedule


class Design(NamedTuple):
    """A study that is ready to impute."""

    study: Study
    """With a schedule, it has a row for each person at each visit."""
    formula: Formula | None = None
    schedule: Schedule | None = None


def declare_design(study: Study, options: ImputationOptions) -> Design:
    """Apply the bounds, skips and derivations, build the formula, and add any missed visits."""
    study = declare_bounds(with_censored_as_gaps(study), options.bounds)
    study = declare_skips(study, options.skip)
    study = declare_derivations(study, options.derive)
    formula = None
    if options.formula is not None:
        formula = build_formula(options.formula, study, options.family)
    if STACKED in study.names:
        return Design(study, formula, _stacked_schedule(study, formula, options.time))

    column = find_visit_column(study, formula, options.time)
    if column is None:
        return Design(study, formula)
    study, schedule = complete_schedule(study, column)
    return Design(study, formula, schedule)


def _stacked_schedule(study: Study, formula: Formula | None, time: str | None) -> Schedule | None:
    """Return the visits of the last of the stacked tables, with its rows among all of theirs."""
    numbers = study.values[study.names.index(STACKED)]
    rows = np.flatnonzero(numbers == np.nanmax(numbers))
    column = find_visit_column(study[rows], formula, time)
    if column is None:
        return None
    completed, schedule = complete_schedule(study[rows], column)
    if len(completed) > len(rows):
        raise DataError(
            f"The completed tables have no rows for {len(completed) - len(rows):,} visits in "
            f"{study.names[column]!r}, so dropout was not imputed. Give the table that has the "
            "gaps or, if those visits are not missing, --time 'none'."
        )
    return replace(schedule, rows=rows[schedule.rows])
