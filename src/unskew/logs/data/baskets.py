"""Baskets, and whether a log's users come back for items that they have.

A basket is the positive rows of one user and time. It has no order inside it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from unskew.logs.data.interactions import Interactions

NEVER = np.iinfo(np.int32).max
"""The age, in baskets, of a row that is never held out."""

_LEAST_SHARE = 0.02
_FEWEST_ROWS = 20
"""Fewer repeats, or a smaller share of them, are taken for slips in the logging."""
_LEAST_HOURS_APART = 1
"""Where times are dates, a row that follows sooner belongs to the same visit."""


@dataclass(frozen=True)
class Habits:
    """Counts of positive rows, which add up over logs that share no user."""

    later: int = 0
    """Those after their user's first basket."""
    repeats: int = 0
    """Those of them whose item was in an earlier basket."""
    positives: int = 0
    led_to: int = 0
    """The positive rows whose pair had another kind of event first, such as a view."""

    @classmethod
    def of(cls, rows: Interactions, dated: bool) -> Self:
        is_positive = rows.targets == 1
        frame = pd.DataFrame(
            {"user": rows.users.codes, "pair": _pairs(rows), "time": rows.extras.get("time", 0.0)}
        )
        bought = frame[is_positive].drop_duplicates()
        least_gap = _LEAST_HOURS_APART * dated

        def count_after_first(key: str) -> int:
            first = bought.groupby(key)["time"].transform("min")
            return int((bought["time"] - first > least_gap).sum())

        led_to = 0
        if "event" in rows.extras:
            first_step = frame[~is_positive].groupby("pair")["time"].min()
            led_to = int((bought["pair"].map(first_step) <= bought["time"]).sum())
        return cls(count_after_first("user"), count_after_first("pair"), len(bought), led_to)

    def __add__(self, other: "Habits") -> "Habits":
        return Habits(
            self.later + other.later,
            self.repeats + other.repeats,
            self.positives + other.positives,
            self.led_to + other.led_to,
        )

    @property
    def comes_back(self) -> bool:
        return self.repeats >= max(_FEWEST_ROWS, _LEAST_SHARE * self.later)

    @property
    def has_funnel(self) -> bool:
        return self.led_to >= max(_FEWEST_ROWS, _LEAST_SHARE * self.positives)


def repeated_share(rows: Interactions) -> float:
    """Return the share of rows whose pair has an earlier row."""
    pairs = np.sort(_pairs(rows))  # several times faster than hashing them
    return np.count_nonzero(pairs[1:] == pairs[:-1]) / max(1, len(pairs))


def in_basket_order(rows: Interactions) -> Interactions:
    """Sort by time and then by a hash of the pair, so that the file's order has no say."""
    return rows[np.lexsort((rows.labels, rows.pair_keys(), rows.extras["time"]))]


def mean_basket_size(rows: Interactions) -> float:
    is_positive = rows.targets == 1
    baskets = pd.MultiIndex.from_arrays([rows.users.codes, rows.extras["time"]])[is_positive]
    return len(baskets) / max(baskets.nunique(), 1)


def baskets_back(rows: Interactions) -> np.ndarray:
    """Give each row the age of the latest basket that is no later: 0 for its user's last.

    Rows at a user's first time, and rows before their first basket, get NEVER.
    """
    frame = pd.DataFrame(
        {"user": rows.users.codes, "time": rows.extras["time"], "bought": rows.targets == 1}
    )
    by_moment = frame.groupby(["user", "time"])
    is_basket = by_moment["bought"].max().astype(int)
    by_user = is_basket.groupby(level="user")
    baskets_so_far = by_user.cumsum()
    ages = by_user.transform("sum") - baskets_so_far
    first_is_basket = by_user.transform("first")
    ages[baskets_so_far <= first_is_basket] = NEVER
    return ages.to_numpy()[by_moment.ngroup().to_numpy()]


def can_leave_baskets_out(rows: Interactions) -> bool:
    """Whether some user has a basket to test on and one to validate on, after their first."""
    return "time" in rows.extras and bool((baskets_back(rows) == 1).any())


def without_steps(rows: Interactions) -> Interactions:
    """Drop the other events of each pair that has a positive one. They are no negatives."""
    pairs = pd.Series(_pairs(rows))
    is_positive = rows.targets == 1
    return rows[is_positive | ~pairs.isin(pairs[is_positive]).to_numpy()]


def without_events(rows: Interactions) -> Interactions:
    return replace(rows, extras={name: c for name, c in rows.extras.items() if name != "event"})


def _pairs(rows: Interactions) -> np.ndarray:
    return rows.users.codes.astype(np.int64) << 32 | rows.items.codes
