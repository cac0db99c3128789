"""Exposure sets: the items that each user logged, or the users who logged each item."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from unskew.logs.data.shards import Shard, Shards
from unskew.logs.scorers.kernels import add_dense_product, csr

STRENGTH = "strength"
"""An optional column of the log: how much each row counts in the exposure sets."""
MEMBERSHIP = "membership"
"""The sampler's column that holds, in one row of each logged pair, true or the pair's strength."""


@dataclass(frozen=True, eq=False)
class ExposureSets:
    """The sets of one side's ids, as a sharded matrix of those ids × the other side's."""

    shards: Shards

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.concatenate(self.shards.map(partial(_shard_sizes, self.shards.width)))

    def times(self, dense: np.ndarray) -> np.ndarray:
        """Sum the rows of `dense` over each set."""
        dense = np.ascontiguousarray(dense, np.float32)
        return np.concatenate(self.shards.map(partial(_shard_times, dense)))


def sum_over_sets(sets: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """Compute sets · dense on this thread alone, since the shards are parallel already."""
    sums = np.zeros((sets.shape[0], dense.shape[1]), np.float32)
    add_dense_product(csr(sets), np.ascontiguousarray(dense, np.float32), 0, sums)
    return sums


def _shard_sizes(n_others: int, shard: Shard) -> np.ndarray:
    return np.diff(shard.matrix(MEMBERSHIP, n_others).indptr)


def _shard_times(dense: np.ndarray, shard: Shard) -> np.ndarray:
    return sum_over_sets(shard.matrix(MEMBERSHIP, len(dense)), dense)
