"""Expand a request's context columns into the features that effects are estimated for.

Each feature puts a request in one of its levels, with a value. A category is a level with the
value 1. A numeric column is binned, and also gives a slope and a few cosines of its rank, which
can follow any smooth curve. Pairs of columns are crossed, on coarse bins.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from unskew.logs.data.context_columns import Levels, roles_of

_BINS = 32
_COSINES = 5
_FEW_VALUES = 8
"""A numeric column with at most this many distinct values is treated as categorical."""
_CROSSED_BINS = 4
_MOST_CROSSED_LEVELS = 50
_MOST_CROSSED_COLUMNS = 6
_MAX_Z_SCORE = 4
"""Standardised values are clipped to this, so that a slope does not extrapolate."""


class Feature(NamedTuple):
    """A factor with `size` levels: each request's level, and its value there (by default 1)."""

    size: int
    levels: np.ndarray
    values: np.ndarray | None = None


@dataclass(frozen=True)
class Basis:
    """The binning and scaling of each context column, learnt from the training rows."""

    columns: Mapping[str, Mapping[str, Any]]
    """By role: whether it holds `words`, its bins' lower `edges` and, if it is continuous, its
    `mean` and `deviation`.
    """

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray], levels: Levels) -> Self:
        specs = {}
        for role, header in roles_of(levels).items():
            values = columns[role][~np.isnan(columns[role])]
            is_numeric = levels[header] is None
            edges = np.unique(values)

            spec: dict[str, Any] = {"words": not is_numeric}
            if is_numeric and len(edges) > _FEW_VALUES:
                spec["mean"] = float(values.mean())
                spec["deviation"] = float(values.std())
            if is_numeric and len(edges) > _BINS:
                edges = np.unique(np.quantile(values, np.arange(_BINS) / _BINS, method="lower"))
            spec["edges"] = edges.tolist()
            specs[role] = spec
        return cls(specs)

    def features(self, columns: Mapping[str, np.ndarray]) -> Iterator[Feature]:
        """Yield the features. Smooth ones come first, so that bins take only what those leave."""
        crossable = []
        for role, spec in self.columns.items():
            values = columns[role]
            edges = np.array(spec["edges"])
            is_continuous = "mean" in spec
            missing = np.isnan(values)
            if spec["words"]:
                missing |= ~np.isin(values, edges)

            if is_continuous:
                yield from _smooth_features(values, missing, spec)
            # Missing values get a level of their own, after the bins.
            n_bins = len(edges)
            bins = np.searchsorted(edges[1:], values, "right").astype(np.int32)
            yield Feature(n_bins + 1, np.where(missing, n_bins, bins))

            if is_continuous:
                bins = bins * _CROSSED_BINS // n_bins
                n_bins = _CROSSED_BINS
            if n_bins <= _MOST_CROSSED_LEVELS:
                crossable.append(Feature(n_bins + 1, np.where(missing, n_bins, bins)))

        for first, second in combinations(crossable[:_MOST_CROSSED_COLUMNS], 2):
            yield Feature(first.size * second.size, first.levels * second.size + second.levels)

    def design(self, columns: Mapping[str, np.ndarray], rows: int) -> sparse.csr_array:
        """Return the (requests, levels) design matrix. Each row stores one entry per feature."""
        features = list(self.features(columns))
        starts = np.cumsum([0, *(feature.size for feature in features)])
        indices = np.empty((rows, len(features)), np.int32)
        values = np.ones(indices.shape, np.float32)
        for index, feature in enumerate(features):
            indices[:, index] = starts[index] + feature.levels
            if feature.values is not None:
                values[:, index] = feature.values
        indptr = len(features) * np.arange(rows + 1)
        return sparse.csr_array((values.ravel(), indices.ravel(), indptr), (rows, starts[-1]))


def _smooth_features(
    values: np.ndarray, missing: np.ndarray, spec: Mapping[str, Any]
) -> Iterator[Feature]:
    """Yield a linear term, and cosines of the rank. The first cosine would repeat the slope."""
    edges = spec["edges"]
    z_scores = ((values - spec["mean"]) / spec["deviation"]).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    angles = np.pi * np.interp(values, edges, (np.arange(len(edges)) + 0.5) / len(edges))
    cosines = [np.cos(k * angles) for k in range(2, _COSINES + 1)]
    single_level = np.zeros(len(values), np.int32)
    for curve in [z_scores, *cosines]:
        yield Feature(1, single_level, np.where(missing, 0, curve).astype(np.float32))
