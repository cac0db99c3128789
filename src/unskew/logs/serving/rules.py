"""Rules that reshape a list: less popular items, and a cap on the items that share a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unskew.logs.scorers.kernels import compiled
from unskew.logs.scorers.top_k import Exclusions, TopK, top_k

NOVELTY_POOL = 200
"""Novelty reorders this many of a user's best items, so that none is beside the point."""

_GROWTH = 8
_RANK_OFFSET = 3


@dataclass(frozen=True, eq=False)
class Rules:
    """Items are positions in the ranking that sets the order."""

    popularity: np.ndarray
    novelty: float = 0
    caps: Sequence[tuple[sparse.csr_array, int]] = ()
    """For each capped feature: the items × values that they have, and the most for one value."""

    def top_k(
        self, scores: np.ndarray, items: np.ndarray, k: int, excluded: Exclusions | None
    ) -> TopK:
        """Do what `top_k` does, under the rules. `items` has the item of each column."""
        k = min(k, len(items))
        lists = TopK(np.full((len(scores), k), -1), np.full((len(scores), k), -np.inf))
        rows = np.arange(len(scores))
        depth = max(k, NOVELTY_POOL)
        # A list that the caps leave short is made again from a deeper pool.
        while len(rows):
            row_exclusions = None
            if excluded is not None:
                row_exclusions = excluded._replace(rows=excluded.rows[rows])
            columns, values = top_k(scores[rows], depth, row_exclusions)
            pool = np.where(columns >= 0, items[columns], -1)
            order = novelty_order(pool, self.popularity, self.novelty)
            kept = self._within_caps(np.take_along_axis(pool, order, 1), k)
            places = np.take_along_axis(order, kept, 1)
            lists.indices[rows] = np.where(kept >= 0, np.take_along_axis(columns, places, 1), -1)
            lists.values[rows] = np.where(kept >= 0, np.take_along_axis(values, places, 1), -np.inf)
            rows = rows[(kept[:, -1] < 0) & (pool[:, -1] >= 0) & (depth < len(items))]
            depth *= _GROWTH
        return lists

    def _within_caps(self, pool: np.ndarray, k: int) -> np.ndarray:
        """Return the places in each pool of the first k items that break no cap, or −1."""
        kept = np.full((len(pool), k), -1)
        values, limits = self._all_caps
        _take_greedily(pool, values.indptr, values.indices, limits, kept)
        return kept

    @cached_property
    def _all_caps(self) -> tuple[sparse.csr_array, np.ndarray]:
        caps = [(sparse.csr_array((len(self.popularity), 1), dtype=np.bool_), 0), *self.caps]
        limits = [
            np.full(values.shape[1], min(most, len(self.popularity))) for values, most in caps
        ]
        return sparse.hstack([values for values, _ in caps], "csr"), np.concatenate(limits)


def novelty_order(lists: np.ndarray, popularity: np.ndarray, novelty: float) -> np.ndarray:
    """Return the permutation that sorts the start of each list by rank^(1−x) · popularity^x.

    Ranks mean the same under every method, which scores do not. Padding of −1 stays last.
    """
    ranks = np.arange(lists.shape[1])
    costs = (1 - novelty) * np.log(ranks + _RANK_OFFSET) + novelty * np.log1p(popularity[lists])
    return np.argsort(np.where((lists < 0) | (ranks >= NOVELTY_POOL), np.inf, costs), kind="stable")


@compiled
def _take_greedily(
    pool: np.ndarray, starts: np.ndarray, values: np.ndarray, limits: np.ndarray, kept: np.ndarray
) -> None:
    counts = np.zeros(len(limits), np.int64)
    for row in range(len(pool)):
        n_kept = 0
        for place in range(pool.shape[1]):
            item = pool[row, place]
            if item < 0 or n_kept == kept.shape[1]:
                break
            has_room = True
            for value in values[starts[item] : starts[item + 1]]:
                has_room &= counts[value] < limits[value]
            if has_room:
                for value in values[starts[item] : starts[item + 1]]:
                    counts[value] += 1
                kept[row, n_kept] = place
                n_kept += 1

        for place in kept[row, :n_kept]:
            for value in values[starts[pool[row, place]] : starts[pool[row, place] + 1]]:
                counts[value] = 0
