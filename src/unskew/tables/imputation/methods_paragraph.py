"""Describe the methods and assumptions of an analysis, in sentences that a paper could quote."""

from collections.abc import Sequence

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.imputation.chains.imputations import Imputations
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.imputation.possible_values import is_rating_scale, possible_range

_MISSING_AT_RANDOM = (
    "It is assumed that values are missing at random: that the other columns explain any "
    "difference between them and the observed ones."
)


def describe_imputation(imputer: Imputer, imputations: Imputations) -> list[str]:
    """Say how many rows were imputed, from which variables, and under which assumptions."""
    study = imputer.study
    assert imputer.formula is not None
    variables = sorted(imputer.required.union(imputer.formula.variables))
    n_incomplete = int(study.gaps[variables].any(0).sum())

    predictors = "the model's columns"
    n_auxiliaries = len(imputer.scales.keys() - set(variables))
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
    return [method, *describe_assumptions(imputer, imputations)]


def describe_assumptions(imputer: Imputer, imputations: Imputations) -> list[str]:
    """State how visits and possible values were treated, and what is assumed of the gaps."""
    sentences = _describe_visits(imputer)
    columns = set(imputations.imputed) | imputer.study.derivations.keys()
    if imputer.formula is not None:
        columns &= imputer.analysis_variables
    for column in sorted(columns):
        sentences += _describe_possible_values(imputations, column, imputer.scales.get(column))

    departures = _describe_reference(imputer) + _describe_shifts(imputer.shifts, imputations)
    return sentences + (departures or [_MISSING_AT_RANDOM])


def _describe_visits(imputer: Imputer) -> list[str]:
    schedule = imputer.schedule
    if schedule is None:
        return []
    n_persons, n_visits = schedule.rows.shape
    sentence = (
        f"Each of the {n_visits} visits in {imputer.study.names[schedule.column]} was imputed from "
        f"the person's other visits, for {n_persons:,} persons."
    )
    if n_missed := schedule.rows.size - schedule.n_given:
        sentence += f" The {n_missed:,} visits that have no row count as gaps."
    return [sentence]


def _describe_reference(imputer: Imputer) -> list[str]:
    reference = imputer.reference
    if reference is None or not reference.jumping:
        return []
    study = imputer.study
    names = ", ".join(study.names[column] for column in reference.jumping)
    arm = f"{study.names[reference.column]} {study.format_value(reference.column, reference.arm)}"
    return [
        f"It is assumed that after dropout the mean of {names} jumps to that of the reference, "
        f"{arm}, and that other gaps are missing at random. Rubin's variance is then "
        "information-anchored, and larger than the frequentist one."
    ]


def _describe_possible_values(
    imputations: Imputations, column: int, scale: str | None
) -> list[str]:
    """Say that a column is derived or censored, and name a ceiling that was only guessed."""
    study = imputations.study
    name = study.names[column]
    if column in study.derivations:
        sources = ", ".join(study.names[at] for at in sorted(study.derivations[column].sources))
        return [f"The gaps of {name} were computed from {sources}."]

    imputed = imputations.imputed[column]
    if column in study.limits:
        sentence = (
            f"The {study.is_censored(column).sum():,} values of {name} beyond a limit of detection "
            "were drawn there from a censored regression."
        )
        if np.nanmin(imputed) < 0 <= study.support[column][0] and column not in study.bounds:
            sentence += f" Some are negative, which --bounds '{name}=0:' would rule out."
        return [sentence]

    low, high = possible_range(study, column, is_count=scale == "count")
    if column in study.bounds:
        return [f"The imputed values of {name} were kept within {low:g} to {high:g}."]
    if study.support[column][-1] < high <= np.nanmax(imputed):
        return [f"{name} was taken to be at most {high:g}; --bounds states another range."]
    return []


def _describe_shifts(shifts: Sequence[Shift], imputations: Imputations) -> list[str]:
    study = imputations.study
    sentences = []
    for shift in shifts:
        if shift.delta:
            difference = imputations.marginal_difference(shift)
            sentences.append(
                f"It is assumed that {describe_assumption(shift, study)}, given the other columns. "
                f"{describe_marginal_difference(shift, study, difference)}"
            )
    return sentences


def describe_assumption(shift: Shift, study: Study) -> str:
    """Return a clause that says what the delta adjustment assumes about the missing values."""
    subject = f"the missing values of {study.names[shift.column]}"
    if shift.after_dropout:
        subject += " after dropout"
    if shift.subgroup is not None:
        column, value = shift.subgroup
        subject += f" where {study.names[column]} is {study.format_value(column, value)}"

    if shift.is_ordinal:
        lowest, *_, highest = (
            study.format_value(shift.column, v) for v in study.support[shift.column]
        )
        return (
            f"{subject} have {format_number(np.exp(shift.delta))} times the odds of each step "
            f"from {lowest} to {highest} that the observed ones suggest"
        )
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
    if is_rating_scale(study, shift.column):
        clause += " (but within their scale)"
    elif 0 <= minimum < -shift.delta and shift.column not in study.bounds:
        clause += " (but not below zero)"
    return clause


def describe_marginal_difference(shift: Shift, study: Study, difference: float) -> str:
    """Say how imputed and observed values differ, which is easier to judge than a delta."""
    direction = _direction(difference)
    if shift.level is None:
        size = format_number(abs(difference))
        if shift.is_ordinal:
            size += " steps"
        return f"They then average {size} {direction} the observed values."
    return (
        f"The share of them that is {study.format_value(shift.column, shift.level)} is then "
        f"{100 * abs(difference):.1f} percentage points {direction} the observed share."
    )


def describe_standard_errors(study: Study, is_poisson: bool, is_corrected: bool) -> list[str]:
    """Say what the sandwich standard errors allow for, if they are used."""
    design = []
    if is_poisson:
        design.append("overdispersion")
    if study.weights is not None:
        design.append("the survey weights")
    if study.strata is not None:
        design.append(f"{study.strata.max() + 1:,} strata")
    if study.groups is not None:
        design.append(f"{study.groups.max() + 1:,} clusters")
    if not design:
        return []
    sentence = f"Sandwich standard errors allow for {' and '.join(design)}"
    if is_corrected:
        sentence += ", with Bell and McCaffrey's correction for small samples"
    return [f"{sentence}."]


def format_number(value: float) -> str:
    """Format to three significant digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _direction(difference: float) -> str:
    if difference > 0:
        return "above"
    return "below"
