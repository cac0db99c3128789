"""The hierarchical priors. Every sweep draws their parameters, so no regulariser is a setting."""

import numpy as np
from scipy.linalg import lapack
from scipy.special import gammaln

_SHAPE_GRID = np.geomspace(2, 1000, 4096)
_LOG_NORMALISERS = _SHAPE_GRID * np.log(_SHAPE_GRID) - gammaln(_SHAPE_GRID)
"""Of the density of Gamma(shape, rate = shape), for each shape of the grid."""


class RegressionPrior:
    """The prior of some columns of one side's vectors, as a regression on the ids' covariates.

        vector ~ N(covariates · coefficients, Λ⁻¹),    a row of coefficients ~ N(0, (λ Λ)⁻¹)

    There is one shrinkage λ for each group of covariates (after Simm et al., 2017). The precision Λ
    is Wishart if the columns are `correlated`, and otherwise a Gamma multiple of the identity.
    """

    changing = "coefficients", "precision", "_prior_scatter", "_shrinkage"

    def __init__(
        self, gram: np.ndarray, groups: np.ndarray, width: int, variance: float, correlated: bool
    ) -> None:
        """`gram` and `groups` describe the covariates, and `width` counts the columns."""
        self._gram = gram
        self._groups = groups
        self._initial_variance = variance
        self._correlated = correlated

        self.coefficients = np.zeros((len(gram), width))
        self.precision = np.eye(width) / variance
        self._prior_scatter = width * variance
        self._shrinkage = np.ones(groups.max(initial=-1) + 1)

    def draw(
        self, n_ids: int, cross_products: np.ndarray, squares: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Draw Λ, the coefficients and λ, given XᵀD and DᵀD for covariates X and deviations D.

        D is taken from the present prior means, so that little cancels in these sums.
        """
        gram = self._gram
        penalties = self._shrinkage[self._groups]
        factor = _cholesky(gram + np.diag(penalties))
        right_side = cross_products + gram @ self.coefficients
        mean = _divide(factor, _divide(factor, right_side), transposed=True)

        # With the coefficients integrated out, Λ moves further in a sweep.
        change = mean - self.coefficients
        explained = change.T @ (cross_products - gram @ change / 2)
        scatter = squares - explained - explained.T + mean.T * penalties @ mean
        self._draw_precision(n_ids, scatter, rng)

        noise = _divide(factor, rng.standard_normal(mean.shape), transposed=True)
        precision_factor = _cholesky(self.precision)
        self.coefficients = mean + _divide(precision_factor, noise.T, transposed=True).T

        squared_norms = np.square(self.coefficients @ precision_factor).sum(1)
        group_norms = np.bincount(self._groups, squared_norms)
        group_sizes = len(squares) * np.bincount(self._groups)
        self._shrinkage = rng.gamma((1 + group_sizes) / 2, 2 / (1 + group_norms))

    def _draw_precision(self, n_ids: int, scatter: np.ndarray, rng: np.random.Generator) -> None:
        width = len(scatter)
        if self._correlated:
            total_scatter = scatter + self._prior_scatter * np.eye(width)
            self.precision = _draw_wishart(n_ids + width + 1, total_scatter, rng)
            # Sampling the prior's scatter lets the variance of unused factors fall towards zero.
            rate = 1 / (width * self._initial_variance) + self.precision.trace() / 2
            self._prior_scatter = rng.gamma(1 + width * (width + 1) / 2, 1 / rate)
        else:
            rate = (self._initial_variance + scatter.trace()) / 2
            self.precision = np.eye(width) * rng.gamma((1 + n_ids * width) / 2, 1 / rate)


def _draw_wishart(degrees: float, scatter: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw from Wishart(degrees, scatter⁻¹) by Bartlett's decomposition."""
    triangle = np.tril(rng.standard_normal(scatter.shape), -1)
    triangle += np.diag(np.sqrt(rng.chisquare(degrees - np.arange(len(scatter)))))
    factor = _divide(_cholesky(scatter), triangle, transposed=True)
    return factor @ factor.T


# On a small log, SciPy's and NumPy's checks around these two routines would take most of a sweep.
def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor."""
    factor, failure = lapack.dpotrf(matrix, lower=True)
    if failure:
        raise np.linalg.LinAlgError("A prior's matrix is not positive definite.")
    return factor


def _divide(lower: np.ndarray, right_side: np.ndarray, transposed: bool = False) -> np.ndarray:
    """Solve a lower triangular system, or its transpose."""
    if not right_side.size:
        return right_side
    return lapack.dtrtrs(lower, right_side, lower=True, trans=transposed)[0]


class NoisePrecision:
    """Each id's multiple of the noise's precision, with the prior Gamma(shape, rate = shape).

    Its conditional is Gamma(shape + rows / 2, rate = shape + squared error / 2). Only a shard knows
    its ids' errors, so it divides the `standard_gammas` by those rates.
    """

    changing = "values", "shape"

    def __init__(self, row_counts: np.ndarray) -> None:
        self._half_counts = row_counts / 2
        self.values = np.ones(len(row_counts), np.float32)
        self.shape = 10.0

    @property
    def mean_variance(self) -> float:
        """The multiple of the noise's variance, averaged over rows."""
        return float(self._half_counts @ (1 / self.values) / self._half_counts.sum())

    def standard_gammas(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_gamma(self.shape + self._half_counts).astype(np.float32)

    def update(self, values: np.ndarray, rng: np.random.Generator) -> None:
        """Take new values, and draw the shape on a grid, under a log-uniform prior."""
        self.values = values
        statistic = np.mean(np.log(values) - values, dtype=np.float64)
        mean_log_likelihoods = _LOG_NORMALISERS + _SHAPE_GRID * statistic
        cdf = np.exp(len(values) * (mean_log_likelihoods - mean_log_likelihoods.max())).cumsum()
        self.shape = float(np.interp(rng.random() * cdf[-1], cdf, _SHAPE_GRID))
