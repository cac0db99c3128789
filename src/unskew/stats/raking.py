"""Tilt weights until their means match a population's, or approach a small sample's.

Entropy balancing (Hainmueller, Political Analysis 2012) finds the weights nearest to the given ones
whose means match: w·exp(λ·x). That is raking (Deville and Särndal, 1992), and also a log-linear
model of selection, fitted by calibration. A small reference's means are noisy, so there λ gets a
normal prior:

    minimise   log Σ w·exp(λ·x) − λ·mean(x_reference) + Σ (λ / σ)² / (2·n_reference)

That is the reference's negative log likelihood under the tilted weights, for each of its rows.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import logsumexp

from unskew.stats.sparse_design import gram, inverse

_MOST_STEPS = 50
_TOLERANCE = 1e-8
"""Of the features' means. They are dummy variables, or standardised."""


class Raking(NamedTuple):
    weights: np.ndarray
    """They sum to 1."""
    tilt: np.ndarray
    """λ."""
    is_free: np.ndarray
    """False for the weights that are at their cap."""
    is_balanced: bool
    """False if no such weights reach the targets."""


def raked_exactly(
    weights: np.ndarray, features: sparse.csr_array, targets: np.ndarray, cap: float = 1.0
) -> Raking:
    """Find the weights, each at most `cap`, under which the features' means are the targets.

    The first feature must be the constant 1. It is Newton's method on the convex dual, in which
    the exponential goes on as a straight line above the cap.
    """
    log_weights = np.log(weights / weights.sum())
    log_cap = np.log(cap)

    def dual(tilt: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logits = log_weights + features @ tilt
        tilted = np.exp(np.minimum(logits, log_cap))
        beyond = cap * np.maximum(logits - log_cap, 0).sum()
        return tilted.sum() + beyond - tilt @ targets, tilted, logits < log_cap

    tilt = np.zeros(len(targets))
    loss, tilted, is_free = dual(tilt)
    for _ in range(_MOST_STEPS):
        excess = tilted @ features - targets
        if np.abs(excess).max() < _TOLERANCE:
            return Raking(tilted / tilted.sum(), tilt, is_free, True)
        step = inverse(gram(features, tilted * is_free)) @ excess
        for length in 0.5 ** np.arange(20):
            trial = dual(tilt - length * step)
            if trial[0] <= loss + 1e-12:
                break
        else:
            break
        tilt = tilt - length * step
        loss, tilted, is_free = trial
    return Raking(tilted / tilted.sum(), tilt, is_free, False)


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
