"""Tilt weights until their means approach those of a reference sample.

Entropy balancing (Hainmueller, Political Analysis 2012) finds the weights nearest to the given ones
whose means match: w·exp(λ·x). A small reference's means are noisy, so λ gets a normal prior:

    minimise   log Σ w·exp(λ·x) − λ·mean(x_reference) + Σ (λ / σ)² / (2·n_reference)

That is the reference's negative log likelihood under the tilted weights, for each of its rows.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp


def raked(
    weights: np.ndarray, features: np.ndarray, reference: np.ndarray, prior_sd: np.ndarray
) -> np.ndarray:
    """Return tilted weights with a mean of 1. Both tables are of shape (rows, features)."""
    log_weights = np.log(weights)
    centred = features - reference.mean(0)
    precision = 1 / (len(reference) * prior_sd**2)

    def tilted(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        logits = log_weights + centred @ tilt
        log_total = logsumexp(logits)
        return log_total, np.exp(logits - log_total)

    def loss_and_gradient(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        log_total, shares = tilted(tilt)
        return log_total + precision @ tilt**2 / 2, shares @ centred + precision * tilt

    tilt = minimize(loss_and_gradient, np.zeros(len(prior_sd)), jac=True).x
    return len(weights) * tilted(tilt)[1]
