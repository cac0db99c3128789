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
    at: float
    mean: Estimate


class Means:
    """All share the same resamples, so any two are paired."""

    def __init__(self, units: np.ndarray) -> None:
        distinct, self._units = np.unique(units, return_inverse=True)
        self._draws = resample(len(distinct))

    def of(self, values: np.ndarray, where: np.ndarray) -> Resampled:
        totals, rows = (np.bincount(self._units, v) for v in (np.where(where, values, 0), where))
        return Resampled(weighted.ratio(totals, rows, self._draws), rows > 0)

    def curve(self, values: np.ndarray, by: np.ndarray, bins: int = 8) -> list[Point]:
        """The mean value in bins of `by` that hold about as many rows each."""
        bins = max(1, min(bins, len(by) // (2 * _FEWEST_IN_A_BIN)))
        edges = np.unique(np.quantile(by, np.linspace(0, 1, bins + 1)[1:-1], method="lower"))
        places = np.searchsorted(edges, by)
        members = ((places == place) & np.isfinite(values) for place in np.unique(places))
        return [
            Point(float(by[rows].mean()), self.of(values, rows).estimate("rows"))
            for rows in members
            if rows.sum() >= _FEWEST_IN_A_BIN
        ]
