"""Refuse, by name, the designs whose imputation would give wrong intervals."""

from collections.abc import Collection, Mapping

import numpy as np

from unskew.errors import DataError
from unskew.tables.data.study import Study
from unskew.tables.formulas.factors import Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.chains.imputation_model import nonlinear_covariates
from unskew.tables.imputation.chains.targets import is_cluster_level
from unskew.tables.imputation.visits.schedule import Schedule

_NEGLIGIBLE_SHARE = 0.05
_MIN_EXACT_VALUES = 10
_MAX_CENSORED_SHARE = 0.8
_MIN_PERSONS_AT_A_VISIT = 12


def _can_draw_beyond_limits(study: Study, column: int, scale: Scale) -> bool:
    """Test whether a column has no limits, or enough exact values for a censored regression."""
    if column not in study.limits:
        return True
    n_exact = len(study.observed_rows(column))
    n_censored = study.is_censored(column).sum()
    has_enough = n_exact >= max(
        _MIN_EXACT_VALUES, (1 - _MAX_CENSORED_SHARE) * (n_exact + n_censored)
    )
    return bool(has_enough and scale in ("linear", "log"))


def is_usable_auxiliary(
    study: Study, scales: Mapping[int, Scale], schedule: Schedule | None, column: int
) -> bool:
    """Test an auxiliary column, which is left out where an analysed one would be refused."""
    if column not in scales or not _can_draw_beyond_limits(study, column, scales[column]):
        return False
    if schedule is None or column not in schedule.repeated:
        return True
    n_observed, is_sparse = _attendance(study, schedule, column)
    return not np.any(is_sparse & (n_observed > 0))  # a visit that never has it is just skipped


def require_drawable_limits(
    study: Study, scales: Mapping[int, Scale], columns: Collection[int]
) -> None:
    """Refuse a censored column that is a category or a count, or is nearly all censored."""
    for column in study.limits.keys() & columns:
        if not _can_draw_beyond_limits(study, column, scales.get(column, "categorical")):
            name = study.names[column]
            raise DataError(
                f"The cells such as <5 in {name!r} cannot be imputed: that needs a measurement, "
                f"and no category or count, with {1 - _MAX_CENSORED_SHARE:.0%} of its values exact "
                f"and at least {_MIN_EXACT_VALUES}. Give --categories {name!r}, or leave it out."
            )


def require_supported_model(
    study: Study, formula: Formula, scales: Mapping[int, Scale], has_visits: bool
) -> None:
    """Refuse gaps that no model here imputes in agreement with the analysis."""
    if formula.family == "cox":
        columns = sorted(formula.outcome_variables)
        if study.gaps[columns].any(0).mean() > _NEGLIGIBLE_SHARE:
            raise DataError(
                f"Survival times and events cannot be imputed, and over {_NEGLIGIBLE_SHARE:.0%} of "
                f"the rows lack {study.format_columns(columns)}. Censor each of those rows at its "
                "last contact, or remove them."
            )
    if study.groups is None or has_visits:
        return
    for column in nonlinear_covariates(study, formula, scales) - study.derivations.keys():
        is_known = np.bincount(study.groups, ~study.gaps[column]) > 0
        if 1 - is_known.mean() > _NEGLIGIBLE_SHARE and is_cluster_level(study, column):
            raise DataError(
                f"{study.names[column]!r} is missing for whole groups, and is in an interaction or "
                "a curve. That needs a multilevel imputation, such as R's jomo. Or keep only its "
                "main effect."
            )


def require_attendance(study: Study, schedule: Schedule, columns: Collection[int]) -> None:
    """Refuse a visit at which too few persons have a value to model the others' by."""
    for column in sorted(schedule.repeated.intersection(columns) - study.derivations.keys()):
        n_observed, is_sparse = _attendance(study, schedule, column)
        if is_sparse.any() and len(study.support[column]):
            visit = is_sparse.argmax()
            time = study.format_value(schedule.column, schedule.times[visit])
            when = f"{study.names[schedule.column]}={time}"
            name = study.names[column]
            raise DataError(
                f"Only {n_observed[visit]} persons have {name!r} at {when}, and imputing a visit "
                f"takes {_MIN_PERSONS_AT_A_VISIT}. Remove that visit's rows or, if it was not "
                f"measured then, give --skip '{name} if {when}'. If a group's rows are not one "
                "person's visits, give --time 'none'."
            )


def _attendance(study: Study, schedule: Schedule, column: int) -> tuple[np.ndarray, np.ndarray]:
    """By visit: how many persons have an exact value, and whether they are too few for its gaps."""
    is_exact = ~np.isnan(study.values[column]) & ~study.is_skipped[column]
    n_observed = is_exact[schedule.rows].sum(0)
    has_gaps = study.gaps[column][schedule.rows].any(0)
    return n_observed, has_gaps & (n_observed < _MIN_PERSONS_AT_A_VISIT)
