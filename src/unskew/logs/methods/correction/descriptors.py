"""What a log says about users, items and pairs, as covariates for a model of the random sample.

Exposure is described by counts, and by the singular components of the degree-normalised matrix of
logged pairs. A log with labels adds its own, biased, estimate of each label. No id's spelling or
position is a covariate.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import rankdata
from sklearn.utils.extmath import randomized_svd

from unskew.io.threshold import is_binary
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.bayes.covariates import feature_components
from unskew.logs.methods.problem import LogProblem
from unskew.stats.glmm import Term, fit_terms
from unskew.stats.multilevel import Block, MultilevelTerm

# First guesses at how far a block of covariates moves the log odds. The fit revises each.
_LARGE = 1.0
_MEDIUM = 0.12
_SMALL = 0.06

_BAND_ENDS = 4, 16
"""Components up to each of these, and the rest, are shrunk apart. Later ones say less."""
_CROSSED_COMPONENTS = 8
MOST_SLOPES = 32
"""How many components of the other side's features an id has slopes on."""
OWN_DEVIATION = 0.5
"""The first guess at the spread of the effects that no covariate explains."""


class Affinity(NamedTuple):
    """Covariates of a pair. There is one, users[u] · items[i], unless they are `crossed`."""

    users: np.ndarray
    items: np.ndarray
    deviation: float
    crossed: bool = False
    """Whether each product of a column of `users` and a column of `items` is a covariate."""

    def block(self, users: np.ndarray, items: np.ndarray) -> Block:
        if self.crossed:
            products = self.users[users, :, None] * self.items[items, None, :]
            return Block(products.reshape(len(users), -1), self.deviation)
        products = np.einsum("ij,ij->i", self.users[users], self.items[items])
        return Block(products[:, None], self.deviation)

    def user_factors(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the vectors whose inner products with `items` are the weighted covariates."""
        if self.crossed:
            return self.users @ coefficients.reshape(self.users.shape[1], self.items.shape[1])
        return self.users * coefficients


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Covariates in the positions of a problem's vocabularies."""

    users: list[Block]
    items: list[Block]
    pairs: list[Affinity]

    @staticmethod
    def of(problem: LogProblem, n_components: int) -> "Descriptors":
        context = problem.context
        rng = np.random.default_rng(problem.seed)
        n_users, n_items = problem.shape
        users = problem.users.encode(problem.log.users)
        items = problem.items.encode(problem.log.items)
        counts = sparse.coo_array((np.ones(len(users)), (users, items)), problem.shape).tocsr()
        logged = counts.sign()
        user_features = feature_components(context.user_features, problem.users, n_users, rng)
        item_features = feature_components(context.item_features, problem.items, n_items, rng)

        # The first component follows the counts, which are covariates already.
        user_vectors, item_vectors = _components(logged, logged, n_components + 1, problem.seed)
        user_vectors = user_vectors[:, 1:]
        item_vectors = item_vectors[:, 1:]
        pairs = [
            Affinity(_unit(user_vectors[:, :end]), _unit(item_vectors[:, :end]), _MEDIUM)
            for end in _band_edges(user_vectors.shape[1])[1:]
        ]
        user_vectors = _unit(user_vectors)
        item_vectors = _unit(item_vectors)
        leading = slice(_CROSSED_COMPONENTS)
        pairs += [
            Affinity(user_vectors[:, leading], item_vectors[:, leading], _SMALL, crossed=True),
            Affinity(_set_means(logged, item_features), item_features, _SMALL),
            Affinity(user_features, _set_means(logged.T, user_features), _SMALL),
        ]
        described = Descriptors(
            users=_id_blocks(counts, user_vectors, user_features),
            items=_id_blocks(counts.T, item_vectors, item_features),
            pairs=pairs,
        )
        if context.kind is not Feedback.POSITIVES:
            described = _with_labels(described, problem, logged, user_features, item_features)
        return replace(described, pairs=[pair for pair in described.pairs if pair.users.size])


def _id_blocks(counts: sparse.sparray, vectors: np.ndarray, features: np.ndarray) -> list[Block]:
    """Describe the ids of the matrix's rows: by their counts, their partners' counts and so on."""
    log_counts = np.log1p(counts.sum(1))
    partners = _set_means(counts, np.log1p(counts.sum(0))[:, None])
    is_logged = log_counts > 0
    partners[~is_logged] = partners[is_logged].mean()
    return [
        Block(log_counts[:, None], _MEDIUM),
        Block(partners, _MEDIUM),
        Block(features, _MEDIUM),
        *(Block(vectors[:, a:b], _SMALL) for a, b in pairwise(_band_edges(vectors.shape[1]))),
    ]


def _with_labels(
    described: Descriptors,
    problem: LogProblem,
    logged: sparse.csr_array,
    user_features: np.ndarray,
    item_features: np.ndarray,
) -> Descriptors:
    """Add a model of the log's labels: offsets, slopes on features, and factors of the rest."""
    n_users, n_items = problem.shape
    users = problem.users.encode(problem.log.users)
    items = problem.items.encode(problem.log.items)
    user_features = user_features[:, :MOST_SLOPES]
    item_features = item_features[:, :MOST_SLOPES]
    user_term = MultilevelTerm(users, described.users, OWN_DEVIATION)
    item_term = MultilevelTerm(items, described.items, OWN_DEVIATION)
    user_slopes = [Term(users, n_users, trait[items]) for trait in item_features.T]
    item_slopes = [Term(items, n_items, trait[users]) for trait in user_features.T]
    grades = _grades(problem.log)
    terms = item_term, user_term, *user_slopes, *item_slopes
    _, fitted = fit_terms(terms, grades, np.zeros(len(grades)), binary=False)

    user_offsets = user_term.effects[:, None]
    item_offsets = item_term.effects[:, None]
    slopes = Affinity(
        np.column_stack([*(term.effects for term in user_slopes), user_features]),
        np.column_stack([item_features, *(term.effects for term in item_slopes)]),
        _SMALL,
    )
    # With few random rows, one weight on the whole estimate is all that can be learnt.
    estimate = Affinity(
        np.hstack([slopes.users, user_offsets, np.ones_like(user_offsets)]),
        np.hstack([slopes.items, np.ones_like(item_offsets), item_offsets]),
        _LARGE,
    )

    residuals = sparse.coo_array((grades - fitted, (users, items)), problem.shape).tocsr()
    left, right = _components(residuals, logged, _BAND_ENDS[-1], problem.seed)
    tastes = [
        Affinity(left[:, a:b], right[:, a:b], _MEDIUM)
        for a, b in pairwise(_band_edges(left.shape[1]))
    ]
    return Descriptors(
        users=[*described.users, Block(user_offsets, _SMALL)],
        items=[*described.items, Block(item_offsets, _SMALL)],
        pairs=[*described.pairs, estimate, slopes, *tastes],
    )


def _grades(log: Interactions) -> np.ndarray:
    """Standardise the labels. Graded ones count by their ranks, so that no outlier rules."""
    assert log.positive
    grades = log.targets
    if not is_binary(log.labels) and log.positive.comparison != "==":
        grades = rankdata(log.labels)  # the sign is left to the random sample
    return (grades - grades.mean()) / (grades.std() or 1)


def _components(
    matrix: sparse.csr_array, logged: sparse.csr_array, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the users' and the items' singular vectors, times their singular values."""
    # Halfway to symmetric normalisation, so that the busiest ids do not take all the components.
    user_weights = sparse.diags_array(logged.sum(1).clip(1) ** -0.25)
    item_weights = sparse.diags_array(logged.sum(0).clip(1) ** -0.25)
    weighted = (user_weights @ matrix @ item_weights).astype(np.float32)
    left, values, right = randomized_svd(
        weighted, min(count, *matrix.shape), n_iter=5, random_state=seed
    )
    is_real = values > 1e-4 * values[0]  # the others are rounding error
    return (left * values)[:, is_real], (right.T * values)[:, is_real]


def _band_edges(n_components: int) -> list[int]:
    return sorted({0, n_components, *(min(end, n_components) for end in _BAND_ENDS)})


def _unit(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1, unless it is zero but for rounding."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / lengths.clip(1e-4 * lengths.max() + 1e-12)


def _set_means(counts: sparse.sparray, values: np.ndarray) -> np.ndarray:
    """Average the values of each row's partners."""
    return (counts @ values) / counts.sum(1).clip(1)[:, None]
