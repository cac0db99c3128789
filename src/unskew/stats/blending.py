"""Weights for an average of several models, from their scores on rows that none trained on."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from unskew.stats.metrics import log_losses

_PRIOR_WEIGHT = 1.0
"""Each member's pseudo-count in a Dirichlet prior, in nats of likelihood."""


def blend_weights(
    scores: np.ndarray,
    targets: np.ndarray,
    probabilities: bool,
    row_weights: np.ndarray | float = 1.0,
    prior: np.ndarray | float = _PRIOR_WEIGHT,
) -> np.ndarray:
    """Return the MAP weights for the columns of `scores`. They are positive and add up to 1.

    The prior is centred on equal weights, or on the shares of `prior`'s pseudo-counts. So a few
    rows barely move them and many rows decide.
    """
    members = scores.shape[1]
    variance = np.mean(row_weights * (scores.mean(1) - targets) ** 2) or 1.0

    def negative_log_posterior(logits: np.ndarray) -> float:
        weights = softmax(logits)
        blend = scores @ weights
        if probabilities:
            loss = (row_weights * log_losses(targets, blend)).sum()
        else:
            loss = np.sum(row_weights * (blend - targets) ** 2) / (2 * variance)
        return loss - (prior * np.log(weights)).sum()

    optimum = minimize(negative_log_posterior, np.zeros(members), bounds=[(-10, 10)] * members)
    return softmax(optimum.x)
