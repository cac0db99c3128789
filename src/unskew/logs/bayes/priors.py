"""The priors. Each is drawn afresh in every sweep, so no regulariser is a setting."""

from typing import Any

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import gammaln

from unskew.logs.bayes.covariates import Covariates
from unskew.logs.bayes.normal import compiled


class Regression:
    """Some columns of one side's vectors, as a linear map of what is known of each id.

        vector ~ N(covariates · map, Λ⁻¹),    a row of the map ~ N(0, (λ Λ)⁻¹)

    There is one λ for each group of covariates (after Simm et al., 2017). Λ is Wishart if the
    columns are `correlated`, and otherwise a Gamma multiple of the identity.
    """

    def __init__(
        self, covariates: Covariates, size: int, variance: float, correlated: bool = False
    ) -> None:
        self._facts, self._variance, self._correlated = covariates, variance, correlated
        self._shrinkage = np.ones(covariates.groups.max(initial=-1) + 1)
        self.map = np.zeros((len(covariates.groups), size))
        self.precision, self._floor = np.eye(size) / variance, size * variance

    def draw(self, vectors: np.ndarray, rng: np.random.Generator) -> None:
        covariates, (count, size) = self._facts, vectors.shape
        root = cholesky(
            covariates.gram + np.diag(self._shrinkage[covariates.groups]), check_finite=False
        )
        moments = (covariates.known.T @ vectors).astype(np.float64)
        mean = cho_solve((root, False), moments, check_finite=False)
        # With the map integrated out, Λ moves further in a sweep.
        left = vectors - covariates.known @ mean.astype(np.float32)
        scatter = left.T @ left + mean.T * self._shrinkage[covariates.groups] @ mean
        if self._correlated:
            self.precision = _wishart(count + size + 1, scatter + self._floor * np.eye(size), rng)
            # An inferred floor lets the variance of idle directions fall towards zero.
            rate = 1 / (size * self._variance) + self.precision.trace() / 2
            self._floor = rng.gamma(1 + size * (size + 1) / 2, 1 / rate)
        else:
            rate = (self._variance + scatter.trace()) / 2
            self.precision = np.eye(size) * rng.gamma((1 + count * size) / 2, 1 / rate)

        noise = solve_triangular(root, rng.standard_normal(mean.shape), check_finite=False)
        spread = np.linalg.cholesky(self.precision)
        self.map = mean + np.linalg.solve(spread.T, noise.T).T
        sizes = np.bincount(covariates.groups, np.square(self.map @ spread).sum(1))
        self._shrinkage = rng.gamma(
            (1 + size * np.bincount(covariates.groups)) / 2, 2 / (1 + sizes)
        )


def _wishart(freedom: float, scatter: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By Bartlett's decomposition, with the inverse of `scatter` as its scale."""
    triangle = np.tril(rng.standard_normal(scatter.shape), -1)
    triangle += np.diag(np.sqrt(rng.chisquare(freedom - np.arange(len(scatter)))))
    root = np.linalg.solve(np.linalg.cholesky(scatter).T, triangle)
    return root @ root.T


class Steadiness:
    """A multiple of the noise's precision for each id, from a Gamma with an inferred shape."""

    def __init__(self, ids: np.ndarray, count: int) -> None:
        self._ids, self._halves = ids, np.bincount(ids, minlength=count) / 2
        self.values, self.shape = np.ones(count, np.float32), 10.0

    @property
    def usual_variance(self) -> float:
        """The multiple of the noise's variance in an average row."""
        return float(np.average(1 / self.values, weights=self._halves))

    def draw(self, residuals: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        """`weights` follows the draw."""
        misfits = _misfits(self._ids, weights, residuals, len(self.values)) / self.values

        def evidence(shape: float) -> float:
            after = shape + self._halves
            terms = gammaln(after) - after * np.log(shape + misfits / 2)
            return terms.sum() + len(after) * (shape * np.log(shape) - gammaln(shape))

        # Steps of many sizes, since the posterior's width depends on the number of ids.
        proposed = self.shape * np.exp(rng.normal(0, 10 ** rng.uniform(-1.5, 0)))
        if 2 < proposed < 1000 and evidence(proposed) - evidence(self.shape) > -rng.exponential():
            self.shape = proposed
        drawn = rng.standard_gamma(self.shape + self._halves) / (self.shape + misfits / 2)
        old, self.values = self.values, drawn.astype(np.float32)
        weights *= (self.values / old).take(self._ids)


@compiled
def _misfits(ids: Any, weights: Any, residuals: Any, count: int) -> Any:
    sums = np.zeros(count)
    for row in range(len(ids)):
        sums[ids[row]] += weights[row] * residuals[row] ** 2
    return sums
