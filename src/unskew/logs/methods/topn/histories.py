"""Users' histories, oldest row first, and the weight of each row in them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

_ROW_COLUMNS = "items", "strengths", "liked", "times"
_MIN_TIME_DECAY = 0.4
"""The share of a row's weight that remains however long ago the row was."""
_MIN_STEP_DECAY = 0.01
"""The share of a row's weight that remains however many rows have followed it."""


@dataclass(frozen=True, eq=False)
class Histories:
    """All that a top-N method reads of its users.

    A user's rows lie between two `starts`, as in a CSR matrix. No pair occurs twice.
    """

    starts: np.ndarray
    items: np.ndarray
    strengths: np.ndarray
    """log₂(1 + the pair's total weight), which is 1 for one row of the median weight."""
    liked: np.ndarray
    """False for a row whose label is not positive."""
    times: np.ndarray
    """All 0 for a log without times."""
    traits: np.ndarray
    """The leading components of the users' features, of shape users × components."""
    n_items: int

    @classmethod
    def of(
        cls,
        users: np.ndarray,
        items: np.ndarray,
        shape: tuple[int, int],
        times: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        liked: np.ndarray | None = None,
        traits: np.ndarray | None = None,
    ) -> Self:
        """Sort rows by user and time. Rows of equal time keep their order.

        A repeated pair keeps its last row, with the sum of all its weights.
        """
        n_users, n_items = shape
        if times is None:
            times = np.zeros(len(users))
        if liked is None:
            liked = np.ones(len(users), np.bool_)
        if traits is None:
            traits = np.zeros((n_users, 0), np.float32)

        # `np.unique` finds first occurrences, so it is given the latest rows first.
        latest_first = np.lexsort((times, users))[::-1]
        pair_keys = users[latest_first].astype(np.int64) * n_items + items[latest_first]
        _, last_occurrences, pair_of_row = np.unique(
            pair_keys, return_index=True, return_inverse=True
        )
        if weights is not None:
            weights = weights[latest_first]
        pair_weights = np.bincount(pair_of_row, weights)

        pair_order = np.argsort(-last_occurrences)
        rows = latest_first[last_occurrences[pair_order]]
        return cls(
            starts=np.searchsorted(users[rows], np.arange(n_users + 1)),
            items=items[rows].astype(np.int32),
            strengths=np.log2(1 + pair_weights[pair_order]).astype(np.float32),
            liked=liked[rows],
            times=times[rows],
            traits=traits,
            n_items=n_items,
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, users: np.ndarray) -> Self:
        """Select these users, in this order."""
        counts = self.counts[users]
        starts = np.append(0, counts.cumsum())
        shifts = self.starts[:-1][users] - starts[:-1]
        rows = np.arange(starts[-1]) + shifts.repeat(counts)
        columns = {name: getattr(self, name)[rows] for name in _ROW_COLUMNS}
        return replace(self, starts=starts, traits=self.traits[users], **columns)

    def filter_rows(self, mask: np.ndarray) -> Self:
        """Keep every user, and the rows where `mask` is true."""
        columns = {name: getattr(self, name)[mask] for name in _ROW_COLUMNS}
        return replace(self, starts=np.append(0, mask.cumsum())[self.starts], **columns)

    def followed_by(self, later: Self) -> Self:
        """Append to each user's rows those of the user at the same position in `later`."""
        return self.of(
            users=np.append(self.users, later.users),
            items=np.append(self.items, later.items),
            shape=(len(self), self.n_items),
            times=np.append(self.times, later.times),
            weights=np.exp2(np.append(self.strengths, later.strengths)) - 1,
            liked=np.append(self.liked, later.liked),
            traits=self.traits,
        )

    def contains(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Tell whether each item is in its user's history. The arguments broadcast."""
        stride = np.int64(self.n_items + 1)  # with a spare column, an item of −1 matches nothing
        return np.isin(users * stride + items, self.users * stride + self.items)

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """Build a users × items matrix from one value for each row."""
        # SciPy may reorder or drop the indices in place, so it gets a copy.
        arrays = values.astype(np.float32), self.items.copy(), self.starts.astype(np.int32)
        return sparse.csr_array(arrays, (len(self), self.n_items))

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows of each user."""
        return np.diff(self.starts)

    @cached_property
    def users(self) -> np.ndarray:
        """The user of each row."""
        return np.arange(len(self), dtype=np.int32).repeat(self.counts)

    @cached_property
    def positions(self) -> np.ndarray:
        """The position of each row in its user's history, from 0."""
        return np.arange(len(self.items)) - self.starts[self.users]

    @cached_property
    def popularity(self) -> np.ndarray:
        """The number of users of each item."""
        return np.bincount(self.items, minlength=self.n_items).astype(np.float32)

    @cached_property
    def median_gap(self) -> float:
        """The median of the positive times between a user's rows, or 0 if there are none."""
        gaps = np.diff(self.times)[np.diff(self.users) == 0]
        if not gaps.any():
            return 0
        return float(np.median(gaps[gaps > 0]))


@dataclass(frozen=True)
class HistoryWeighting:
    """Weighs each row of a history by its confidence times a recency decay."""

    memory: float = 0
    """The half-life in rows. With 0, neither order nor time matters."""
    half_life: float = 0
    """The half-life in the log's unit of time. With 0, only order matters."""
    disliked: float = 0
    """The factor on a row whose label is not positive."""
    emphasis: float = 1
    """The power of a row's strength."""
    by_basket: bool = False
    """Whether rows of equal time are equally recent, whatever their order."""

    def __call__(self, histories: Histories) -> np.ndarray:
        """Return each row's weight, as seen from its user's last row."""
        if not self.memory:
            return self.confidence(histories)
        last_rows = histories.starts[1:][histories.users] - 1
        rows = np.arange(len(last_rows))
        if self.by_basket:
            ends_basket = (rows == last_rows) | (np.diff(histories.times, append=np.inf) != 0)
            rows = rows[ends_basket][ends_basket.cumsum() - ends_basket]
        steps_back = last_rows - rows
        elapsed = histories.times[last_rows] - histories.times
        return self.confidence(histories) * self.recency_decay(steps_back, elapsed)

    def confidence(self, histories: Histories) -> np.ndarray:
        """Return each row's confidence weight, which does not depend on when the row happened."""
        label_factors = np.where(histories.liked, np.float32(1), np.float32(self.disliked))
        has_strength = histories.strengths > 0  # or an emphasis of 0 would give 0⁰ = 1
        return label_factors * histories.strengths ** np.float32(self.emphasis) * has_strength

    def recency_decay(self, steps_back: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        """Return the factor on rows that lie this many rows, and this much time, in the past."""
        decay = np.exp2(-steps_back / self.memory).clip(_MIN_STEP_DECAY)
        if self.half_life:
            decay *= _MIN_TIME_DECAY + (1 - _MIN_TIME_DECAY) * np.exp2(-elapsed / self.half_life)
        return decay.astype(np.float32)
