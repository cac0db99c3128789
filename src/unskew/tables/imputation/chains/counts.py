"""Impute the outcome of a Poisson model from a log-linear regression.

Matching on a linear predictor would flatten the rates, and would ignore each row's exposure.
"""

import numpy as np
from numpy.random import Generator
from scipy.stats import gamma, poisson

from unskew.tables.imputation.chains import posteriors

_MAX_MEAN_RATIO = 100
"""To the largest observed count. It keeps a wild draw finite."""
_TIGHT_TOLERANCE = 0.05


def draw_counts(
    x: np.ndarray, counts: np.ndarray, x_missing: np.ndarray, random: Generator
) -> np.ndarray:
    """Draw negative binomial counts, of variance mu + alpha mu², for the rows of `x_missing`.

    The parameters are fitted under a Bayesian bootstrap (Rubin, 1981), so that they vary as much
    as overdispersed counts make them. An offset is among the predictors.
    """
    frailty_uniform, count_uniform = random.random((2, len(x_missing)))
    weights = random.exponential(size=len(counts))
    # With the overall mean in the offset, the prior does not pull on the intercept.
    offset = np.log(counts.mean())
    likelihood = posteriors.count_likelihood(x, weights * counts, offset + np.log(weights))
    start = np.zeros(x.shape[1])
    beta, _ = posteriors.draw_laplace(likelihood, start, random, tolerance=_TIGHT_TOLERANCE)

    is_whole = not np.any(counts % 1)
    fitted = np.exp(x @ beta + offset)
    excess = (counts - fitted) ** 2 - is_whole * fitted
    shape = 1 / max(weights @ excess / (weights @ fitted**2), 1e-6)

    means = np.exp(np.minimum(x_missing @ beta + offset, np.log(_MAX_MEAN_RATIO * counts.max())))
    rates = means * gamma.ppf(frailty_uniform, shape) / shape
    if not is_whole:
        return rates
    return poisson.ppf(count_uniform, rates).clip(0)
