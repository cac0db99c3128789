"""Decision curve analysis (Vickers and Elkin, 2006): is acting on a predicted risk worth it?"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from unskew.stats.curves import clustered_mean
from unskew.stats.estimate import Estimate
from unskew.stats.scored import Scored

_STEPS = 0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01
_MOST_THRESHOLDS = 99
_SHORTEST_RUN = 3


@dataclass(frozen=True)
class NetBenefit:
    """For each case: the true positives, less the false ones weighted by the threshold's odds."""

    threshold: float
    model: Estimate
    """Of treating the cases whose predicted risk is at least the threshold."""
    treat_all: float
    """Treating no one has a net benefit of zero."""
    gain: Estimate
    """The model's over the better of treating all and treating no one."""


def thresholds_for(rows: Scored) -> np.ndarray:
    """Return round thresholds that cover the predicted risks, however rare the outcome is."""
    prevalence = np.average(rows.targets, weights=rows.row_weights)
    highest = max(np.quantile(rows.scores, 0.99), 3 * prevalence)
    step = next((step for step in _STEPS if _MOST_THRESHOLDS * step >= highest), _STEPS[-1])
    count = min(_MOST_THRESHOLDS, int(np.ceil(highest / step)))
    return (step * np.arange(1, count + 1)).round(4)


def decision_curve(rows: Scored, thresholds: np.ndarray) -> list[NetBenefit]:
    """Return the net benefit at each threshold, with pointwise intervals."""
    curve = []
    for threshold in thresholds:
        of_treating = rows.targets - (1 - rows.targets) * threshold / (1 - threshold)
        of_model = of_treating * (rows.scores >= threshold)
        treat_all = float(np.average(of_treating, weights=rows.row_weights))
        gains = of_model
        if treat_all > 0:
            gains = of_model - of_treating
        curve.append(
            NetBenefit(
                threshold=float(threshold),
                model=clustered_mean(of_model, rows.users, rows.row_weights),
                treat_all=treat_all,
                gain=clustered_mean(gains, rows.users, rows.row_weights),
            )
        )
    return curve


def helpful_ranges(curve: list[NetBenefit]) -> list[tuple[float, float]]:
    """Return the ends of each run of thresholds at which the gain is clearly above zero.

    Among so many intervals a lone one may be above zero by chance, so it is no run.
    """
    runs = [list(run) for helps, run in groupby(curve, lambda at: at.gain.low > 0) if helps]
    return [(run[0].threshold, run[-1].threshold) for run in runs if len(run) >= _SHORTEST_RUN]
