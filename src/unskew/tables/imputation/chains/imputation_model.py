"""Specify the imputation model: the visit sequence, and each column's method and predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import Expression, constant, design_matrix, variable
from unskew.tables.formulas.factors import Factor, Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.associations import levels_by_frequency
from unskew.tables.imputation.chains.censoring import Tobit
from unskew.tables.imputation.chains.predictors import Predictors
from unskew.tables.imputation.chains.selection import Occasion, PredictorSelector
from unskew.tables.imputation.chains.shifts import Shift
from unskew.tables.imputation.chains.targets import Target, build_target, is_cluster_level

_MAX_LEVELS = 32
"""Rarer levels get no dummy variable, unless the formula names the column."""
_MAX_STRATA = 8
_MIN_ROWS_PER_STRATUM = 20
"""With more or rarer weights than these, the weight is a number and not a category."""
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
        else:
            scales[column] = "linear"
    return scales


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
        features += _main_effects(study, column, scale, column in analysis_variables)
    cluster_mean_features = _features_varying_within_clusters(study, features)
    main_effects = features[1:]
    for formula in formulas:
        features += _derived_features(
            study, formula, main_effects, features[1 + len(main_effects) :]
        )

    # For congeniality, every model keeps whatever the analysis or a shift involves.
    is_required = [not f.variables or bool(f.variables & analysis_variables) for f in features]
    if study.weights is not None:
        terms = [feature for feature, kept in zip(features, is_required, strict=True) if kept]
        study = study.with_column("", study.weights)
        weighted = _weight_features(study, terms)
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


def _weight_features(study: Study, terms: list[Expression]) -> list[Expression]:
    """Return the weight, which is the last column, times each of the analysis's terms.

    A weighted analysis lets each stratum have its own slopes, so the imputation must too (Seaman et
    al., 2012).
    """
    weight = variable(study, len(study.names) - 1)
    weights = study.values[-1]
    strata, sizes = np.unique(weights, return_counts=True)
    if len(strata) <= _MAX_STRATA and sizes.min() >= _MIN_ROWS_PER_STRATUM:
        encodings = [weight.indicator(stratum) for stratum in strata[1:]]
    else:
        encodings = [weight.apply(lambda values: values - weights.mean())]
    return [encoding.interact(_centred(term, study)) for encoding in encodings for term in terms]


def _centred(term: Expression, study: Study) -> Expression:
    """Centre a term, or its product with the weight would all but repeat the weight."""
    values = term(study.values)
    values = values[np.isfinite(values)]
    if not term.variables or not len(values):
        return term
    mean = values.mean()
    return term.apply(lambda x: x - mean)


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
    if scale == "count":
        # Under a gamma frailty, the log of a later count's mean is linear in such a logarithm.
        mean = np.nanmean(study.values[column])
        return [source.apply(lambda counts: np.log(counts + mean))]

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
    study: Study, formula: Formula, main_effects: list[Expression], earlier: list[Expression]
) -> list[Expression]:
    """Return the parts of the analysis, such as interactions, that no feature spans so far."""
    candidates = [*formula.columns, formula.outcome]
    if formula.offset is not None:
        candidates.append(formula.offset)
    if formula.time is not None:
        candidates.append(_nelson_aalen(study, formula.time, formula.outcome))
    variables = set(formula.variables)
    known = [feature for feature in main_effects if feature.variables <= variables]
    # A column with one value, as the time has at one visit, does not make a term a new one.
    constants = {column for column, support in enumerate(study.support) if len(support) == 1}
    known += [feature for feature in earlier if feature.variables - constants <= variables]

    # Random combinations of observed values show which features are linear in the others, even
    # if few rows are complete.
    random = np.random.default_rng(0)
    n_rows = 20 * (len(known) + len(candidates)) + 200
    synthetic = np.zeros((len(study.names), n_rows))
    for column in sorted(variables | constants):
        if column in study.derivations or not len(study.support[column]):
            synthetic[column] = np.nan
        else:
            synthetic[column] = random.choice(study.support[column], n_rows)
    x = design_matrix([constant(1), *known, *candidates], synthetic)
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
