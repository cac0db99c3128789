"""Hold out each user's latest rows, or split a log at a date."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.logs.data.baskets import baskets_back
from unskew.logs.data.interactions import Interactions

_UNITS_PER_SECOND = 1 / 3600, 1, 1e3, 1e6, 1e9
"""Dates are read as hours since 1970. A column of numbers may count from then in any of these."""
_PLAUSIBLE_TIMESTAMPS = 6e8, 4e9
"""Seconds since 1970, from 1989 to 2096. Times outside this range are not shown as dates."""

_ENOUGH_TEST_USERS = 200


def mark_latest_items(
    rows: Interactions, count_to_mark: Callable[[np.ndarray], np.ndarray], seed: int
) -> np.ndarray:
    """Mark each user's rows from the first of their latest new items on, later repeats included.

    `count_to_mark` maps each user's number of distinct items to how many to mark. A user's first
    item is never marked. Rows of equal time keep their order. Without times, pairs are ordered by
    a hash.
    """
    keys = rows.pair_keys()
    times = rows.extras.get("time")
    if times is None:
        times = pd.util.hash_array(keys ^ np.uint64(seed))
    order = np.lexsort((times, rows.users.codes))
    is_new_item = ~pd.Series(keys[order]).duplicated()
    by_user = is_new_item.groupby(rows.users.codes[order])
    items_so_far = by_user.cumsum().to_numpy()
    items_in_all = by_user.transform("sum").to_numpy()
    marked = np.empty(len(rows), np.bool_)
    marked[order] = items_so_far > np.maximum(items_in_all - count_to_mark(items_in_all), 1)
    return marked


def has_enough_histories(rows: Interactions) -> bool:
    """Whether enough users end on a positive row, after two others, for those to judge lists."""
    if "time" not in rows.extras:
        return False
    users = rows.users.codes
    order = np.lexsort((rows.extras["time"], users))
    last_rows = order[np.diff(users[order], append=-1) != 0]
    has_history = np.bincount(users)[users[last_rows]] >= 3
    return bool(np.sum(has_history & (rows.targets[last_rows] == 1)) >= _ENOUGH_TEST_USERS)


def leave_last_out(rows: Interactions, name: str, parts: int) -> list[Interactions]:
    """Leave-last-out split: return the training rows, then `parts` held-out parts, latest last.

    Each held-out part has at most one row per user, and a user's first row always trains. Rows of
    equal time keep their order. `name` names the table in error messages.
    """
    users = rows.users.codes
    order = np.lexsort((rows.extras["time"], users))
    later_rows = np.empty(len(rows), np.int64)
    later_rows[order] = pd.Series(order).groupby(users[order]).cumcount(ascending=False)
    is_first = later_rows == np.bincount(users)[users] - 1
    held = (later_rows < parts) & ~is_first
    if not np.any(held & (later_rows == parts - 1)):
        raise DataError(
            f"No user of the {name} has {parts + 1} rows, so their last rows cannot be held out. "
            "Split by time or at random."
        )
    return [rows[~held], *(rows[held & (later_rows == step)] for step in reversed(range(parts)))]


def leave_last_baskets_out(rows: Interactions, name: str, parts: int) -> list[Interactions]:
    """Do as `leave_last_out` does with whole baskets. Other events go with the basket before."""
    ages = baskets_back(rows)
    if not np.any(ages == parts - 1):
        raise DataError(
            f"No user of the {name} has {parts + 1} baskets, so their last ones cannot be held "
            "out. Split by time."
        )
    return [rows[ages >= parts], *(rows[ages == age] for age in reversed(range(parts)))]


def split_at_time(rows: Interactions, name: str, when: str) -> tuple[Interactions, Interactions]:
    """Return the rows before the date or time `when`, and the rows from then on."""
    times = rows.extras["time"]
    for moment in _moments(when):
        if times.min() < moment <= times.max():
            return rows[times < moment], rows[times >= moment]
    raise ConfigError(
        f"--test-from {when} does not divide the {name}, whose times run from {_span(times)}. "
        "Give a time between those."
    )


def _moments(when: str) -> list[float]:
    """Return `when` in each unit that a time column may use. No log spans two of these values."""
    try:
        return [float(when)]
    except ValueError:
        date = pd.to_datetime(when, format="ISO8601", errors="coerce", utc=True)
    if pd.isna(date):
        raise ConfigError(f"Cannot read --test-from {when}. Write a number, or like 2024-03-31.")
    return [date.timestamp() * unit for unit in _UNITS_PER_SECOND]


def _span(times: np.ndarray) -> str:
    """Describe the range of the times, also as dates if they look like timestamps."""
    numbers = f"{times.min():.12g} to {times.max():.12g}"
    earliest, latest = _PLAUSIBLE_TIMESTAMPS
    for unit in _UNITS_PER_SECOND:
        first = times.min() / unit
        last = times.max() / unit
        if earliest < first and last < latest:
            dates = (f"{pd.Timestamp(end, unit='s'):%Y-%m-%d}" for end in (first, last))
            return f"{numbers} (as dates, {' to '.join(dates)})"
    return numbers
