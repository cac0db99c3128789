"""A request's context, as the features that effects are estimated for.

Each feature puts a request in one of its levels, with a value. Words are levels with the value 1.
A number is also a slope and a few cosines of its rank, which can follow any smooth curve. Pairs
of columns are crossed, coarsely.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from unskew.logs.data.context_columns import Levels, roles_of

_BINS, _COSINES = 32, 5
_FEW_VALUES = 8
"""Up to this many numbers are no more than levels."""
_CROSSED_BINS, _CROSSED_WORDS, _CROSSED_COLUMNS = 4, 50, 6
_FARTHEST = 4
"""In standard deviations. A slope says nothing about what lies beyond."""


class Feature(NamedTuple):
    size: int
    levels: np.ndarray
    values: np.ndarray | None = None


@dataclass(frozen=True)
class Basis:
    columns: Mapping[str, Mapping[str, Any]]
    """By role: the `edges` between its bins and, for many numbers, their `mean` and `deviation`."""

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray], levels: Levels) -> Self:
        described = {}
        for role, header in roles_of(levels).items():
            values = columns[role][~np.isnan(columns[role])]
            distinct, numbers = np.unique(values), levels[header] is None
            own: dict[str, Any] = {"words": not numbers}
            if numbers and len(distinct) > _FEW_VALUES:
                own |= {"mean": float(values.mean()), "deviation": float(values.std())}
            if numbers and len(distinct) > _BINS:
                distinct = np.unique(np.quantile(values, np.arange(_BINS) / _BINS, method="lower"))
            described[role] = own | {"edges": distinct.tolist()}
        return cls(described)

    def features(self, columns: Mapping[str, np.ndarray]) -> Iterator[Feature]:
        """The smooth ones come first, so that the bins take only what those leave."""
        coarse = []
        for role, own in self.columns.items():
            values, edges = columns[role], np.array(own["edges"])
            gaps = np.isnan(values) | (own["words"] and ~np.isin(values, edges))
            bins = np.searchsorted(edges[1:], values, "right").astype(np.int32)
            size = len(edges)
            if "mean" in own:
                same = np.zeros(len(values), np.int32)
                slope = ((values - own["mean"]) / own["deviation"]).clip(-_FARTHEST, _FARTHEST)
                angle = np.pi * np.interp(values, edges, (np.arange(size) + 0.5) / size)
                for curve in slope, *(np.cos(k * angle) for k in range(2, _COSINES + 1)):
                    yield Feature(1, same, np.where(gaps, 0, curve).astype(np.float32))
            yield Feature(size + 1, np.where(gaps, size, bins))
            if "mean" in own:
                bins, size = bins * _CROSSED_BINS // size, _CROSSED_BINS
            if size <= _CROSSED_WORDS:
                coarse.append(Feature(size + 1, np.where(gaps, size, bins)))
        for one, other in combinations(coarse[:_CROSSED_COLUMNS], 2):
            yield Feature(one.size * other.size, one.levels * other.size + other.levels)

    def design(self, columns: Mapping[str, np.ndarray], rows: int) -> sparse.csr_array:
        """Requests × the levels of every feature in turn."""
        features = list(self.features(columns))
        starts = np.cumsum([0, *(feature.size for feature in features)])
        places = np.empty((rows, len(features)), np.int32)
        values = np.ones(places.shape, np.float32)
        for at, feature in enumerate(features):
            places[:, at] = starts[at] + feature.levels
            values[:, at] = 1 if feature.values is None else feature.values
        entries = values.ravel(), places.ravel(), len(features) * np.arange(rows + 1)
        return sparse.csr_array(entries, (rows, starts[-1]))
