"""Specify the imputation model: the visit sequence, and each column's method and predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import Expression, constant, design_matrix, variable
from unskew.tables.formulas.factors import Factor, Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.associations import levels_by_frequency
from unskew.tables.imputation.chains.predictors import Predictors
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.chains.targets import Target, build_target, is_cluster_level

_MAX_LEVELS = 32
"""Rarer levels get no dummy variable, unless the formula names the column."""
_MAX_COEFFICIENTS = 150
_DONORS_PER_PREDICTOR = 8
_MIN_DONORS_FOR_INDICATOR = 20
"""The donors that must lack another column before its missingness indicator is a predictor."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ImputationModel:
    """The specification that all chains share."""

    study: Study
    formula: Formula | None
    predictors: Predictors
    response_index: dict[int, int]
    """For each numeric column, the position of its standardised values among the predictors."""
    targets: list[Target]
    """The visit sequence, with the fewest missing values first."""
    predictor_sets: dict[int, np.ndarray]
    """For each target's column, the positions of its predictors: mice's predictor matrix."""
    smcfcs_columns: frozenset[int]
    """The covariates that are imputed through the likelihood of the substantive model."""
    outcome_predictors: np.ndarray
    """The predictors of the substantive model: the formula's terms, and auxiliary variables."""


def choose_scales(study: Study, formula: Formula | None) -> dict[int, Scale]:
    """Choose the scale that each column is modelled on. Empty columns are left out."""
    factors: list[Factor] = []
    categorical = {skip.gate for skip in study.skips}
    if formula is not None:
        factors = [factor for term in formula.terms for factor in term]
        if formula.outcome_factor is not None:
            factors.append(formula.outcome_factor)
        if formula.strata is not None:
            categorical |= formula.strata.variables

    scales: dict[int, Scale] = {}
    for column, support in enumerate(study.support):
        if not len(support):
            continue
        scales_in_formula = {factor.scale for factor in factors if factor.column == column}
        has_levels = len(support) <= 2 or study.levels[column]
        if has_levels or column in categorical or "categorical" in scales_in_formula:
            scales[column] = "categorical"
        elif scales_in_formula == {"log"}:
            scales[column] = "log"
        else:
            scales[column] = "linear"
    return scales


def build_imputation_model(
    study: Study, scales: Mapping[int, Scale], formula: Formula | None, shifts: Sequence[Shift]
) -> ImputationModel:
    """Specify the model for the columns in `scales`. Any others are neither read nor imputed."""
    analysis_variables: frozenset[int] = frozenset()
    if formula is not None:
        analysis_variables = frozenset(formula.variables)

    features = [constant(1)]
    response_index = {}
    for column, scale in scales.items():
        response_index[column] = len(features)
        features += _main_effects(study, column, scale, column in analysis_variables)
    n_main_effects = len(features)
    cluster_mean_features = _features_varying_within_clusters(study, features)
    if formula is not None:
        features += _derived_features(study, formula, features[1:])
    shifted_columns = sorted({shift.column for shift in shifts if shift.delta})
    predictors = Predictors.build(study, features, cluster_mean_features, shifted_columns)

    # For congeniality, every model keeps whatever the analysis or a shift involves.
    required = np.array(
        [bool(sources & analysis_variables) for sources in predictors.source_variables]
    )
    required[0] = True
    required[n_main_effects : len(features)] = True
    required[list(predictors.indicator_index.values())] = True
    selector = _PredictorSelector(predictors, required)

    targets = _visit_sequence(study, scales, shifts)
    smcfcs_columns: frozenset[int] = frozenset()
    outcome_predictors = np.zeros(0, int)
    if formula is not None:
        smcfcs_columns = _smcfcs_columns(formula, scales, targets)
        outcome_predictors = selector.select(set(formula.outcome_variables), np.arange(len(study)))
    return ImputationModel(
        study=study,
        formula=formula,
        predictors=predictors,
        response_index=response_index,
        targets=targets,
        predictor_sets={target.column: selector.select_for(target) for target in targets},
        smcfcs_columns=smcfcs_columns,
        outcome_predictors=outcome_predictors,
    )


def _visit_sequence(
    study: Study, scales: Mapping[int, Scale], shifts: Sequence[Shift]
) -> list[Target]:
    n_missing = study.gaps.sum(1)
    columns = [
        column for column in scales if n_missing[column] and len(study.observed_rows(column))
    ]
    columns.sort(key=lambda column: n_missing[column])
    return [build_target(study, column, scales[column], shifts) for column in columns]


def _main_effects(study: Study, column: int, scale: Scale, all_levels: bool) -> list[Expression]:
    """Return a column's features: itself, its logarithm, or its dummy variables."""
    source = variable(study, column)
    if scale == "linear":
        return [source]
    if scale == "log":
        return [source.apply(np.log)]

    levels = levels_by_frequency(study.values[column])
    if not all_levels:
        levels = levels[:_MAX_LEVELS]
    return [source.indicator(level) for level in levels[1:]]  # the commonest is the reference


def _features_varying_within_clusters(study: Study, main_effects: list[Expression]) -> list[int]:
    if study.groups is None:
        return []
    return [
        index
        for index, feature in enumerate(main_effects)
        if feature.variables and not is_cluster_level(study, min(feature.variables))
    ]


def _derived_features(
    study: Study, formula: Formula, main_effects: list[Expression]
) -> list[Expression]:
    """Return the parts of the analysis that the main effects do not span, such as interactions."""
    candidates = [*formula.columns, formula.outcome]
    if formula.offset is not None:
        candidates.append(formula.offset)
    if formula.time is not None:
        candidates.append(_nelson_aalen(study, formula.time, formula.outcome))
    variables = set(formula.variables)
    main_effects = [feature for feature in main_effects if feature.variables <= variables]

    # Random combinations of observed values show which features are linear in the others, even
    # if few rows are complete.
    random = np.random.default_rng(0)
    n_rows = 20 * (len(main_effects) + len(candidates)) + 200
    synthetic = np.zeros((len(study.names), n_rows))
    for column in formula.variables:
        synthetic[column] = random.choice(study.support[column], n_rows)
    x = design_matrix([constant(1), *main_effects, *candidates], synthetic)
    x = np.nan_to_num(x, posinf=0, neginf=0)

    # The diagonal of R is the length of each column's residual on the columns before it.
    r = np.linalg.qr(x / (np.linalg.norm(x, axis=0) + 1e-300), "r")
    is_independent = np.abs(np.diag(r))[-len(candidates) :] > 1e-9
    return [feature for feature, keep in zip(candidates, is_independent, strict=True) if keep]


def _nelson_aalen(study: Study, time: Expression, event: Expression) -> Expression:
    """Return the cumulative hazard, which stands in for time (White and Royston, 2009)."""
    times, time_index = np.unique(time(study.values), return_inverse=True)
    n_events = np.bincount(time_index, np.nan_to_num(event(study.values)))
    n_at_risk = np.cumsum(np.bincount(time_index)[::-1])[::-1]
    hazard = np.cumsum(n_events / n_at_risk)
    observed = ~np.isnan(times)
    return time.apply(lambda values: np.interp(values, times[observed], hazard[observed]))


def _smcfcs_columns(
    formula: Formula, scales: Mapping[int, Scale], targets: list[Target]
) -> frozenset[int]:
    """Return the covariates whose regression on the outcome would contradict the analysis."""
    nonlinear: set[int] = set()
    if formula.family in ("poisson", "cox"):
        for expression in formula.columns:
            nonlinear |= expression.variables
    else:
        for term in formula.terms:
            if not _is_main_effect(term, scales):
                for factor in term:
                    nonlinear |= factor.full_rank[0].variables

    eligible = {
        target.column
        for target in targets
        if target.cluster_rows is None and len(target.support) > 1
    }
    return frozenset(eligible & nonlinear) - formula.outcome_variables


def _is_main_effect(term: list[Factor], scales: Mapping[int, Scale]) -> bool:
    """Test whether a term is one column, on a scale that its imputation model spans."""
    factor = term[0]
    if len(term) > 1 or factor.column is None:
        return False
    return scales[factor.column] in (factor.scale, "categorical")


class _PredictorSelector:
    """Chooses the predictors of a column that has too few donors for all of them.

    Like `quickpred` in mice, it ranks them by correlation with the column or its missingness.
    """

    def __init__(self, predictors: Predictors, required: np.ndarray) -> None:
        self.predictors = predictors
        self.required = required
        self.design = predictors.design_matrix(predictors.study.values)
        gram = self.design.T @ self.design
        self.norms = np.sqrt(gram.diagonal()) + 1e-12
        self.correlations = np.abs(gram) / np.outer(self.norms, self.norms)

    def select_for(self, target: Target) -> np.ndarray:
        """Return the positions of a target's predictors."""
        # A question's answers are no evidence about the gate that let it be asked.
        skips = self.predictors.study.skips
        excluded = {target.column} | {skip.column for skip in skips if skip.gate == target.column}
        n_equations = 1
        if target.scale == "categorical":
            n_equations = len(target.support) - 1
        return self.select(excluded, target.donors, n_equations)

    def select(self, responses: set[int], donors: np.ndarray, n_equations: int = 1) -> np.ndarray:
        """Return the positions of the best predictors of `responses` that do not read them."""
        predictors = self.predictors
        x = self.design[donors]
        usable = np.array([not variables & responses for variables in predictors.row_variables])
        usable[1:] &= (x != x[0]).any(0)[1:]  # only the intercept may be constant
        for column, index in predictors.indicator_index.items():
            n_lacking = predictors.study.gaps[column, donors].sum()
            usable[index] &= n_lacking >= _MIN_DONORS_FOR_INDICATOR

        is_response = np.array(
            [bool(variables) and variables <= responses for variables in predictors.row_variables]
        )
        with_response = self.correlations[is_response].max(0, initial=0)
        indicator_norm = np.sqrt(len(donors) * (1 - len(donors) / len(self.design)))
        if indicator_norm == 0:  # every row is a donor
            indicator_norm = np.inf
        with_missingness = np.abs(x.sum(0)) / self.norms / indicator_norm
        correlation = np.maximum(with_response, with_missingness).clip(0, 1)
        # Required predictors rank above any correlation, and unusable ones below.
        priority = np.where(usable, correlation + 2 * self.required, -1)

        limit = min(
            len(donors) // _DONORS_PER_PREDICTOR, 2 * _MAX_COEFFICIENTS // (n_equations + 1)
        )
        n_selected = min(max(limit, np.sum(usable & self.required)), usable.sum())
        return np.sort(np.argsort(-priority, kind="stable")[:n_selected])
