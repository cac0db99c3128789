"""What logged propensities say about the pairs that were not logged.

If rows with a high propensity are liked more than the model explains, the logger knew something,
and the log flatters its users and items. A regression of the residuals on log propensity measures
by how much. It does the work of inverse weighting, without the variance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_WEIGHT = 100
"""Times the median weight."""
_PRIOR_ROWS = 5
_PASSES = 4


@dataclass(frozen=True, eq=False)
class Selection:
    favour: np.ndarray
    """Each row's log propensity, less what is usual in the log for its user and its item."""
    gaps: tuple[np.ndarray, np.ndarray]
    """For users and for items: how much higher it is in the log than over all pairs."""

    @classmethod
    def of(
        cls, users: np.ndarray, items: np.ndarray, chances: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        chances = chances.clip(np.median(chances) / _MOST_WEIGHT)
        logs, ids = np.log(chances), (users, items)
        in_log, overall = (_offsets(logs, w, ids, shape) for w in (np.ones(len(logs)), 1 / chances))
        favour = logs - in_log[0][users] - in_log[1][items]
        return cls(favour.astype(np.float32), (in_log[0] - overall[0], in_log[1] - overall[1]))

    def flattery(self, moments: np.ndarray) -> list[np.ndarray]:
        """How much too high each user's and each item's offset is.

        The `moments` are those of favour and residual, in one sweep.
        """
        slope = moments[0, 4] / (moments[0, 2] + 1)
        return [slope * gap for gap in self.gaps]


def _offsets(
    values: np.ndarray,
    weights: np.ndarray,
    ids: tuple[np.ndarray, np.ndarray],
    shape: tuple[int, int],
) -> list[np.ndarray]:
    """A weighted fit of values ≈ user + item, shrunk towards the mean. The items hold the mean."""
    weights, mean = weights / weights.mean(), np.average(values, weights=weights)
    left, offsets = values - mean, [np.zeros(count) for count in shape]
    for _ in range(_PASSES):
        for own, offset in zip(ids, offsets, strict=True):
            total, rows = (np.bincount(own, w, len(offset)) for w in (weights, None))
            pull = np.bincount(own, weights * left, len(offset)) + total * offset
            step = pull / total.clip(1e-12) * rows / (rows + _PRIOR_ROWS) - offset
            offset += step
            left -= step[own]
    return [offsets[0], offsets[1] + mean]
