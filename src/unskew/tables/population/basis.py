"""The terms that raking balances, and that the outcome model is fitted on.

They start as the columns' main effects. A curve, a code or an interaction joins them if the table
and the population still differ in it by more than chance. No outcome takes part in that choice.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from unskew.stats.ips_risk import effective_sample_size
from unskew.stats.raking import raked_exactly
from unskew.stats.sparse_design import from_columns, gram, inverse
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import Expression, constant
from unskew.tables.population.reach import SMALL_SHARE, OutOfReach

_MOST_CODES = 60
_MOST_ROWS = 40_000
"""The search for further terms reads no more rows of a file."""
_MOST_INTERACTIONS = 60
_MOST_FURTHER_TERMS = 30
_ROWS_PER_TERM = 30
_FEWEST_ROWS = 10
_FALSE_ALARMS = 0.01
"""The chance that any further term joins by luck."""
_SMALLEST_IMBALANCE = 0.01
"""In standard deviations."""


class Rows(NamedTuple):
    """Completed rows, as columns × rows, and weights that sum to 1."""

    values: np.ndarray
    weights: np.ndarray

    def subsample(self) -> "Rows":
        n_rows = len(self.weights)
        if n_rows <= _MOST_ROWS:
            return self
        kept = np.random.default_rng(0).choice(n_rows, _MOST_ROWS, replace=False)
        return Rows(self.values[:, kept], self.weights[kept] / self.weights[kept].sum())

    def mean(self, term: Expression) -> float:
        """Average over the rows that have the term, which in a table of margins are only some."""
        values = np.broadcast_to(term(self.values), len(self.weights))
        is_known = ~np.isnan(values)
        return float(np.average(values[is_known], weights=self.weights[is_known]))


@dataclass(frozen=True)
class Basis:
    main: list[Expression]
    """The constant, each number standardised, and all levels of each category but its commonest."""
    further: Sequence[Expression] = ()
    unfitted: Sequence[Expression] = ()
    """The other terms in which the weighted table differs most from the population."""

    @property
    def terms(self) -> list[Expression]:
        return [*self.main, *self.further]


INTERCEPT = constant(1, "Intercept")


def matrix(terms: Sequence[Expression], values: np.ndarray) -> sparse.csr_array:
    return from_columns(np.broadcast_to(term(values), values.shape[1]) for term in terms)


def is_categorical(study: Study, column: int, categories: Collection[int]) -> bool:
    has_levels = study.levels[column] is not None or len(study.support[column]) <= 2
    return has_levels or column in categories


def column_of(study: Study, column: int) -> Expression:
    return Expression(study.names[column], frozenset([column]), lambda values: values[column])


def levels_of(study: Study, column: int, values: Collection[float]) -> list[Expression]:
    source = column_of(study, column)
    names = {value: f"{source.name} = {study.format_value(column, value)}" for value in values}
    return [source.indicator(value, name) for value, name in names.items()]


def main_effects(
    study: Study, population: Study, columns: list[int], categories: Collection[int]
) -> list[Expression]:
    """A level that only one of them has counts as the commonest."""
    terms = [INTERCEPT]
    for column in columns:
        observed = study.values[column, ~np.isnan(study.values[column])]
        if is_categorical(study, column, categories):
            shared = observed[np.isin(observed, population.support[column])]
            levels, counts = np.unique(shared, return_counts=True)
            terms += levels_of(study, column, levels[np.argsort(-counts, kind="stable")[1:]])
        else:
            terms.append(standardised(column_of(study, column), observed))
    return terms


def standardised(term: Expression, sample: np.ndarray) -> Expression:
    mean = sample.mean()
    sd = sample.std() or 1.0
    return term.apply(lambda x: (x - mean) / sd)


def grown(
    main: list[Expression], study: Study, table: Rows, population: Rows, is_exact: bool
) -> Basis:
    """Add further terms, the worst balanced first, while the weights stay usable."""
    is_exact = is_exact and len(population.weights) <= _MOST_ROWS
    table = table.subsample()
    population = population.subsample()
    x = matrix(main, table.values)
    x_population = matrix(main, population.values)
    raking = raked_exactly(table.weights, x, population.weights @ x_population)
    if not raking.is_balanced:
        return Basis(main)

    candidates = _curves(main, study, population)
    n_tests = len(candidates) + len(main) ** 2 / 2
    threshold = -ndtri(_FALSE_ALARMS / 2 / n_tests)
    candidates += _interactions(main, x, raking.weights, x_population, population.weights)
    candidates = [term for term in candidates if _varies_in(term, table, population)]
    if not candidates:
        return Basis(main)

    terms = [*main, *candidates]
    x = matrix(terms, table.values)
    x_population = matrix(terms, population.values)
    targets = population.weights @ x_population
    population_moments = gram(x_population, population.weights)
    sd = np.sqrt(np.maximum(population_moments.diagonal() - targets**2, 1e-12))
    population_noise = gram(x_population, population.weights**2) * (not is_exact)

    chosen = list(range(len(main)))
    open_terms = list(range(len(main), len(terms)))
    most = min(len(main) + _MOST_FURTHER_TERMS, len(table.weights) // _ROWS_PER_TERM)
    fewest_effective = effective_sample_size(raking.weights) / 2
    weights = raking.weights
    for _ in range(2 * _MOST_FURTHER_TERMS):
        imbalance = np.abs(weights @ x - targets)
        z = imbalance / _standard_errors(x, weights, chosen, population_noise)
        z[imbalance < _SMALLEST_IMBALANCE * sd] = 0
        worst = max(open_terms, key=z.__getitem__, default=0)
        if z[worst] < threshold or len(chosen) >= most:
            break
        open_terms.remove(worst)
        trial = raked_exactly(table.weights, x[:, [*chosen, worst]], targets[[*chosen, worst]])
        if trial.is_balanced and effective_sample_size(trial.weights) >= fewest_effective:
            chosen.append(worst)
            weights = trial.weights

    remaining = np.abs(weights @ x - targets) / sd
    unfitted = [at for at in np.argsort(-remaining) if at not in chosen and remaining[at] > 1e-6]
    return Basis(
        main, [terms[at] for at in chosen[len(main) :]], [terms[at] for at in unfitted[:3]]
    )


def _standard_errors(
    x: sparse.csr_array, weights: np.ndarray, chosen: list[int], population_noise: np.ndarray
) -> np.ndarray:
    """Of each term's imbalance. Only its residual on the chosen terms is free to vary."""
    moments = gram(x, weights)
    residuals = np.eye(x.shape[1])
    residuals[chosen] -= inverse(moments[np.ix_(chosen, chosen)]) @ moments[chosen]
    noise = gram(x, weights**2) + population_noise
    return np.asarray(np.sqrt(np.maximum(np.sum(residuals * (noise @ residuals), 0), 1e-18)))


def _curves(main: list[Expression], study: Study, population: Rows) -> list[Expression]:
    """For each number: its square and its bands, or each value if they may be codes."""
    curves = []
    for term in main[1:]:
        (column,) = term.variables
        if term.name != study.names[column]:
            continue
        support = study.support[column]
        curves.append(term.apply(lambda z: np.minimum(z**2, 16), f"{term.name} squared"))
        if len(support) <= _MOST_CODES and not (support % 1).any():
            curves += levels_of(study, column, support)
        for cut in np.unique(np.quantile(population.values[column], [0.1, 0.3, 0.5, 0.7, 0.9])):
            curves.append(_above(column_of(study, column), cut))
    return curves


def _above(term: Expression, cut: float) -> Expression:
    return term.apply(lambda x: x > cut, f"{term.name} > {cut:.4g}")


def _interactions(
    main: list[Expression],
    x: sparse.csr_array,
    weights: np.ndarray,
    x_population: sparse.csr_array,
    population_weights: np.ndarray,
) -> list[Expression]:
    """Return the products of two main effects whose means are furthest from the population's."""
    ours = gram(x, weights)
    theirs = gram(x_population, population_weights)
    scales = np.sqrt(np.maximum(gram(x_population.power(2), population_weights), 1e-12))
    pairs = [
        (first, second)
        for first, second in combinations(range(1, len(main)), 2)
        if main[first].variables != main[second].variables
    ]
    pairs.sort(key=lambda pair: -abs(ours[pair] - theirs[pair]) / scales[pair])
    return [main[first].interact(main[second]) for first, second in pairs[:_MOST_INTERACTIONS]]


def _varies_in(term: Expression, table: Rows, population: Rows) -> bool:
    for rows in table, population:
        values = term(rows.values)
        if min(np.sum(values != 0), np.sum(values != 1)) < _FEWEST_ROWS:
            return False
    return True


def require_joint_reach(levels: list[Expression], table: Rows, population: Rows) -> None:
    """Refuse a pair of levels that is common in the population, and absent from the table."""
    if len(levels) < 2:
        return
    ours = gram(matrix(levels, table.values), table.weights)
    population = population.subsample()
    theirs = gram(matrix(levels, population.values), population.weights)
    expected = np.outer(ours.diagonal(), ours.diagonal()) * len(table.weights)
    # Levels that are each rare in the table may never meet by chance.
    shares = np.where((ours == 0) & (expected > _FEWEST_ROWS / 2), theirs, 0)
    if shares.max() > SMALL_SHARE:
        first, second = sorted(np.unravel_index(shares.argmax(), shares.shape))
        raise OutOfReach(
            f"{shares.max():.1%} of the population has {levels[first].name} and "
            f"{levels[second].name}, and no row of the table does, so no weights stand for them. "
            "Remove them from the population, to estimate for the rest."
        )
