"""The calibration slope (Cox, 1958): 1 is right, and below 1 the scores are too extreme."""

import numpy as np
from scipy.special import expit

from unskew.stats.estimate import Estimate
from unskew.stats.scored import Scored
from unskew.tables.methods.blend import logits

_NEWTON_STEPS = 25


def calibration_slope(rows: Scored, probabilities: bool) -> Estimate | None:
    """Of the label on the score, in logits for a probability. None if no slope can be found.

    Its interval is robust to rows of one case being alike. Classes are pooled, each against the
    rest.
    """
    scores = logits(rows.scores) if probabilities else rows.scores
    if scores.std() < 1e-9 or rows.targets.std() == 0:
        return None
    design, weights = np.column_stack([scores - scores.mean(), np.ones(len(scores))]), np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        means = expit(design @ weights) if probabilities else design @ weights
        variances = means * (1 - means) if probabilities else np.ones(len(means))
        bread = np.linalg.pinv(design.T * variances @ design)
        pulls = design * (rows.targets - means)[:, None]
        weights = weights + (step := bread @ pulls.sum(0))
        if abs(step[0]) < 1e-7:
            margin = 1.96 * float(np.linalg.norm(rows.per_user(pulls @ bread[0])))
            slope, how = float(weights[0]), "Wald, with errors clustered by case"
            return Estimate(slope, slope - margin, slope + margin, how, rows.n_users)
    return None  # the scores separate the outcomes
