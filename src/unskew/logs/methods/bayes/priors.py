"""The priors. Each is drawn afresh in every sweep, so no regulariser is a setting."""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import gammaln

_SHAPES = np.geomspace(2, 1000, 4096)
_OF_SHAPES = _SHAPES * np.log(_SHAPES) - gammaln(_SHAPES)


class Regression:
    """Some columns of one side's vectors, as a linear map of what is known of each id.

        vector ~ N(covariates · map, Λ⁻¹),    a row of the map ~ N(0, (λ Λ)⁻¹)

    There is one λ for each group of covariates (after Simm et al., 2017). Λ is Wishart if the
    columns are `correlated`, and otherwise a Gamma multiple of the identity.
    """

    changing = "map", "precision", "_floor", "_shrinkage"

    def __init__(
        self, gram: np.ndarray, groups: np.ndarray, size: int, variance: float, correlated: bool
    ) -> None:
        """`gram` and `groups` are those of the covariates."""
        self._gram, self._groups = gram, groups
        self._variance, self._correlated = variance, correlated
        self._shrinkage, self.map = np.ones(groups.max(initial=-1) + 1), np.zeros((len(gram), size))
        self.precision, self._floor = np.eye(size) / variance, size * variance

    def draw(
        self, count: int, moments: np.ndarray, squares: np.ndarray, rng: np.random.Generator
    ) -> None:
        """From the sums, over `count` ids, of covariates × deviation and deviation × deviation.

        A deviation is from the present map, so that little cancels in them.
        """
        gram, groups, size = self._gram, self._groups, len(squares)
        root = cholesky(gram + np.diag(self._shrinkage[groups]), check_finite=False)
        mean = cho_solve((root, False), moments + gram @ self.map, check_finite=False)
        # With the map integrated out, Λ moves further in a sweep.
        moved = mean - self.map
        explained = moved.T @ (moments - gram @ moved / 2)
        scatter = squares - explained - explained.T + mean.T * self._shrinkage[groups] @ mean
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
        sizes = np.bincount(groups, np.square(self.map @ spread).sum(1))
        self._shrinkage = rng.gamma((1 + size * np.bincount(groups)) / 2, 2 / (1 + sizes))


def _wishart(freedom: float, scatter: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """By Bartlett's decomposition, with the inverse of `scatter` as its scale."""
    triangle = np.tril(rng.standard_normal(scatter.shape), -1)
    triangle += np.diag(np.sqrt(rng.chisquare(freedom - np.arange(len(scatter)))))
    root = np.linalg.solve(np.linalg.cholesky(scatter).T, triangle)
    return root @ root.T


class Steadiness:
    """A multiple of the noise's precision for each id, from a Gamma with an inferred shape.

    An id's is `gamma / (shape + misfit / 2)`, which its shard works out.
    """

    changing = "values", "shape"

    def __init__(self, rows: np.ndarray) -> None:
        self._halves, self.values, self.shape = rows / 2, np.ones(len(rows), np.float32), 10.0

    @property
    def usual_variance(self) -> float:
        """The multiple of the noise's variance in an average row."""
        return float(self._halves @ (1 / self.values) / self._halves.sum())

    def gammas(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_gamma(self.shape + self._halves).astype(np.float32)

    def draw(self, values: np.ndarray, rng: np.random.Generator) -> None:
        """The shape, given new values. Its prior is even on a logarithmic scale."""
        self.values = values
        evidence = _OF_SHAPES + _SHAPES * np.mean(np.log(values) - values, dtype=np.float64)
        shares = np.exp(len(values) * (evidence - evidence.max())).cumsum()
        self.shape = float(np.interp(rng.random() * shares[-1], shares, _SHAPES))
