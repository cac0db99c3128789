"""When each case's series begins and ends, and which step each of its events falls in."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.tables.data.panel import TimeGrid

_MOST_CELLS = 1 << 29


@dataclass(frozen=True, eq=False)
class Timeline:
    """An entry for each event of each case. Cases of one id share the events before their ends."""

    events: np.ndarray
    """Each entry's row in the table."""
    cases: np.ndarray
    times: np.ndarray
    """From the start of the case's series. Earlier events are negative, and timeless ones NaN."""

    @classmethod
    def of(cls, owners: np.ndarray, ids: np.ndarray, times: np.ndarray, ends: np.ndarray) -> Self:
        """`owners` numbers each event's id, and `ids` each case's, which ends at its `ends`."""
        events = np.arange(len(owners))
        cases = owners
        if len(ids) and ids.max() + 1 < len(ids):
            pairs = pd.DataFrame({"id": owners, "event": events}).merge(
                pd.DataFrame({"id": ids, "case": np.arange(len(ids))})
            )
            events = pairs["event"].to_numpy()
            cases = pairs["case"].to_numpy()
        return cls(events, cases, times[events]).where(~(times[events] > ends[cases]))

    def where(self, kept: np.ndarray) -> Self:
        return type(self)(self.events[kept], self.cases[kept], self.times[kept])

    def covers(self, rows: int) -> np.ndarray:
        """Whether each of the table's rows has an entry."""
        return np.bincount(self.events, minlength=rows) > 0

    def earliest(self, times: np.ndarray, cases: int) -> np.ndarray:
        """Of some times, one for each event in the table, each case's first. NaN does not count."""
        first = np.full(cases, np.nan)
        np.fmin.at(first, self.cases, times[self.events])
        return first

    def since(self, starts: np.ndarray) -> Self:
        return type(self)(self.events, self.cases, self.times - starts[self.cases])

    def lengths(self) -> pd.Series:
        return pd.Series(self.times).groupby(self.cases).max().dropna()

    def steps(self, grid: TimeGrid) -> np.ndarray:
        share = np.nan_to_num(self.times) / grid.span
        return np.floor(share * grid.steps + 1e-9).clip(0, grid.steps - 1).astype(int)


def empty_panel(cases: int, steps: int, variables: int) -> np.ndarray:
    if cases * steps * variables > _MOST_CELLS:
        raise DataError(
            f"{cases:,} series of {steps} steps and {variables:,} variables are over "
            f"{_MOST_CELLS:,} cells. Give fewer --steps or variables, or read them in parts."
        )
    return np.full((cases, steps, variables), np.nan, np.float32)


def last_readings(
    line: Timeline, values: np.ndarray, grid: TimeGrid, course: np.ndarray
) -> np.ndarray:
    """Fill one variable's cases × steps with each step's last reading. Gives the events used."""
    known = np.flatnonzero(~np.isnan(values))
    order = known[np.argsort(np.nan_to_num(line.times[known], nan=-np.inf), kind="stable")[::-1]]
    cells, last = np.unique((line.cases * grid.steps + line.steps(grid))[order], return_index=True)
    course[np.divmod(cells, grid.steps)] = values[order[last]]
    return line.events[order[last]]


def counts_so_far(line: Timeline, grid: TimeGrid, cases: int) -> np.ndarray:
    cells = line.cases * grid.steps + line.steps(grid)
    return np.bincount(cells, minlength=cases * grid.steps).reshape(cases, grid.steps).cumsum(1)


def is_a_calendar(times: np.ndarray, owners: np.ndarray) -> bool:
    """Whether series begin further apart than they last, as with seconds since 1970."""
    by_id = pd.Series(times).groupby(owners)
    starts = by_id.min()
    lengths = by_id.max() - by_id.min()
    return bool(starts.abs().median() > lengths.quantile(0.9))
