"""Users' rows one by one. `Histories` keeps only the last row of a pair, and so forgets habits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from unskew.logs.data.interactions import Interactions

ROW_COLUMNS = "items", "times", "kinds", "bought", "amounts"
_MOST_KINDS = 6


@dataclass(frozen=True, eq=False)
class Events:
    """A user's rows lie between two `starts`, oldest first. None occurs twice."""

    starts: np.ndarray
    items: np.ndarray
    times: np.ndarray
    kinds: np.ndarray
    """Each row's place in `kind_codes`, or −1 for a rare or an unknown kind of event."""
    bought: np.ndarray
    """Whether the row is positive."""
    amounts: np.ndarray
    """The row's weight, such as a quantity."""
    kind_codes: np.ndarray
    """The codes of the kinds of event that are told apart."""

    @classmethod
    def of(
        cls,
        users: np.ndarray,
        items: np.ndarray,
        rows: Interactions,
        n_users: int,
        kind_codes: np.ndarray,
        default_time: float | np.ndarray = 0.0,
    ) -> Self:
        frame = pd.DataFrame(
            {
                "users": users,
                "times": rows.extras.get("time", default_time),
                "items": items,
                "kinds": pd.Index(kind_codes).get_indexer(_codes(rows)),
                "bought": rows.targets == 1,
                "amounts": rows.extras.get("weight", 1.0),
            }
        )
        return cls._merged(frame, n_users, kind_codes)

    @classmethod
    def _merged(cls, frame: pd.DataFrame, n_users: int, kind_codes: np.ndarray) -> Self:
        keys = ["users", "times", "items", "kinds", "bought"]
        merged = frame.groupby(keys, as_index=False)["amounts"].sum()
        return cls(
            starts=np.searchsorted(merged["users"].to_numpy(), np.arange(n_users + 1)),
            items=merged["items"].to_numpy(np.int32),
            times=merged["times"].to_numpy(np.float64),
            kinds=merged["kinds"].to_numpy(np.int8),
            bought=merged["bought"].to_numpy(np.bool_),
            amounts=merged["amounts"].to_numpy(np.float32),
            kind_codes=kind_codes,
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, users: np.ndarray) -> Self:
        """Select these users, in this order."""
        counts = self.counts[users]
        starts = np.append(0, counts.cumsum())
        rows = np.arange(starts[-1]) + (self.starts[:-1][users] - starts[:-1]).repeat(counts)
        columns = {name: getattr(self, name)[rows] for name in ROW_COLUMNS}
        return replace(self, starts=starts, **columns)

    def filter_rows(self, mask: np.ndarray) -> Self:
        columns = {name: getattr(self, name)[mask] for name in ROW_COLUMNS}
        return replace(self, starts=np.append(0, mask.cumsum())[self.starts], **columns)

    def joined(self, other: Self) -> Self:
        """Add to each user's rows those of the user at the same position in `other`."""
        names = "users", *ROW_COLUMNS
        columns = {name: np.append(getattr(self, name), getattr(other, name)) for name in names}
        return self._merged(pd.DataFrame(columns), len(self), self.kind_codes)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    @cached_property
    def users(self) -> np.ndarray:
        return np.arange(len(self)).repeat(self.counts)

    @cached_property
    def purchases(self) -> Self:
        return self.filter_rows(self.bought)

    @cached_property
    def baskets(self) -> np.ndarray:
        """Each row's number among all moments, each of which is a user and a time."""
        is_first = np.ones(len(self.items), np.bool_)
        is_first[1:] = (np.diff(self.users) != 0) | (np.diff(self.times) != 0)
        return is_first.cumsum() - 1

    @cached_property
    def ages(self) -> np.ndarray:
        """How many of its user's moments follow each row."""
        return self.baskets[self.starts[1:][self.users] - 1] - self.baskets

    @cached_property
    def n_baskets(self) -> np.ndarray:
        return self.at_first(self.ages + 1, 0)

    def at_first(self, values: np.ndarray, default: float) -> np.ndarray:
        """Return the value of each user's first row."""
        return np.append(values, default)[np.where(self.counts > 0, self.starts[:-1], -1)]

    def at_last(self, values: np.ndarray, default: float) -> np.ndarray:
        """Return the value of each user's last row."""
        return np.append(values, default)[np.where(self.counts > 0, self.starts[1:] - 1, -1)]


class Pairs:
    """The rows of some events, grouped by user and item."""

    def __init__(self, events: Events, n_items: int) -> None:
        self._stride = np.int64(n_items + 1)  # with a spare column, an item of −1 matches nothing
        keys = events.users * self._stride + events.items
        self._keys, self.first, self.of_row = np.unique(
            keys, return_index=True, return_inverse=True
        )
        self.last = np.zeros(len(self._keys), np.int64)
        np.maximum.at(self.last, self.of_row, np.arange(len(keys)))
        self.users = events.users[self.first]
        self.items = events.items[self.first]
        self.counts = np.bincount(self.of_row)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_row, values, len(self._keys)).astype(np.float64)

    def find(self, items: np.ndarray) -> np.ndarray:
        """Return the pair of each entry of users × ranks, or −1."""
        keys = np.arange(len(items))[:, None] * self._stride + items
        places = np.searchsorted(self._keys, keys)
        return np.where(np.append(self._keys, -2)[places] == keys, places, -1)


def commonest_kinds(rows: Interactions) -> np.ndarray:
    """Return the codes of the kinds of event to tell apart. A log of one kind has none."""
    codes, counts = np.unique(_codes(rows), return_counts=True)
    if len(codes) < 2:
        return np.zeros(0)
    return np.sort(codes[np.argsort(-counts, kind="stable")[:_MOST_KINDS]])


def _codes(rows: Interactions) -> np.ndarray:
    """Without named events, a row is of one kind if it is positive and otherwise of another."""
    return rows.extras.get("event", rows.targets)
