"""Platt scaling: a logistic regression of the label on one score."""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

_SLOPE_SPREAD = 0.5
"""How far a probability model's slope is expected to stray from 1."""


def platt(scores: np.ndarray, targets: np.ndarray, are_logits: bool = False) -> tuple[float, float]:
    """The slope and intercept of a positive's logit.

    On a few rows, priors keep logits near what they are, and other scores near flat. The slope
    stays positive, so no ranking changes.
    """
    centre, spread = scores.mean(), scores.std()
    spread = spread if spread > 1e-6 else 1.0  # scores that differ by rounding alone
    design = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])
    usual, precisions = np.zeros(2), np.array([1, 0.1])
    if are_logits:
        usual, precisions = (
            np.array([spread, centre]),
            np.array([(_SLOPE_SPREAD * spread) ** -2, 0.5]),
        )

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, away = design @ weights, weights - usual
        loss = np.logaddexp(0, logits).sum() - targets @ logits + precisions @ away**2 / 2
        return loss, (expit(logits) - targets) @ design + precisions * away

    bounds = (0.01 * min(1, spread), None), (None, None)
    slope, intercept = minimize(loss_and_gradient, [1, 0], jac=True, bounds=bounds).x
    return float(slope / spread), float(intercept - slope * centre / spread)


def intercept_for(mean: float, logits: np.ndarray) -> float:
    """What to add to the logits, so that their probabilities have this mean."""
    low, high = (logits_of(np.array(mean)) - end for end in (logits.max() + 1, logits.min() - 1))
    return float(brentq(lambda shift: expit(logits + shift).mean() - mean, low, high))


def logits_of(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.astype(np.float64).clip(1e-15, 1 - 1e-15))
