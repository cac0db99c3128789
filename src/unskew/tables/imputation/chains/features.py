"""The features that an imputation model may use: main effects, and what an analysis adds."""

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import Expression, constant, design_matrix, variable
from unskew.tables.formulas.factors import Scale
from unskew.tables.formulas.formula import Formula
from unskew.tables.imputation.associations import levels_by_frequency
from unskew.tables.imputation.chains.targets import is_cluster_level

_MAX_LEVELS = 32
"""Rarer levels get no dummy variable, unless the formula names the column."""
_MAX_STRATA = 8
_MIN_ROWS_PER_STRATUM = 20
"""With more or rarer weights than these, the weight is a number and not a category."""


def main_effects_of(study: Study, column: int, scale: Scale, all_levels: bool) -> list[Expression]:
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


def varying_within_clusters(study: Study, main_effects: list[Expression]) -> list[int]:
    if study.groups is None:
        return []
    return [
        index
        for index, feature in enumerate(main_effects)
        if feature.variables and not is_cluster_level(study, min(feature.variables))
    ]


def derived_features(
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


def weight_features(study: Study, terms: list[Expression]) -> list[Expression]:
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
