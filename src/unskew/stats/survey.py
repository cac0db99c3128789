"""The variance of a survey's estimate, from each row's influence on it (Binder, 1983).

Clusters are taken as drawn with replacement within strata, so there is no finite-population
correction. With t the influence summed over a cluster, and n_h clusters in stratum h:

    V = Σ_h n_h / (n_h − 1) · Σ (t − mean_h(t)) (t − mean_h(t))'
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """Each row's cluster and stratum, as codes from 0. A cluster lies within one stratum."""

    clusters: np.ndarray
    strata: np.ndarray

    @classmethod
    def of(
        cls, n_rows: int, clusters: np.ndarray | None, strata: np.ndarray | None
    ) -> "SurveyDesign":
        """Without clusters each row is one, and without strata there is one."""
        if clusters is None:
            clusters = np.arange(n_rows)
        if strata is None:
            strata = np.zeros(n_rows, np.int64)
        return cls(clusters, strata)

    @property
    def n_clusters(self) -> int:
        return len(self._cluster_strata)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many clusters each stratum has."""
        return np.bincount(self._cluster_strata)

    @property
    def df(self) -> int:
        return self.n_clusters - len(self.sizes)

    def weighted_df(self, weights: np.ndarray) -> float:
        """Return Satterthwaite's degrees of freedom, which a few heavy clusters bring down."""
        variances = np.bincount(self.clusters, weights) ** 2
        effective = variances.sum() ** 2 / np.square(variances).sum()
        return float(max(1, min(self.df, effective - 1)))

    def covariance(self, influence: np.ndarray) -> np.ndarray:
        """Return the covariance of the column sums of `influence`, which is rows × estimates."""
        strata = self._cluster_strata
        totals = _sums(self.clusters, influence)
        totals -= (_sums(strata, totals) / self.sizes[:, None])[strata]
        correction = self.sizes / (self.sizes - 1)
        return np.asarray((totals.T * correction[strata]) @ totals)

    @cached_property
    def _cluster_strata(self) -> np.ndarray:
        strata = np.zeros(self.clusters.max() + 1, np.int64)
        strata[self.clusters] = self.strata
        return strata


def _sums(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(codes, column) for column in values.T], 1)
