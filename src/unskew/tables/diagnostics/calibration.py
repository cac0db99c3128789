"""The calibration slope (Cox, 1958): 1 is right, and below 1 the scores are too extreme."""

import numpy as np
from scipy.special import expit

from unskew.stats.estimate import Estimate
from unskew.stats.scored import Scored
from unskew.tables.methods.blend import clipped_logit

_MAX_NEWTON_STEPS = 25


def calibration_slope(rows: Scored, probabilities: bool) -> Estimate | None:
    """Regress the label on the score: logistically on its logit, if it is a probability.

    The interval is robust to clustering by case. Classes are pooled, each against the rest.
    Return None if either side is constant, or if the scores separate the outcomes.
    """
    scores = rows.scores
    if probabilities:
        scores = clipped_logit(scores)
    if scores.std() < 1e-9 or rows.targets.std() == 0:
        return None

    design = np.column_stack([scores - scores.mean(), np.ones(len(scores))])
    weights = rows.row_weights
    coefficients = np.zeros(2)
    for _ in range(_MAX_NEWTON_STEPS):
        if probabilities:
            means = expit(design @ coefficients)
            variances = means * (1 - means)
        else:
            means = design @ coefficients
            variances = np.ones(len(means))
        inverse_information = np.linalg.pinv(design.T * (weights * variances) @ design)
        gradients = design * (rows.targets - means)[:, None]
        step = inverse_information @ (weights @ gradients)
        coefficients = coefficients + step

        if abs(step[0]) < 1e-7:
            # The sandwich variance is the sum of squares of each case's influence on the slope.
            influence = rows.per_user(gradients @ inverse_information[0])
            half_width = 1.96 * float(np.linalg.norm(influence))
            slope = float(coefficients[0])
            method = "Wald, with errors clustered by case"
            return Estimate(slope, slope - half_width, slope + half_width, method, rows.n_users)
    return None
