"""Draw regression parameters from their posteriors, which makes imputation proper (Rubin, 1987).

LAPACK is called directly, since scipy's checks would outweigh these small solves.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs
from scipy.special import expit, softmax

LogLikelihood: TypeAlias = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""Maps coefficients to the log likelihood, its gradient and the information matrix."""

_RIDGE = 0.1
"""A tenth of a row's worth of prior, which keeps collinear predictors solvable."""
_RELATIVE_RIDGE = 1e-5
"""Added in proportion to the diagonal, to outweigh the rounding of single precision."""
_PRIOR_PRECISION = 1 / 2.5**2
"""Of a log odds or log rate (Gelman et al., 2008). It keeps perfect prediction finite."""
_MAX_NEWTON_STEPS = 40


class LinearDraw(NamedTuple):
    """A draw from the posterior of a normal linear model."""

    beta_hat: np.ndarray
    """The ridge estimate of the coefficients."""
    beta: np.ndarray
    """The drawn coefficients."""
    sigma: float
    """The drawn residual standard deviation."""


def draw_linear(gram: np.ndarray, random: Generator) -> LinearDraw:
    """Draw the parameters of a linear model (van Buuren, 2018, algorithm 3.1).

    `gram` holds the rows' cross products, with the intercept first and the response last.
    """
    n_rows = gram[0, 0]
    xtx = gram[:-1, :-1].copy()
    xty = gram[:-1, -1]
    ridge = _RIDGE + _RELATIVE_RIDGE * n_rows
    xtx.flat[len(xtx) + 1 :: len(xtx) + 1] += ridge  # the diagonal, but for the intercept
    cholesky = dpotrf(xtx)[0]
    beta_hat = dpotrs(cholesky, xty)[0]

    penalty = ridge * beta_hat[1:] @ beta_hat[1:]
    residual_squares = max(gram[-1, -1] - beta_hat @ xty - penalty, 1e-12)
    df = max(n_rows - len(beta_hat), 1)
    sigma = np.sqrt(residual_squares / random.chisquare(df))
    beta = beta_hat + sigma * dtrtrs(cholesky, random.normal(size=len(beta_hat)))[0]
    return LinearDraw(beta_hat=beta_hat, beta=beta, sigma=sigma)


def draw_laplace(
    log_likelihood: LogLikelihood,
    start: np.ndarray,
    random: Generator,
    *,
    precision: float = _PRIOR_PRECISION,
    tolerance: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mode, and a draw from the Laplace approximation around it.

    Newton's method finds the mode from `start`.
    `precision` is the prior's. The last step's squared length, in standard errors, is under
    `tolerance`.
    """
    if tolerance is None:
        # From a warm start, a step this short lands on the mode to the precision of a draw.
        tolerance = 4 + len(start) / 2
    beta = start
    best_log_posterior = -np.inf
    step = np.zeros(len(start))
    cholesky = np.eye(len(start))
    for _ in range(_MAX_NEWTON_STEPS):
        log_posterior, gradient, information = log_likelihood(beta)
        log_posterior -= precision * (beta @ beta) / 2
        if not log_posterior >= best_log_posterior:  # worse, or NaN: take back half of the step
            step = step / 2
            beta = beta - step
            continue

        best_log_posterior = log_posterior
        gradient = gradient - precision * beta
        ridge = precision + _RELATIVE_RIDGE * information.diagonal()
        cholesky = dpotrf(information + np.diag(ridge))[0]
        step = dpotrs(cholesky, gradient)[0]
        beta = beta + step
        if step @ gradient < tolerance:
            break
    return beta, beta + dtrtrs(cholesky, random.normal(size=len(beta)))[0]


def logistic_likelihood(
    x: np.ndarray, y: np.ndarray, offset: np.ndarray | float = 0
) -> LogLikelihood:
    """Return the log likelihood of a logistic regression. It computes in the precision of `x`."""

    def log_likelihood(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        with np.errstate(invalid="ignore"):  # `draw_laplace` takes back a step that gives NaN
            probability = expit(x @ beta.astype(x.dtype) + offset)
        residuals = y.astype(x.dtype) - probability
        # 1 - |residual| is the probability of the observed outcome.
        value = np.log(1 - np.abs(residuals) + 1e-30).sum(dtype=float)
        return value, residuals @ x, _weighted_gram(x, probability * (1 - probability))

    return log_likelihood


def count_likelihood(
    x: np.ndarray, y: np.ndarray, offset: np.ndarray | float, alpha: float = 0
) -> LogLikelihood:
    """Return the log likelihood of a log-linear model of counts with variance mu + alpha mu²."""

    def log_likelihood(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = np.minimum(x @ beta + offset, 60)  # a wild Newton step must not overflow
        mean = np.exp(eta)
        inflation = 1 + alpha * mean
        value = count_log_density(y, eta, alpha).sum()
        return value, ((y - mean) / inflation) @ x, _weighted_gram(x, mean / inflation)

    return log_likelihood


def count_log_density(y: np.ndarray, eta: np.ndarray, alpha: float) -> np.ndarray:
    """Return the part of a negative binomial's log density that has eta. Alpha 0 is Poisson."""
    if alpha == 0:
        return y * eta - np.exp(eta)
    return y * eta - (y + 1 / alpha) * np.log1p(alpha * np.exp(eta))


def multinomial_likelihood(x: np.ndarray, codes: np.ndarray, n_levels: int) -> LogLikelihood:
    """Return the log likelihood of a multinomial logit.

    Its coefficients are (levels - 1) × predictors, flattened. The first level is the reference.
    """
    if n_levels == 2:
        return logistic_likelihood(x, codes)
    n_predictors = x.shape[1]
    one_hot = codes[:, None] == np.arange(n_levels)

    def log_likelihood(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        probabilities = softmax(logits(x, beta), 1)
        gradient = ((one_hot - probabilities)[:, 1:].T @ x).ravel()

        # Block (j, k) of the information is X' diag(p_j [j = k] - p_j p_k) X.
        weighted = (probabilities[:, 1:, None] * x[:, None]).reshape(len(x), -1)
        information = -(weighted.T @ weighted)
        diagonal_blocks = weighted.T @ x
        for start in range(0, len(beta), n_predictors):
            block = slice(start, start + n_predictors)
            information[block, block] += diagonal_blocks[block]
        return np.log(probabilities[one_hot] + 1e-300).sum(), gradient, information

    return log_likelihood


def draw_ordinal(x: np.ndarray, codes: np.ndarray, n_levels: int, random: Generator) -> np.ndarray:
    """Draw the coefficients of an adjacent-category logit (Agresti, 2010), as a multinomial's.

    Each level has its own intercept, and its slopes are those of the one below plus one set.
    """
    first = np.eye(x.shape[1])[:, :1]
    others = np.eye(x.shape[1])[:, 1:]
    steps = np.arange(1, n_levels)[:, None]
    expand = np.c_[np.kron(np.tri(n_levels - 1), first), np.kron(steps, others)]
    multinomial = multinomial_likelihood(x, codes, n_levels)

    def log_likelihood(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, information = multinomial(expand @ beta)
        return value, gradient @ expand, expand.T @ information @ expand

    return expand @ draw_laplace(log_likelihood, np.zeros(expand.shape[1]), random, tolerance=1)[1]


def draw_discriminant(
    x: np.ndarray, codes: np.ndarray, n_levels: int, random: Generator
) -> np.ndarray:
    """Draw a multinomial logit's coefficients by linear discriminant analysis.

    The rows are weighted by a Bayesian bootstrap. The cost hardly grows with the number of
    levels, where that of `multinomial_likelihood` grows as their square.
    """
    weights = random.exponential(size=len(x))
    predictors = x[:, 1:].astype(float)
    level_weights = np.bincount(codes, weights, n_levels) + 1e-9
    means = np.zeros((n_levels, predictors.shape[1]))
    np.add.at(means, codes, weights[:, None] * predictors)
    means /= level_weights[:, None] + 1  # one average row shrinks a rare level

    covariance = _weighted_gram(predictors - means[codes], weights) / len(x)
    slopes = np.linalg.solve(covariance + 0.01 * np.eye(len(covariance)), means.T).T
    intercepts = np.log(level_weights) - np.sum(slopes * means, 1) / 2
    beta = np.c_[intercepts, slopes]
    return (beta[1:] - beta[0]).ravel()


def logits(x: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """Return the logits as rows × levels, with zeros for the reference level."""
    return np.concatenate([np.zeros((len(x), 1)), x @ beta.reshape(-1, x.shape[1]).T], 1)


def sample_categorical(log_weights: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """Sample a column of `log_weights` for each row, by inverting the distribution at `uniform`.

    With the same `uniform`, weights that change a little seldom change the sample.
    """
    cumulative = np.cumsum(np.exp(log_weights - log_weights.max(1, keepdims=True)), 1)
    return np.sum(cumulative < uniform[:, None] * cumulative[:, -1:], 1)


def _weighted_gram(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return X' diag(weights) X, in double precision."""
    scaled = x * np.sqrt(weights, dtype=x.dtype)[:, None]
    return (scaled.T @ scaled).astype(float)
