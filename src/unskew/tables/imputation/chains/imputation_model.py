"""Specify the imputation model: the visit sequence, and each column's method and predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import constant
from unskew.tables.formulas.factors import Factor, Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.chains.censoring import Tobit
from unskew.tables.imputation.chains.features import (
    derived_features,
    main_effects_of,
    varying_within_clusters,
    weight_features,
)
from unskew.tables.imputation.chains.predictors import Predictors
from unskew.tables.imputation.chains.selection import Occasion, PredictorSelector
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.chains.targets import Target, build_target

_ROWS_PER_INTERACTION = 8


class OutcomeModel(NamedTuple):
    """A substantive model: the analysis or, with repeated visits, its part at one visit."""

    formula: Formula
    predictors: np.ndarray
    """The positions of the formula's terms, of auxiliary variables, and of earlier outcomes."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ImputationModel:
    """The specification that all chains share."""

    study: Study
    predictors: Predictors
    response_index: dict[int, int]
    """For each numeric column, the position of its standardised values among the predictors."""
    targets: list[Target]
    """The visit sequence, with the fewest missing values first."""
    predictor_sets: dict[int, np.ndarray]
    """For each target's column, the positions of its predictors: mice's predictor matrix."""
    smcfcs_columns: frozenset[int]
    """The covariates that are imputed through the likelihood of the substantive model."""
    outcome_models: list[OutcomeModel]
    """Those that `smcfcs_columns` need."""
    tobits: dict[int, Tobit]
    """The models of the columns that have values beyond a limit."""
    is_monotone: bool
    """Whether each target's predictors are all imputed before it, so that nothing iterates."""

    @property
    def outcome_variables(self) -> frozenset[int]:
        return frozenset().union(*(m.formula.outcome_variables for m in self.outcome_models))


def choose_scales(study: Study, formula: Formula | None) -> dict[int, Scale]:
    """Choose the scale that each column is modelled on. Empty and derived ones are left out."""
    factors: list[Factor] = []
    count = None
    categorical = {skip.gate for skip in study.skips}
    if formula is not None:
        factors = [factor for term in formula.terms for factor in term]
        if formula.outcome_factor is not None:
            factors.append(formula.outcome_factor)
            if formula.family == "poisson" and formula.outcome_factor.scale == "linear":
                count = formula.outcome_factor.column
        if formula.strata is not None:
            categorical |= formula.strata.variables

    scales: dict[int, Scale] = {}
    for column, support in enumerate(study.support):
        if not len(support) or column in study.derivations:
            continue
        scales_in_formula = {factor.scale for factor in factors if factor.column == column}
        has_levels = len(support) <= 2 or study.levels[column]
        if has_levels or column in categorical or "categorical" in scales_in_formula:
            scales[column] = "categorical"
        elif column == count:
            scales[column] = "count"
        elif scales_in_formula == {"log"}:
            scales[column] = "log"
        elif not scales_in_formula and _is_censored_log_normal(study, column):
            scales[column] = "log"  # so that it predicts on the scale that it is drawn on
        else:
            scales[column] = "linear"
    return scales


def _is_censored_log_normal(study: Study, column: int) -> bool:
    if column not in study.limits or not len(study.observed_rows(column)):
        return False
    intercept = np.ones((len(study), 1))
    return Tobit.choose(study, column, is_logged=False, x=intercept).power == 0


def build_imputation_model(
    study: Study,
    scales: Mapping[int, Scale],
    formulas: Sequence[Formula],
    shifts: Sequence[Shift],
    occasions: Sequence[Occasion] = (),
) -> ImputationModel:
    """Specify the model for the columns in `scales`. Any others are neither read nor imputed.

    `formulas` has the analysis, if there is one. With `occasions`, it has one for each visit.
    """
    analysis_variables = frozenset(column for formula in formulas for column in formula.variables)
    features = [constant(1)]
    response_index = {}
    for column, scale in scales.items():
        response_index[column] = len(features)
        features += main_effects_of(study, column, scale, column in analysis_variables)
    cluster_mean_features = varying_within_clusters(study, features)
    main_effects = features[1:]
    for formula in formulas:
        features += derived_features(
            study, formula, main_effects, features[1 + len(main_effects) :]
        )

    # For congeniality, every model keeps whatever the analysis or a shift involves.
    is_required = [not f.variables or bool(f.variables & analysis_variables) for f in features]
    if study.weights is not None:
        terms = [feature for feature, kept in zip(features, is_required, strict=True) if kept]
        study = study.with_column("", study.weights)
        weighted = weight_features(study, terms)
        features += weighted
        has_room = _ROWS_PER_INTERACTION * len(weighted) <= len(study)
        is_required += [has_room or len(feature.variables) == 1 for feature in weighted]
    is_required += [is_required[index] for index in cluster_mean_features]
    shifted_columns = sorted({s.column for s in shifts if s.delta and not s.after_dropout})
    is_required += [True] * len(shifted_columns)
    predictors = Predictors.build(study, features, cluster_mean_features, shifted_columns)
    selector = PredictorSelector(predictors, np.array(is_required), list(occasions))

    targets = _visit_sequence(study, scales, shifts)
    smcfcs_columns = _smcfcs_columns(study, formulas, scales, targets)
    outcome_models = []
    if smcfcs_columns:
        outcome_models = _outcome_models(formulas, selector)
    n_iterated = len(targets)
    if occasions or len(targets) == 1:
        n_iterated = _count_iterated(study, targets, smcfcs_columns)

    predictor_sets = {}
    tobits = {}
    for position, target in enumerate(targets):
        later = []
        if position >= n_iterated:
            later = [other.column for other in targets[position + 1 :]]
        predictor_sets[target.column] = selector.select_for(target, later)
        if target.column in study.limits:
            used = predictor_sets[target.column]
            if target.column in smcfcs_columns:
                used = predictors.excluding(
                    used, {c for f in formulas for c in f.outcome_variables}
                )
            x = selector.design[:, used]
            tobits[target.column] = Tobit.choose(study, target.column, target.scale == "log", x)
    return ImputationModel(
        study=study,
        predictors=predictors,
        response_index=response_index,
        targets=targets,
        predictor_sets=predictor_sets,
        smcfcs_columns=smcfcs_columns,
        outcome_models=outcome_models,
        tobits=tobits,
        is_monotone=n_iterated == 0,
    )


def _count_iterated(study: Study, targets: list[Target], smcfcs_columns: frozenset[int]) -> int:
    """Count the targets before the last run in which each lacks all rows that the one before does.

    Dropout leaves such a run. Its later columns say nothing of its earlier ones, so each is drawn
    from those before it alone (Rubin, 1987, section 5.4).
    """
    if study.groups is not None:
        return len(targets)  # a cluster's mean is a predictor, and moves with every draw
    for position in reversed(range(len(targets))):
        column = targets[position].column
        if column in smcfcs_columns:
            return position + 1
        if position + 1 < len(targets):
            following = targets[position + 1].column
            is_informed = ~study.gaps[following] | study.is_censored(following)
            if is_informed[targets[position].missing_rows].any():
                return position + 1
    return 0


def _outcome_models(formulas: Sequence[Formula], selector: PredictorSelector) -> list[OutcomeModel]:
    """Factor the outcomes' likelihood by visit: each is given only the earlier ones."""
    rows = np.arange(len(selector.design))
    models = []
    for position, formula in enumerate(formulas):
        outcome = set(formula.outcome_variables)
        later = {column for other in formulas[position + 1 :] for column in other.outcome_variables}
        models.append(OutcomeModel(formula, selector.select(outcome, rows, later)))
    return models


def _visit_sequence(
    study: Study, scales: Mapping[int, Scale], shifts: Sequence[Shift]
) -> list[Target]:
    n_missing = study.gaps.sum(1)
    columns = [
        column for column in scales if n_missing[column] and len(study.observed_rows(column))
    ]
    columns.sort(key=lambda column: n_missing[column])
    return [build_target(study, column, scales[column], shifts) for column in columns]


def nonlinear_covariates(study: Study, formula: Formula, scales: Mapping[int, Scale]) -> set[int]:
    """Return the columns that are in an interaction or a curve."""
    nonlinear: set[int] = set()
    for term in formula.terms:
        # At one visit, `x:time` is a main effect of x.
        varying = [f for f in term if any(len(study.support[at]) > 1 for at in f.variables)]
        if varying and not _is_main_effect(varying, scales):
            nonlinear.update(*(factor.variables for factor in varying))
    return nonlinear


def _smcfcs_columns(
    study: Study, formulas: Sequence[Formula], scales: Mapping[int, Scale], targets: list[Target]
) -> frozenset[int]:
    """Return the covariates whose regression on the outcome would contradict the analysis."""
    columns: set[int] = set()
    for formula in formulas:
        if formula.family in ("poisson", "cox"):
            columns.update(*(expression.variables for expression in formula.columns))
            if formula.offset is not None:
                columns |= formula.offset.variables
        else:
            columns |= nonlinear_covariates(study, formula, scales)
            # A censored column is modelled on a scale of its own, which may not be the formula's.
            columns |= study.limits.keys() & formula.variables

    eligible = {
        target.column
        for target in targets
        if target.cluster_rows is None and len(target.support) > 1
    }
    return frozenset(eligible & columns).difference(*(f.outcome_variables for f in formulas))


def _is_main_effect(term: list[Factor], scales: Mapping[int, Scale]) -> bool:
    """Test whether a term is one column, on a scale that its imputation model spans."""
    factor = term[0]
    if len(term) > 1 or factor.column is None:
        return False
    return scales.get(factor.column) in (factor.scale, "categorical")
