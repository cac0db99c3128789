"""The imputation model: what predicts each column. All chains share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import Expression, column_of, constant
from unskew.tables.formulas.formula import Formula, matrix
from unskew.tables.imputation.chains.predictors import Predictors
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.chains.targets import Target, describes_groups, target_of

_MOST_LEVELS = 32
"""Rarer categories predict nothing, unless the formula names the column."""
_MOST_COEFFICIENTS, _DONORS_EACH = 150, 8
_FEWEST_FLAGGED = 20
"""The donors that it takes to learn what another column's being missing says."""


@dataclass(frozen=True, eq=False)
class Plan:
    study: Study
    formula: Formula | None
    predictors: Predictors
    own: dict[int, int]
    """Where each number's own standardised values are among the predictors."""
    targets: list[Target]
    """In the order of a sweep, with the fewest gaps first."""
    chosen: dict[int, np.ndarray]
    """For each target's column, its predictors."""
    compatible: frozenset[int]
    """The columns that are drawn through the analysis model's own likelihood."""
    of_outcome: np.ndarray
    """The predictors of that model: its terms, and the columns that help with the outcome."""


def plan_of(
    study: Study, scales: Mapping[int, str], formula: Formula | None, shifts: Sequence[Shift]
) -> Plan:
    """For the columns in `scales`. Any others are neither read nor drawn."""
    in_formula = frozenset(formula.needs if formula else ())
    features, own = [constant(1)], {}
    for column, scale in scales.items():
        own[column] = len(features)
        features += _own_features(study, column, scale, column in in_formula)
    varying = [
        at
        for at, feature in enumerate(features)
        if at and study.groups is not None and not describes_groups(study, min(feature.needs))
    ]
    basic = len(features)
    features += _of_the_analysis(study, formula, features[1:]) if formula else []
    flagged = sorted({shift.column for shift in shifts if shift.delta})
    predictors = Predictors.of(study, features, varying, flagged)
    essential = np.array([bool(needs & in_formula) for needs in predictors.sources])
    essential[0] = essential[basic : len(features)] = True
    essential[list(predictors.flags.values())] = True
    relevance = _Relevance(predictors, essential)

    counts = study.gaps.sum(1)
    gappy = sorted((c for c in scales if counts[c] and len(study.donors(c))), key=counts.item)
    targets = [target_of(study, column, scales[column], shifts) for column in gappy]
    chosen = {}
    for target in targets:
        # A question's answers are no evidence about the gate that let it be asked.
        barred = {target.column} | {s.column for s in study.skips if s.gate == target.column}
        width = len(target.support) - 1 if target.scale == "categories" else 1
        chosen[target.column] = relevance.best(barred, target.donors, width)
    compatible, of_outcome = frozenset[int](), np.zeros(0, int)
    if formula is not None:
        by_row = {t.column for t in targets if t.leaders is None and len(t.support) > 1}
        compatible = frozenset(by_row & _bent(formula, scales)) - formula.outcome_needs
        of_outcome = relevance.best(set(formula.outcome_needs), np.arange(len(study)), 1)
    return Plan(study, formula, predictors, own, targets, chosen, compatible, of_outcome)


def scales_of(study: Study, formula: Formula | None) -> dict[int, str]:
    """How each column that has values is modelled. One that the formula only logs is logged."""
    factors = [factor for term in formula.terms for factor in term] if formula else []
    factors += [formula.outcome_factor] if formula and formula.outcome_factor else []
    coded = {skip.gate for skip in study.skips}
    coded |= formula.strata.needs if formula and formula.strata else set()
    scales = {}
    for column, support in enumerate(study.support):
        uses = {factor.scale for factor in factors if factor.column == column}
        if not len(support):
            continue
        if len(support) <= 2 or study.levels[column] or column in coded or "categories" in uses:
            scales[column] = "categories"
        else:
            scales[column] = "log" if uses == {"log"} else "linear"
    return scales


def _own_features(study: Study, column: int, scale: str, every_level: bool) -> list[Expression]:
    source, cells = column_of(study, column), study.values[column]
    if scale != "categories":
        return [source.then(np.log) if scale == "log" else source]
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    commonest = values[np.argsort(-counts, kind="stable")]
    return [source.equals(v) for v in commonest[1 : None if every_level else _MOST_LEVELS]]


def _bent(formula: Formula, scales: Mapping[int, str]) -> set[int]:
    """The columns that no straight line in the outcome describes, if the analysis is right."""
    if formula.family in ("poisson", "cox"):
        return {column for feature in formula.columns for column in feature.needs}
    bent: set[int] = set()
    for term in formula.terms:
        scale = None if term[0].column is None else scales[term[0].column]
        if len(term) > 1 or scale not in (term[0].scale, "categories"):
            bent = bent.union(*(factor.alone[0].needs for factor in term))
    return bent


def _of_the_analysis(study: Study, formula: Formula, own: list[Expression]) -> list[Expression]:
    """Whatever the analysis holds that is not in the span of the columns themselves."""
    wanted = [*formula.columns, formula.outcome, *([formula.offset] if formula.offset else [])]
    if formula.time is not None:  # the cumulative hazard (White and Royston, 2009)
        times, places = np.unique(formula.time(study.values), return_inverse=True)
        events = np.bincount(places, np.nan_to_num(formula.outcome(study.values)))
        hazard = np.cumsum(events / np.cumsum(np.bincount(places)[::-1])[::-1])
        known = ~np.isnan(times)
        wanted.append(formula.time.then(lambda time: np.interp(time, times[known], hazard[known])))
    named = [feature for feature in own if feature.needs <= set(formula.needs)]
    # Any mix of observed values shows which features are linear in the others.
    random, rows = np.random.default_rng(0), 20 * (len(named) + len(wanted)) + 200
    trial = np.zeros((len(study.names), rows))
    for column in formula.needs:
        trial[column] = random.choice(study.support[column], rows)
    x = np.nan_to_num(matrix([constant(1), *named, *wanted], trial), posinf=0, neginf=0)
    new = np.abs(np.diag(np.linalg.qr(x / (np.linalg.norm(x, axis=0) + 1e-300), "r"))) > 1e-9
    return [feature for feature, keep in zip(wanted, new[-len(wanted) :], strict=True) if keep]


class _Relevance:
    """Chooses predictors, where a column has too few donors for all of them."""

    def __init__(self, predictors: Predictors, essential: np.ndarray) -> None:
        self.predictors, self.essential = predictors, essential
        self.z = predictors.at(predictors.study.values)
        gram = self.z.T @ self.z
        self.norms = np.sqrt(gram.diagonal()) + 1e-12
        self.correlations = np.abs(gram) / np.outer(self.norms, self.norms)

    def best(self, barred: set[int], donors: np.ndarray, width: int) -> np.ndarray:
        """Those that correlate most with the column or with its being missing."""
        predictors, learnt = self.predictors, self.z[donors]
        usable = np.array([not own & barred for own in predictors.needs])
        usable[1:] &= (learnt != learnt[0]).any(0)[1:]
        for column, at in predictors.flags.items():
            usable[at] &= predictors.study.gaps[column, donors].sum() >= _FEWEST_FLAGGED
        itself = np.array([bool(own) and own <= barred for own in predictors.needs])
        spread = np.sqrt(len(donors) * (1 - len(donors) / len(self.z))) or np.inf
        with_gaps = np.abs(learnt.sum(0)) / self.norms / spread
        strength = np.maximum(self.correlations[itself].max(0, initial=0), with_gaps).clip(0, 1)
        strength = np.where(usable, strength + 2 * self.essential, -1)
        most = min(len(donors) // _DONORS_EACH, 2 * _MOST_COEFFICIENTS // (width + 1))
        count = min(max(most, np.sum(usable & self.essential)), usable.sum())
        return np.sort(np.argsort(-strength, kind="stable")[:count])
