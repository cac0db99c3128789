"""Find the column that names each person's visits, or ask for it."""

import re

import numpy as np

from unskew.errors import ConfigError, DataError
from unskew.results.analysis import NONE
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula

MAX_VISITS = 60
MIN_ATTENDANCE = 0.3
"""The share of all persons × visits that must have a row, for those visits to be a schedule."""
_MIN_REPEATS = 10
_WORD_FOR_A_TIME = re.compile(r"(time|visit|wave|occasion|day|week|month|date)s?", re.I)
_UNORDERED = f"If a group's rows are not one person's visits, give --time {NONE!r}."


def find_visit_column(study: Study, formula: Formula | None, time: str | None) -> int | None:
    """Return the column that `time` names, or else the formula's one visit column, if it has one.

    Clusters are imputed as if their rows had no order, which is wrong for visits. So a table that
    may have visits gets a question.
    """
    if time is not None:
        return _named_column(study, formula, time)
    persons = study.persons
    if persons is None or (formula is not None and formula.family == "cox"):
        return None
    n_persons = persons.max() + 1
    if len(study) - n_persons < max(_MIN_REPEATS, n_persons / 4):
        return None

    variables = list(range(len(study.names)))
    covariates: list[int] = []
    outcome: frozenset[int] = frozenset()
    if formula is not None:
        variables = formula.variables
        outcome = formula.outcome_variables
        covariates = [column for column in variables if column not in outcome]
    has_gaps = study.gaps[variables].any()

    others = [column for column in range(len(study.names)) if column not in outcome]
    schedules = [column for column in others if _is_schedule(study, persons, column)]
    found = [column for column in schedules if column in covariates]
    if found and all(are_equivalent(study, found[0], other) for other in found):
        return found[0]
    for column in found or schedules:
        if has_gaps or len(study) < n_persons * len(study.support[column]):
            name = study.names[column]
            raise ConfigError(
                f"Some rows or values are missing, and {name!r} seems to name each person's "
                f"visits. If so, give --time {name!r}. {_UNORDERED}"
            )

    if has_gaps and len(study) <= MAX_VISITS * n_persons:
        for column in others:
            if _is_irregular_time(study, persons, column, column in covariates):
                raise _irregular_error(study, column)
    return None


def _named_column(study: Study, formula: Formula | None, time: str) -> int | None:
    if time == NONE and NONE not in study.names:
        return None
    column = study.column_index(time, "--time")
    name = study.names[column]
    persons = study.persons
    if persons is None or persons.max() + 1 == len(study):
        raise ConfigError("--time needs several rows for a person. Name the person with --group.")
    if formula is not None and formula.family == "cox":
        raise ConfigError("A Cox model takes one row for each follow-up. Leave out --time.")
    if formula is not None and column in formula.outcome_variables:
        raise ConfigError(f"--time names {name!r}, which is the outcome. Name the visit.")
    if n_empty := np.isnan(study.values[column]).sum():
        raise DataError(f"{n_empty:,} rows have no {name!r}. Give each its visit, or remove them.")
    if n_twice := _count_repeats(persons, study.values[column]):
        raise DataError(
            f"{n_twice:,} rows repeat a person's {name!r}. --time needs one row for each person "
            "and visit. If the groups are sites, name the person with --id."
        )
    if not _is_schedule(study, persons, column):
        raise _irregular_error(study, column)
    return column


def _count_repeats(persons: np.ndarray, values: np.ndarray) -> int:
    times, visit = np.unique(values, return_inverse=True)
    return len(values) - len(np.unique(persons * len(times) + visit))


def _is_schedule(study: Study, persons: np.ndarray, column: int) -> bool:
    """Test whether persons share a column's values, and none has one of them twice."""
    n_visits = len(study.support[column])
    if not 1 < n_visits <= MAX_VISITS or np.isnan(study.values[column]).any():
        return False
    if len(study) < MIN_ATTENDANCE * n_visits * (persons.max() + 1):
        return False
    return not _count_repeats(persons, study.values[column])


def are_equivalent(study: Study, first: int, second: int) -> bool:
    """Test whether two columns name the same visits, as `visit` and `week` may."""
    n_pairs = np.unique(study.values[[first, second]], axis=1).shape[1]
    return n_pairs == len(study.support[first]) == len(study.support[second])


def _is_irregular_time(study: Study, persons: np.ndarray, column: int, in_formula: bool) -> bool:
    """Test whether a column varies within persons as a time does, by its name or by its rising."""
    rows = np.argsort(persons, kind="stable")
    steps = np.diff(study.values[column, rows])[np.diff(persons[rows]) == 0]
    steps = steps[~np.isnan(steps)]
    if np.count_nonzero(steps) < _MIN_REPEATS:
        return False
    name = study.names[column]
    rises = bool(np.all(steps > 0))
    if in_formula:
        return rises or _WORD_FOR_A_TIME.fullmatch(name) is not None
    return rises and _WORD_FOR_A_TIME.search(name) is not None


def _irregular_error(study: Study, column: int) -> DataError:
    name = study.names[column]
    return DataError(
        f"Visits at irregular times cannot be imputed, and {name!r} is no schedule of up to "
        f"{MAX_VISITS} visits that persons share, with a row each. Add a column with each row's "
        f"planned visit, and name it with --time. Or fit a mixed model, as statsmodels' MixedLM "
        f"does. {_UNORDERED}"
    )
