"""Corrections to a cluster-robust variance, for clusters that are few or of unequal size.

The plain sandwich is too small there, since each cluster pulls the estimate towards itself.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit


@dataclass(frozen=True, eq=False)
class Clusters:
    """The small-sample corrections for one set of clusters (Bell and McCaffrey, 2002)."""

    sizes: np.ndarray
    """How much information each cluster holds, such as its rows. It may be none."""

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @cached_property
    def jackknife(self) -> np.ndarray:
        """A factor for each cluster's score, which turns the sandwich into the jackknife (CR3)."""
        if self.count < 2:
            return np.zeros(len(self.sizes))
        return np.asarray(np.sqrt(1 - 1 / self.count) / (1 - self._leverage))

    @cached_property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's approximation for the jackknife of a mean: n − 1 for n equal clusters."""
        if self.count < 3:
            return 1.0
        odds = self._leverage / (1 - self._leverage)
        squares = odds**2
        spread = squares.sum() + squares @ (squares.sum() - squares)
        return max(1.0, float(odds.sum() ** 2 / spread))

    def critical_value(self, comparisons: int = 1) -> float:
        """Return Student's t for 95% intervals, with Bonferroni's correction for `comparisons`."""
        return float(stdtrit(self.degrees_of_freedom, 1 - 0.025 / comparisons))

    @cached_property
    def _leverage(self) -> np.ndarray:
        return np.asarray(np.minimum(self.sizes / self.sizes.sum(), 1 - 1e-6))
