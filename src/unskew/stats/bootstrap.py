"""The cluster bootstrap over users, since one user's rows are not independent of each other.

"User" stands here for any independent unit, such as a patient or a cell.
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
    """Return the (users, 1 + resamples) counts of how often each user is drawn.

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


def no_resampling(n_users: int) -> np.ndarray:
    """Return draws without resamples, for a figure that needs no interval."""
    return np.ones((n_users, 1), dtype=np.uint8)


@dataclass(frozen=True, eq=False)
class Resampled:
    """A metric's bootstrap distribution. `values[0]` is its estimate, and NaN means undefined."""

    values: np.ndarray
    users: np.ndarray
    """A mask of the users who count toward the metric."""
    seeds: int = 1

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def standard_error(self) -> float:
        return float(np.nanstd(self.values))

    @classmethod
    def mean(cls, splits: Sequence["Resampled"]) -> "Resampled":
        """Average over the splits in which the metric is defined, resampling the splits too.

        Splits share most of their test rows, so each resample draws the same users in all of
        them. Treating them as independent would make the interval far too narrow.
        """
        defined = [split for split in splits if np.isfinite(split.value)] or splits
        values = np.array([split.values for split in defined])
        draws = _seed_draws(len(defined))[:, : values.shape[1]]
        users = np.any([split.users for split in defined], axis=0)
        return cls((values * draws).mean(0), users, len(defined))

    def gain_over(self, other: "Resampled", higher_is_better: bool) -> "Resampled":
        """Return the paired difference, signed so that it is positive where this one is better."""
        gain = self.values - other.values
        if not higher_is_better:
            gain = -gain
        return Resampled(gain, self.users & other.users, self.seeds)

    def estimate(self, unit: str = "users") -> Estimate:
        """Return the estimate with its 95% percentile interval."""
        low, high = np.nanquantile(self.values, [0.025, 0.975])
        return self._with_interval(low, high, "percentile", unit)

    def _with_interval(self, low: float, high: float, kind: str, unit: str) -> Estimate:
        if self.seeds > 1:
            over = f"{unit} and {self.seeds} seeds"
        else:
            over = f"{unit}, for one seed"
        how = f"{kind} bootstrap over {over}, {len(self.values) - 1} resamples"
        return Estimate(self.value, float(low), float(high), how, int(self.users.sum()))


def max_t_statistics(figures: Sequence[Resampled]) -> np.ndarray:
    """Return each resample's max-t statistic: the largest deviation, in standard errors."""
    deviations = [
        np.abs(figure.values[1:] - figure.value) / (figure.standard_error or 1)
        for figure in figures
    ]
    return np.nan_to_num(deviations).max(0)


def simultaneous_intervals(figures: Sequence[Resampled], unit: str = "users") -> list[Estimate]:
    """Return simultaneous 95% intervals, by the max-t method (Westfall and Young, 1993).

    Unlike Bonferroni's correction, it loses nothing when the figures are correlated.
    """
    if not figures:
        return []
    critical_value = np.quantile(max_t_statistics(figures), 0.95)
    kind = f"simultaneous (max-t over {len(figures)})"
    estimates = []
    for figure in figures:
        margin = critical_value * figure.standard_error
        estimates.append(
            figure._with_interval(figure.value - margin, figure.value + margin, kind, unit)
        )
    return estimates
