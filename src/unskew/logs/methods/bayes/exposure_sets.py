"""Exposure sets: the items that each user logged, or the reverse."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from unskew.logs.data.shards import Shard, Shards
from unskew.logs.scorers.kernels import add_dense_product, csr

MEMBER = "member"
"""The column that marks one row of each logged pair, or holds the pair's strength there."""


@dataclass(frozen=True, eq=False)
class Sets:
    shards: Shards

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.concatenate(self.shards.map(partial(_sizes, self.shards.width)))

    def times(self, dense: np.ndarray) -> np.ndarray:
        """The product of their matrix, ids × others."""
        dense = np.ascontiguousarray(dense, np.float32)
        return np.concatenate(self.shards.map(partial(_times, dense)))


def product(sets: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    out = np.zeros((sets.shape[0], dense.shape[1]), np.float32)
    add_dense_product(csr(sets), np.ascontiguousarray(dense, np.float32), 0, out)
    return out


def _sizes(width: int, shard: Shard) -> np.ndarray:
    return np.diff(shard.matrix(MEMBER, width).indptr)


def _times(dense: np.ndarray, shard: Shard) -> np.ndarray:
    return product(shard.matrix(MEMBER, len(dense)), dense)
