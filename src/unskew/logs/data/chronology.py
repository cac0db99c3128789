"""Cut a log by its times. A pair counts from its first row, and its repeats stay with that."""

import numpy as np
import pandas as pd

from unskew.errors import ConfigError, DataError
from unskew.logs.data.interactions import Interactions

_UNITS_PER_SECOND = 1 / 3600, 1, 1e3, 1e6, 1e9
"""Dates are read as hours since 1970. A column of numbers may count from then in any of these."""


def steps_back(rows: Interactions, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many of its user's pairs began later, and how many pairs the user has.

    Rows of equal time keep their order. Without times, the order is drawn by lot.
    """
    keys = rows.pair_keys()
    pair, distinct = pd.factorize(keys)
    times = rows.extras.get("time")
    if times is None:
        times = pd.util.hash_array(keys ^ np.uint64(seed))
    order = np.lexsort((times, rows.users.codes))
    firsts = order[~pd.Series(pair[order]).duplicated().to_numpy()]
    users = rows.users.codes[firsts]
    counts, later = np.bincount(users), np.empty(len(distinct), np.int64)
    later[pair[firsts]] = counts.cumsum()[users] - 1 - np.arange(len(firsts))
    return later[pair], counts[rows.users.codes]


def last_rows(rows: Interactions, name: str, parts: int) -> list[Interactions]:
    """The rest, then a part for each of the users' last pairs. A user's first always stays."""
    later, counts = steps_back(rows)
    held = (later < parts) & (later < counts - 1)
    if not np.any(held & (later == parts - 1)):
        raise DataError(
            f"No user of the {name} has {parts + 1} items, so their last rows cannot be held out. "
            "Split by time or at random."
        )
    return [rows[~held], *(rows[held & (later == step)] for step in reversed(range(parts)))]


def divided_at(rows: Interactions, name: str, when: str) -> tuple[Interactions, Interactions]:
    """The pairs that began before a date or time, and the others."""
    times = rows.extras["time"]
    began = pd.Series(times).groupby(rows.pair_keys()).transform("min").to_numpy()
    for moment in _moments(when):
        if began.min() < moment <= began.max():
            return rows[began < moment], rows[began >= moment]
    raise ConfigError(
        f"--test-from {when} does not divide the {name}, whose times run from {_span(times)}. "
        "Give a time between those."
    )


def _moments(when: str) -> list[float]:
    """What the text may stand for in a time column. No log spans two of these."""
    try:
        return [float(when)]
    except ValueError:
        date = pd.to_datetime(when, format="ISO8601", errors="coerce", utc=True)
    if pd.isna(date):
        raise ConfigError(f"Cannot read --test-from {when}. Write a number, or like 2024-03-31.")
    return [date.timestamp() * unit for unit in _UNITS_PER_SECOND]


def _span(times: np.ndarray) -> str:
    numbers = f"{times.min():.12g} to {times.max():.12g}"
    for unit in _UNITS_PER_SECOND:
        if 6e8 < (first := times.min() / unit) <= (last := times.max() / unit) < 4e9:
            dates = (f"{pd.Timestamp(end, unit='s'):%Y-%m-%d}" for end in (first, last))
            return f"{numbers} (as dates, {' to '.join(dates)})"
    return numbers
