"""The bootstrap over users, since one user's rows are not independent of each other.

A user stands here for whatever is independent: a patient, say, or a cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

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


@cache
def _seed_draws(seeds: int) -> np.ndarray:
    return resample(seeds, seed=1)


def everyone_once(n_users: int) -> np.ndarray:
    """Draws for a figure that needs no interval."""
    return np.ones((n_users, 1), dtype=np.uint8)


@dataclass(frozen=True, eq=False)
class Resampled:
    """A metric in each column of the draws: NaN where it is undefined."""

    values: np.ndarray
    users: np.ndarray
    """Which users count toward it."""
    seeds: int = 1

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def standard_error(self) -> float:
        return float(np.nanstd(self.values))

    @classmethod
    def mean(cls, splits: Sequence["Resampled"]) -> "Resampled":
        """The mean over those splits in which the metric is defined, resampling the splits too.

        Splits share most of their test rows, so each resample draws the same users in all of
        them. Treating them as independent would make the interval far too narrow.
        """
        defined = [split for split in splits if np.isfinite(split.value)] or splits
        values = np.array([split.values for split in defined])
        draws = _seed_draws(len(defined))[:, : values.shape[1]]
        users = np.any([split.users for split in defined], axis=0)
        return cls((values * draws).mean(0), users, len(defined))

    def gain_over(self, other: "Resampled", higher_is_better: bool) -> "Resampled":
        difference = self.values - other.values
        gain = difference if higher_is_better else -difference
        return Resampled(gain, self.users & other.users, self.seeds)

    def estimate(self, unit: str = "users") -> Estimate:
        low, high = np.nanquantile(self.values, [0.025, 0.975])
        return self._within(low, high, "percentile", unit)

    def _within(self, low: float, high: float, kind: str, unit: str) -> Estimate:
        over = f"{unit} and {self.seeds} seeds" if self.seeds > 1 else f"{unit}, for one seed"
        how = f"{kind} bootstrap over {over}, {len(self.values) - 1} resamples"
        return Estimate(self.value, float(low), float(high), how, int(self.users.sum()))


def largest_deviations(figures: Sequence[Resampled]) -> np.ndarray:
    """In each resample, how many standard errors the figure that strays most has moved."""
    moved = [np.abs(f.values[1:] - f.value) / (f.standard_error or 1) for f in figures]
    return np.nan_to_num(moved).max(0)


def simultaneous(figures: Sequence[Resampled], unit: str = "users") -> list[Estimate]:
    """Intervals that all hold at once, 95 times in 100. Unlike Bonferroni, max-t loses nothing
    when the figures are correlated.
    """
    reach = np.quantile(largest_deviations(figures), 0.95) if figures else 0
    kind = f"simultaneous (max-t over {len(figures)})"
    margins = [reach * figure.standard_error for figure in figures]
    return [
        f._within(f.value - m, f.value + m, kind, unit)
        for f, m in zip(figures, margins, strict=True)
    ]
