"""What each user picked, oldest first. Every list method reads this and nothing else of a user."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

_COLUMNS = "items", "strengths", "liked", "times"
_OF_AN_OLD_ROW, _OF_ANY_ROW = 0.4, 0.01
"""What is left of a row's weight however long ago it was, and however many rows back."""


@dataclass(frozen=True, eq=False)
class Histories:
    """A user's rows lie between two `starts`, as in a CSR matrix. No pair occurs twice."""

    starts: np.ndarray
    items: np.ndarray
    strengths: np.ndarray
    """1 for a usual row."""
    liked: np.ndarray
    """False for a row whose label is not positive."""
    times: np.ndarray
    """All 0 for a log without times."""
    traits: np.ndarray
    """Users × a few numbers that sum up their side features."""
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
        """Rows of equal time keep their order. A pair's repeats add their weights to its last."""
        times = np.zeros(len(users)) if times is None else times
        order = np.lexsort((times, users))
        pairs = users[order].astype(np.int64) * shape[1] + items[order]
        _, from_end, pair = np.unique(pairs[::-1], return_index=True, return_inverse=True)
        totals = np.bincount(pair, None if weights is None else weights[order][::-1])
        in_order = np.argsort(-from_end)
        kept = order[::-1][from_end[in_order]]
        return cls(
            starts=np.searchsorted(users[kept], np.arange(shape[0] + 1)),
            items=items[kept].astype(np.int32),
            strengths=np.log2(1 + totals[in_order]).astype(np.float32),
            liked=np.ones(len(kept), np.bool_) if liked is None else liked[kept],
            times=times[kept],
            traits=np.zeros((shape[0], 0), np.float32) if traits is None else traits,
            n_items=shape[1],
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, users: np.ndarray) -> Self:
        """Of these users, in this order."""
        counts = self.counts[users]
        starts = np.append(0, counts.cumsum())
        rows = np.arange(starts[-1]) + (self.starts[:-1][users] - starts[:-1]).repeat(counts)
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return replace(self, starts=starts, traits=self.traits[users], **columns)

    def has(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each pair is in its user's history."""
        width = np.int64(self.n_items + 1)  # an unknown item, -1, matches nothing
        return np.isin(users * width + items, self.users * width + self.items)

    def only(self, rows: np.ndarray) -> Self:
        """The same users, with the rows for which this is true."""
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return replace(self, starts=np.append(0, rows.cumsum())[self.starts], **columns)

    @cached_property
    def places(self) -> np.ndarray:
        """How many of its user's rows come before each row."""
        return np.arange(len(self.items)) - self.starts[self.users]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def users(self) -> np.ndarray:
        """Each row's."""
        return np.arange(len(self), dtype=np.int32).repeat(self.counts)

    @cached_property
    def popularity(self) -> np.ndarray:
        """How many users have each item."""
        return np.bincount(self.items, minlength=self.n_items).astype(np.float32)

    @cached_property
    def usual_gap(self) -> float:
        """The median time between a user's rows, of those that differ. 0 without times."""
        gaps = np.diff(self.times)[np.diff(self.users) == 0]
        return float(np.median(gaps[gaps > 0])) if gaps.any() else 0

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        """Users × items, with a value for each row."""
        parts = values.astype(np.float32), self.items.copy(), self.starts.astype(np.int32)
        return sparse.csr_array(parts, (len(self), self.n_items))

    def joined(self, later: Self) -> Self:
        """Each user's rows here, followed by those of the user in the same place of `later`."""
        users, items, times, liked, strengths = (
            np.append(getattr(self, name), getattr(later, name))
            for name in ("users", "items", "times", "liked", "strengths")
        )
        shape, weights = (len(self), self.n_items), np.exp2(strengths) - 1
        return self.of(users, items, shape, times, weights, liked, self.traits)


@dataclass(frozen=True)
class HistoryWeighting:
    """How much each row of a history counts."""

    memory: float = 0
    """How many steps back a row counts half. With 0, order and time do not matter."""
    half_life: float = 0
    """The same in the log's unit of time, for a part of the weight. With 0, only order counts."""
    disliked: float = 0
    """What is left of a row whose label is not positive."""
    emphasis: float = 1
    """The power of a row's strength."""

    def worth(self, rows: Histories) -> np.ndarray:
        """Whenever the row happened."""
        kept = np.where(rows.liked, np.float32(1), np.float32(self.disliked))
        return kept * rows.strengths ** np.float32(self.emphasis) * (rows.strengths > 0)

    def fading(self, steps: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
        weights = np.exp2(-steps / self.memory).clip(_OF_ANY_ROW)
        if self.half_life:
            weights *= _OF_AN_OLD_ROW + (1 - _OF_AN_OLD_ROW) * np.exp2(-elapsed / self.half_life)
        return weights.astype(np.float32)

    def __call__(self, rows: Histories) -> np.ndarray:
        if not self.memory:
            return self.worth(rows)
        last = rows.starts[1:][rows.users] - 1
        steps, elapsed = last - np.arange(len(last)), rows.times[last] - rows.times
        return self.worth(rows) * self.fading(steps, elapsed)
