"""Platt scaling (Platt, 1999): a logistic regression of the label on one score."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

_SLOPE_PRIOR_SD = 0.5
"""The prior standard deviation, around 1, of the slope on a probability model's logits."""


def platt(
    scores: np.ndarray,
    targets: np.ndarray,
    are_logits: bool = False,
    row_weights: np.ndarray | float = 1.0,
) -> tuple[float, float]:
    """Fit P(positive) = σ(slope · score + intercept), and return the slope and the intercept.

    On a few rows, normal priors keep logits near what they are, and other scores near flat. The
    slope stays positive, so no ranking changes.
    """
    mean = scores.mean()
    deviation = scores.std()
    if not deviation > 1e-6:  # the scores differ by rounding alone
        deviation = 1.0
    design = np.column_stack([(scores - mean) / deviation, np.ones(len(scores))])

    if are_logits:
        prior_mean = np.array([deviation, mean])  # the weights that undo the standardising
        prior_precision = np.array([(_SLOPE_PRIOR_SD * deviation) ** -2, 0.5])
    else:
        prior_mean = np.zeros(2)
        prior_precision = np.array([1, 0.1])

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights
        offset = weights - prior_mean
        loss = (row_weights * np.logaddexp(0, logits)).sum() - (row_weights * targets) @ logits
        gradient = (row_weights * (expit(logits) - targets)) @ design
        return loss + prior_precision @ offset**2 / 2, gradient + prior_precision * offset

    bounds = (0.01 * min(1, deviation), None), (None, None)
    slope, intercept = minimize(loss_and_gradient, [1, 0], jac=True, bounds=bounds).x
    return float(slope / deviation), float(intercept - slope * mean / deviation)


def intercept_for(mean: float, logits: np.ndarray) -> float:
    """Return the shift of the logits that gives their probabilities this mean."""
    target = logits_of(np.array(mean))
    low = target - (logits.max() + 1)
    high = target - (logits.min() - 1)
    return float(brentq(lambda shift: expit(logits + shift).mean() - mean, low, high))


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    """Return float64 logits, which are finite even for probabilities of 0 and 1."""
    return logit(probabilities.astype(np.float64).clip(1e-15, 1 - 1e-15))
