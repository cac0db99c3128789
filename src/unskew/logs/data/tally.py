"""A column's distinct values with their counts, which is all that scales and medians need."""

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
        """Of very many distinct labels, evenly spaced ones stand for their neighbours."""
        distinct, counts = np.unique(labels, return_counts=True)
        if len(distinct) <= _MOST_TALLIED:
            return cls(distinct, counts)
        turns = np.flatnonzero(np.diff(rule(distinct))) if rule else np.zeros(0, int)
        spaced = np.linspace(0, len(distinct) - 1, _MOST_TALLIED).astype(int)
        kept = np.unique(np.concatenate([spaced, turns, turns + 1]))
        return cls(distinct[kept], np.add.reduceat(counts, kept))

    @classmethod
    def joined(cls, *parts: "Tally") -> "Tally":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def mean_and_deviation(self) -> tuple[float, float]:
        mean = np.average(self.labels, weights=self.counts)
        variance = np.average((self.labels - mean) ** 2, weights=self.counts)
        return float(mean), float(variance**0.5) if np.ptp(self.labels) else 0.0

    def median(self) -> float:
        order, total = np.argsort(self.labels), self.counts.sum()
        middle = np.searchsorted(self.counts[order].cumsum(), ((total + 1) // 2, total // 2 + 1))
        return float(self.labels[order[middle]].mean())


def tally_of(shards: Shards, column: str, rule: Threshold | None = None) -> Tally:
    """The values on either side of the rule's threshold are always in it."""
    return Tally.joined(*shards.map(partial(_of_shard, column, rule)))


def _of_shard(column: str, rule: Threshold | None, shard: Shard) -> Tally:
    return Tally.of(shard.columns[column], rule)
