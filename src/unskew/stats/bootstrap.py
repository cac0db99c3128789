"""The bootstrap over users, since one user's rows are not independent of each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unskew.stats.estimate import Estimate

_RESAMPLES = 1000
_FEWEST_RESAMPLES = 200
_MOST_BYTES = 200_000_000


def resample(n_users: int, seed: int = 0) -> np.ndarray:
    """How often each user (row) is drawn in each resample (column).

    Column 0 draws everyone once, so that one computation gives a figure and its interval.
    Figures made with the same draws are paired.
    """
    resamples = np.clip(_MOST_BYTES // n_users, _FEWEST_RESAMPLES, _RESAMPLES)
    rng = np.random.default_rng(seed)
    draws = np.ones((1 + resamples, n_users), dtype=np.uint8)
    for counts in draws[1:]:
        counts[:] = np.bincount(rng.integers(n_users, size=n_users), minlength=n_users)
    return np.ascontiguousarray(draws.T)


def everyone_once(n_users: int) -> np.ndarray:
    """Draws for a figure that needs no interval."""
    return np.ones((n_users, 1), dtype=np.uint8)


@dataclass(frozen=True, eq=False)
class Resampled:
    """A metric in each column of the draws: NaN where it is undefined."""

    values: np.ndarray
    users: np.ndarray
    """Which users count toward it."""

    @property
    def value(self) -> float:
        return float(self.values[0])

    @classmethod
    def mean(cls, splits: Sequence["Resampled"]) -> "Resampled":
        """The mean over those splits in which the metric is defined.

        Splits share most of their test rows, so they are resampled together. Treating them as
        independent would make the interval far too narrow.
        """
        defined = [split for split in splits if np.isfinite(split.value)] or splits
        values = np.mean([split.values for split in defined], axis=0)
        return cls(values, np.any([split.users for split in defined], axis=0))

    def gain_over(self, other: "Resampled", higher_is_better: bool) -> "Resampled":
        difference = self.values - other.values
        return Resampled(difference if higher_is_better else -difference, self.users & other.users)

    def estimate(self) -> Estimate:
        low, high = np.nanquantile(self.values, [0.025, 0.975])
        how = f"percentile bootstrap over users, {len(self.values) - 1} resamples"
        return Estimate(self.value, float(low), float(high), how, int(self.users.sum()))
