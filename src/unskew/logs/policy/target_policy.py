"""The target policy of an off-policy evaluation, laid out over the rows of a log."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN

_ENTRIES_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class Policy:
    """The probability of each item in each row of a log. Rows of a group share a distribution."""

    groups: np.ndarray
    """Each logged row's group. It is UNKNOWN where the policy says nothing."""
    probabilities: sparse.csr_array
    """(groups + 1, items + 1) probabilities. The last row is empty, for UNKNOWN, and the last
    column is for all items that the log lacks.
    """

    @classmethod
    def of(
        cls,
        row_groups: np.ndarray,
        groups: np.ndarray,
        items: np.ndarray,
        probabilities: np.ndarray,
        n_items: int,
    ) -> "Policy":
        """Build a policy from (group, item, probability) entries. An item may be UNKNOWN."""
        n_groups = max(row_groups.max(), groups.max(initial=0)) + 1
        columns = items % (n_items + 1)
        table = sparse.csr_array((probabilities, (groups, columns)), (n_groups + 1, n_items + 1))
        table.eliminate_zeros()
        has_entries = np.diff(table.indptr)[row_groups] > 0
        return cls(np.where(has_entries, row_groups, UNKNOWN), table)

    @property
    def covered(self) -> np.ndarray:
        """A mask of the rows for which the policy makes a choice."""
        return self.groups != UNKNOWN

    def probability_of(self, items: np.ndarray) -> np.ndarray:
        """Return the probability of one given item in each row."""
        return self.probabilities[self.groups, items]

    @property
    def untried(self) -> np.ndarray:
        """Each row's probability of an item that the log never showed."""
        return self.probabilities[:, [-1]].toarray().ravel()[self.groups]

    def choices(
        self, rows: np.ndarray, most: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield blocks of (row, index of a stored entry, weight). A row's weights sum to 1.

        A row with more than `most` items gets that many systematic draws instead. They keep a
        mean over the policy unbiased, at a cost that does not grow with the catalogue.
        """
        block_size = max(1, _ENTRIES_PER_BLOCK // most)
        for first in range(0, len(rows), block_size):
            block = rows[first : first + block_size]
            starts = self.probabilities.indptr[self.groups[block]]
            stops = self.probabilities.indptr[self.groups[block] + 1]
            counts = (stops - starts).clip(max=most)

            row_of_choice = np.arange(len(block)).repeat(counts)
            rank_in_row = np.arange(len(row_of_choice)) - (counts.cumsum() - counts)[row_of_choice]
            entries = starts[row_of_choice] + rank_in_row

            is_drawn = (stops - starts > most)[row_of_choice]
            if is_drawn.any():
                # One uniform offset for each row, then evenly spaced points of its distribution.
                low = self._cumulative[starts][row_of_choice]
                high = self._cumulative[stops][row_of_choice]
                offsets = rng.random(len(block))[row_of_choice]
                points = low + (high - low) * (rank_in_row + offsets) / most
                draws = np.searchsorted(self._cumulative, points[is_drawn], "right") - 1
                entries[is_drawn] = draws.clip(max=stops[row_of_choice][is_drawn] - 1)

            weights = np.where(is_drawn, 1 / most, self.probabilities.data[entries])
            yield block[row_of_choice], entries, weights

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.append(0, self.probabilities.data.cumsum())


def ranks_of(rows: Interactions, slots: np.ndarray | None) -> np.ndarray:
    """Return the rank in a list, from 1, of each row's slot among the log's sorted `slots`."""
    if slots is None or "position" not in rows.extras:
        return np.ones(len(rows), np.int64)
    return np.searchsorted(slots, rows.extras["position"]) + 1


def joint_codes(columns: list[np.ndarray], rows: int) -> np.ndarray:
    """Number the distinct combinations of the columns' values, in order of first appearance."""
    codes = np.zeros(rows, np.int64)
    for column in columns:
        column_codes, distinct = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + column_codes)[0]
    return codes
