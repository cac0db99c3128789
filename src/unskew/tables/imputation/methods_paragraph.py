"""Describe the methods and assumptions of an analysis, in sentences that a paper could quote."""

from collections.abc import Sequence

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.imputation.chains.imputations import Imputations
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.imputer import Imputer

_MISSING_AT_RANDOM = (
    "It is assumed that values are missing at random: that the other columns explain any "
    "difference between them and the observed ones."
)


def describe_imputation(imputer: Imputer, imputations: Imputations) -> list[str]:
    """Say how many rows were imputed, from which variables, and under which assumptions."""
    study = imputer.study
    assert imputer.formula is not None
    variables = imputer.formula.variables
    n_incomplete = int(study.gaps[variables].any(0).sum())

    predictors = "the outcome, the model's terms"
    n_auxiliaries = len(imputer.scales) - len(variables)
    if n_auxiliaries == 1:
        predictors += " and 1 other column"
    elif n_auxiliaries > 1:
        predictors += f" and {n_auxiliaries} other columns"
    method = (
        f"The model's columns have gaps in {n_incomplete:,} of {len(study):,} rows. These were "
        f"imputed {imputations.n_imputations} times by chained equations, "
        f"from {predictors}, and the "
        "results were pooled by Rubin's rules."
    )
    return [method, *describe_shifts(imputer.shifts, imputations)]


def describe_shifts(shifts: Sequence[Shift], imputations: Imputations) -> list[str]:
    """State each delta adjustment or, if there is none, the assumption of missing at random."""
    study = imputations.study
    sentences = []
    for shift in shifts:
        if shift.delta:
            difference = imputations.marginal_difference(shift)
            sentences.append(
                f"It is assumed that {describe_assumption(shift, study)}, given the other columns. "
                f"{describe_marginal_difference(shift, study, difference)}"
            )
    if not sentences:
        return [_MISSING_AT_RANDOM]
    return sentences


def describe_assumption(shift: Shift, study: Study) -> str:
    """Return a clause that says what the delta adjustment assumes about the missing values."""
    subject = f"the missing values of {study.names[shift.column]}"
    if shift.subgroup is not None:
        column, value = shift.subgroup
        subject += f" where {study.names[column]} is {study.format_value(column, value)}"

    if shift.level is not None:
        return (
            f"{subject} have {format_number(np.exp(shift.delta))} times the odds of "
            f"being {study.format_value(shift.column, shift.level)} that the observed ones suggest"
        )
    clause = (
        f"{subject} lie {format_number(abs(shift.delta))} {_direction(shift.delta)} "
        "what the observed ones suggest"
    )
    minimum = study.support[shift.column][0]
    if 0 <= minimum < -shift.delta:
        clause += " (but not below zero)"
    return clause


def describe_marginal_difference(shift: Shift, study: Study, difference: float) -> str:
    """Say how imputed and observed values differ, which is easier to judge than a delta."""
    direction = _direction(difference)
    if shift.level is None:
        size = format_number(abs(difference))
        return f"They then average {size} {direction} the observed values."
    return (
        f"The share of them that is {study.format_value(shift.column, shift.level)} is then "
        f"{100 * abs(difference):.1f} percentage points {direction} the observed share."
    )


def describe_standard_errors(study: Study) -> list[str]:
    """Say what the sandwich standard errors allow for, if they are used."""
    design = []
    if study.weights is not None:
        design.append("the survey weights")
    if study.groups is not None:
        design.append(f"{study.groups.max() + 1:,} clusters")
    if not design:
        return []
    return [f"Sandwich standard errors allow for {' and '.join(design)}."]


def format_number(value: float) -> str:
    """Format to three significant digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _direction(difference: float) -> str:
    if difference > 0:
        return "above"
    return "below"
