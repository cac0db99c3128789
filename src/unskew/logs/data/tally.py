"""Summarise a sharded column by its distinct values and their counts."""

from functools import partial
from typing import NamedTuple

import numpy as np

from unskew.io.threshold import Threshold
from unskew.logs.data.shards import Shard, Shards

_MOST_TALLIED = 4096


class Tally(NamedTuple):
    """Labels, and how many rows have each. A label may be listed more than once."""

    labels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, rule: Threshold | None) -> "Tally":
        """Count the labels. If too many are distinct, bin them at evenly spaced ranks."""
        distinct, counts = np.unique(labels, return_counts=True)
        if len(distinct) <= _MOST_TALLIED:
            return cls(distinct, counts)

        bin_starts = np.linspace(0, len(distinct) - 1, _MOST_TALLIED).astype(int)
        if rule:
            # No bin may straddle the threshold, so that the share of positives stays exact.
            crossings = np.flatnonzero(np.diff(rule(distinct)))
            bin_starts = np.concatenate([bin_starts, crossings, crossings + 1])
        bin_starts = np.unique(bin_starts)
        return cls(distinct[bin_starts], np.add.reduceat(counts, bin_starts))

    @classmethod
    def concatenate(cls, *parts: "Tally") -> "Tally":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def mean_and_deviation(self) -> tuple[float, float]:
        mean = np.average(self.labels, weights=self.counts)
        if np.ptp(self.labels) == 0:  # rounding in the mean would give a tiny deviation
            return float(mean), 0.0
        variance = np.average((self.labels - mean) ** 2, weights=self.counts)
        return float(mean), float(variance**0.5)

    def median(self) -> float:
        order = np.argsort(self.labels)
        total = self.counts.sum()
        middle = np.searchsorted(self.counts[order].cumsum(), ((total + 1) // 2, total // 2 + 1))
        return float(self.labels[order[middle]].mean())


def tally_of(shards: Shards, column: str, rule: Threshold | None = None) -> Tally:
    """Tally a column over all shards, keeping the values on either side of the rule's threshold."""
    return Tally.concatenate(*shards.map(partial(_tally_shard, column, rule)))


def _tally_shard(column: str, rule: Threshold | None, shard: Shard) -> Tally:
    return Tally.of(shard.columns[column], rule)
