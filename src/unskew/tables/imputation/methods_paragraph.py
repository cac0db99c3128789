"""The methods and assumptions of an analysis, in sentences that a paper could quote."""

from collections.abc import Sequence

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.imputation.chains.draws import Draws
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.imputer import Imputer


def of_imputation(imputer: Imputer, draws: Draws) -> list[str]:
    study, formula = imputer.study, imputer.formula
    assert formula is not None
    incomplete = int(study.gaps[formula.needs].any(0).sum())
    helping = len(imputer.scales) - len(formula.needs)
    others = f" and {helping} other column{'s' * (helping > 1)}" if helping else ""
    return [
        f"The model's columns have gaps in {incomplete:,} of {len(study):,} rows. These were "
        f"imputed {draws.count} times by chained equations, from the outcome, the model's "
        f"terms{others}, and the results were pooled by Rubin's rules.",
        *of_shifts(imputer.shifts, draws),
    ]


def of_shifts(shifts: Sequence[Shift], draws: Draws) -> list[str]:
    sentences = [
        f"{assumption(shift, draws.study)}, given the other columns. "
        f"{consequence(shift, draws.study, draws.difference(shift))}"
        for shift in shifts
        if shift.delta
    ]
    return [f"It is assumed that {sentence}" for sentence in sentences] or [
        "It is assumed that values are missing at random: that the other columns explain any "
        "difference between them and the observed ones."
    ]


def assumption(shift: Shift, study: Study) -> str:
    name, size = study.names[shift.column], rounded(abs(shift.delta))
    if shift.subgroup:
        name += f" where {study.names[shift.subgroup[0]]} is {study.spelt(*shift.subgroup)}"
    if shift.level is None:
        direction = "above" if shift.delta > 0 else "below"
        lowest = study.support[shift.column][0]
        floor = " (but not below zero)" * bool(0 <= lowest < -shift.delta)
        return (
            f"the missing values of {name} lie {size} {direction} what the observed ones "
            f"suggest{floor}"
        )
    return (
        f"the missing values of {name} have {rounded(np.exp(shift.delta))} times the odds of "
        f"being {study.spelt(shift.column, shift.level)} that the observed ones suggest"
    )


def consequence(shift: Shift, study: Study, difference: float) -> str:
    """What a conditional shift comes to over all, which is what a reader can judge."""
    if shift.level is None:
        direction = "above" if difference > 0 else "below"
        return f"They then average {rounded(abs(difference))} {direction} the observed values."
    return (
        f"The share of them that is {study.spelt(shift.column, shift.level)} is then "
        f"{100 * abs(difference):.1f} percentage points {'above' if difference > 0 else 'below'} "
        "the observed share."
    )


def of_errors(study: Study) -> list[str]:
    allowed = ["the survey weights"] * (study.weights is not None)
    if study.groups is not None:
        allowed.append(f"{study.groups.max() + 1:,} clusters")
    return [f"Sandwich standard errors allow for {' and '.join(allowed)}."] * bool(allowed)


def rounded(value: float) -> str:
    """To three digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")
