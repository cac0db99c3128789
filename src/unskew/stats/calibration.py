"""Platt scaling: a logistic regression of the label on one score."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def platt(scores: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """The slope and intercept of a positive's logit.

    Priors keep both finite on a few rows, and the slope stays positive so no ranking changes.
    """
    centre, spread = scores.mean(), scores.std() or 1.0
    design = np.column_stack([(scores - centre) / spread, np.ones(len(scores))])
    precisions = np.array([1, 0.1])

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = design @ weights
        loss = np.logaddexp(0, logits).sum() - targets @ logits + precisions @ weights**2 / 2
        return loss, (expit(logits) - targets) @ design + precisions * weights

    bounds = (0.01, None), (None, None)
    slope, intercept = minimize(loss_and_gradient, [1, 0], jac=True, bounds=bounds).x
    return float(slope / spread), float(intercept - slope * centre / spread)
