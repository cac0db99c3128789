"""Means over rows, and curves of them, with intervals that resample the rows' units."""

from dataclasses import dataclass

import numpy as np

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.estimate import Estimate

_FEWEST_IN_A_BIN = 10
"""So that no point of a plot describes one person."""


@dataclass(frozen=True)
class Point:
    """A point of a curve: the mean of a bin, plotted at `at`."""

    at: float
    mean: Estimate


class BootstrapMeans:
    """Bootstraps means over subsets of rows. All share their resamples, so any two are paired."""

    def __init__(self, units: np.ndarray, weights: np.ndarray | float = 1.0) -> None:
        self._weights = weights
        distinct, self._units = np.unique(units, return_inverse=True)
        self._draws = resample(len(distinct))

    def of(self, values: np.ndarray, where: np.ndarray) -> Resampled:
        """Resample the mean of the values that the mask `where` selects."""
        totals = np.bincount(self._units, np.where(where, values, 0) * self._weights)
        counts = np.bincount(self._units, where * self._weights)
        return Resampled(weighted.ratio(totals, counts, self._draws), counts > 0)

    def curve(self, values: np.ndarray, by: np.ndarray, bins: int = 8) -> list[Point]:
        """Return the mean value in each quantile bin of `by`."""
        bins = max(1, min(bins, len(by) // (2 * _FEWEST_IN_A_BIN)))
        edges = np.unique(np.quantile(by, np.linspace(0, 1, bins + 1)[1:-1], method="lower"))
        bin_of_row = np.searchsorted(edges, by)
        points = []
        for index in np.unique(bin_of_row):
            rows = (bin_of_row == index) & np.isfinite(values)
            if rows.sum() >= _FEWEST_IN_A_BIN:
                points.append(Point(float(by[rows].mean()), self.of(values, rows).estimate("rows")))
        return points


def clustered_mean(values: np.ndarray, units: np.ndarray, weights: np.ndarray) -> Estimate:
    """Return a mean with a cluster-robust interval. It is for many means, too dear to bootstrap.

    `units` has each row's unit, as an index from 0.
    """
    mean = float(np.average(values, weights=weights))
    influence = np.bincount(units, weights * (values - mean)) / weights.sum()
    half_width = 1.96 * float(np.linalg.norm(influence))
    how = "Wald, with errors clustered by case"
    return Estimate(mean, mean - half_width, mean + half_width, how, len(influence))
