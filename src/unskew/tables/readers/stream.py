"""The rows of a table of events, by variable and in each case's own time."""

import logging
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from unskew.errors import DataError, suggest
from unskew.io import Table
from unskew.io.cells import level_key
from unskew.io.ids import places_in
from unskew.io.raw_column import RawColumn
from unskew.io.times import TimeScale, read_times
from unskew.tables.data.panel import TimeGrid
from unskew.tables.readers import meds
from unskew.tables.readers.timeline import Timeline, is_a_calendar

logger = logging.getLogger(__name__)

_BIRTH = re.compile(r"meds_birth|birth|born|dob|date.of.birth|birth.?date")


def key_of(name: str) -> str:
    """Case, spacing and a float's .0 make no new variable."""
    return re.sub(r"^(\d+)\.0$", r"\1", level_key(name))


@dataclass(frozen=True, eq=False)
class Stream:
    table: Table
    accounted: Table
    """Without the rows that lie outside every series."""
    names: dict[str, str]
    """Each variable's name under its key, in the keys' order."""
    variables: np.ndarray
    """Each row's, as a position in `names`."""
    valued: np.ndarray
    """Whether a row has a value."""
    times: np.ndarray
    scale: TimeScale
    line: Timeline
    starts: np.ndarray | None = None
    """When each case's series begins, once they are `placed`."""

    @classmethod
    def of(
        cls,
        table: Table,
        cases: pd.DataFrame,
        scale: TimeScale,
        like: TimeGrid | None = None,
    ) -> Self:
        """`cases` has each one's `id`, and the time at which it must `end`, if any."""
        table = table.complete_in("id", "variable")
        ids, subjects = pd.factorize(cases["id"])
        owners = places_in(subjects, table.ids("id").categories)[table.ids("id").codes]
        if len(owners) and (owners < 0).all():
            raise DataError(
                f"No id of {table.origin} has an outcome. Check that the ids are alike."
            )
        untimed = table.gaps("time") & ~_of_static_variables(table, like) & (owners >= 0)
        table = table.without(owners < 0, "no outcome")
        table = table.without(untimed[owners >= 0], "no time", "time")
        owners = owners[(owners >= 0) & ~untimed]
        times = read_times(table, scale, optional=True)
        codes = table.ids("variable").remove_unused_categories()
        keys, distinct = pd.factorize(codes.categories.map(key_of), sort=True)
        first = pd.Series(np.arange(len(codes))).groupby(keys[codes.codes]).first()
        names = dict(zip(distinct, codes[first.to_numpy()], strict=True))
        valued = np.zeros(len(codes), np.bool_)
        if "value" in table.columns:
            valued = ~table.gaps("value")
        line = Timeline.of(owners, ids, times, cases["end"].to_numpy())
        accounted = table.without(~line.covers(len(codes)), "a time past their prediction_time")
        return cls(table, accounted, names, keys[codes.codes], valued, times, scale, line)

    def grid(self, start: str | None, until: float | None, cases: pd.DataFrame) -> TimeGrid:
        """How time is counted. Its steps are still to be chosen."""
        if start and "start" not in self.table.columns and not self._opens(start).any():
            raise DataError(
                f"{self.table.origin} has no variable or column {start!r} for --start. "
                + suggest(start, self.names.values())
            )
        readings = self.line.where(self._are_readings[self.line.events])
        readings = readings if len(readings.events) else self.line
        relative = self.scale.dated or bool(start) or is_a_calendar(readings.times, readings.cases)
        untimed = np.unique(self.variables[np.isnan(self.times)])
        return TimeGrid(
            columns={},
            from_first_event=relative,
            from_first_reading=relative,
            start=start,
            dates=self.scale.order,
            dated=self.scale.dated,
            span=1,
            until=until,
            steps=1,
            static=np.array(list(self.names.values()), object)[untimed].tolist(),
            to_prediction_time=bool(cases["end"].notna().any()),
        )

    def placed(self, grid: TimeGrid, cases: pd.DataFrame) -> Self:
        """With times from each series' start, and without the events past `grid.until`."""
        starts = self._starts(grid, len(cases)) if grid.from_first_event else np.zeros(len(cases))
        line = self.line.since(starts)
        line = line.where(~(line.times > (grid.until or np.inf)))
        late = ~line.covers(len(self.times))[self.line.covers(len(self.times))]
        accounted = self.accounted.without(late, "a time past --until")
        if grid.from_first_event and not grid.start and late.sum() > 0.9 * len(late):
            logger.warning(
                "If each series should begin later than its first reading, give --start."
            )
        return replace(self, accounted=accounted, line=line, starts=starts)

    def line_of(self, name: str) -> Timeline:
        return self.line.where(self._entries.get(key_of(name), np.zeros(0, int)))

    def has_values(self, name: str, grid: TimeGrid) -> bool:
        valued = self.valued[self.line_of(name).events].any()
        return self._is_an_age(name, grid) or valued or self._is_text(name)

    def often_lacks_a_value(self, name: str) -> bool:
        """Only MEDS says that such a row is an event. Elsewhere it may be a form's blank."""
        events = self.line_of(name).events
        blank = ~(self.valued[events] | self._texts[events])
        is_meds = meds.text_column(self.table.columns.get("value"))
        return bool(is_meds and key_of(name) != meds.BIRTH and blank.sum() > 0.1 * len(blank))

    def column(self, name: str, grid: TimeGrid) -> RawColumn:
        """Return the cells of a variable's entries."""
        return RawColumn(name, self.table.origin, self._values(name, grid))

    def _values(self, name: str, grid: TimeGrid) -> pd.Series:
        line = self.line_of(name)
        if self._is_an_age(name, grid):
            return pd.Series(-line.times / (meds.HOURS_A_YEAR if self.scale.dated else 1))
        role = "text" if self._is_text(name) or "value" not in self.table.columns else "value"
        if role not in self.table.columns:
            return pd.Series(np.full(len(line.events), np.nan))
        column = self.table.frame[role].iloc[line.events].reset_index(drop=True)
        return column.cat.remove_unused_categories() if column.dtype == "category" else column

    def firsts(self, name: str, grid: TimeGrid, cases: int) -> pd.Series:
        """Each case's first value of a variable or, with none, whether it has such an event."""
        owners = self.line_of(name).cases
        if not self.has_values(name, grid):
            return pd.Series(np.isin(np.arange(cases), owners)).astype(int)
        return self._values(name, grid).groupby(owners).first().reindex(range(cases))

    def columns(self, measured: list[str]) -> dict[str, str | int]:
        """Those that later events must have too."""
        roles = ["time", "variable", "value", "start"]
        if any(map(self._is_text, measured)):
            roles.append("text")
        return {role: self.table.columns[role] for role in roles if role in self.table.columns}

    def _starts(self, grid: TimeGrid, cases: int) -> np.ndarray:
        """Where the user says, or else at the first reading, or else at the first event."""
        choices = [self.times]
        if grid.from_first_reading:
            marks = self._are_readings, ~self._are_births
            choices = [*(np.where(mark, self.times, np.nan) for mark in marks), self.times]
        if "start" in self.table.columns:
            choices.insert(0, read_times(self.table, self.scale, "start", optional=True))
        elif grid.start:
            choices.insert(0, np.where(self._opens(grid.start), self.times, np.nan))
        starts = self.line.earliest(choices[0], cases)
        if grid.start and (lacking := np.isnan(starts).sum()):
            logger.warning(
                "%d ids have no %r, and begin at their first reading.", lacking, grid.start
            )
        for times in choices[1:]:
            if np.isnan(starts).any():
                starts = np.where(np.isnan(starts), self.line.earliest(times, cases), starts)
        return starts

    def _opens(self, start: str) -> np.ndarray:
        """The rows of this variable, or of one below it, as ADMISSION//URGENT is."""
        opens = [f"{key}//".startswith(f"{key_of(start)}//") for key in self.names]
        return np.array(opens, np.bool_)[self.variables]

    def _is_an_age(self, name: str, grid: TimeGrid) -> bool:
        return grid.from_first_reading and key_of(name) == meds.BIRTH

    def _is_text(self, name: str) -> bool:
        events = self.line_of(name).events
        return bool(self._texts[events].any() and not self.valued[events].any())

    @cached_property
    def _texts(self) -> np.ndarray:
        return ~self.table.gaps("text") if "text" in self.table.columns else self.valued & False

    @cached_property
    def _are_births(self) -> np.ndarray:
        return np.array([bool(_BIRTH.fullmatch(key)) for key in self.names], bool)[self.variables]

    @cached_property
    def _are_readings(self) -> np.ndarray:
        return self.valued & ~self._are_births

    @cached_property
    def _entries(self) -> dict[str, np.ndarray]:
        codes = self.variables[self.line.events]
        keys = list(self.names)
        return {keys[code]: rows for code, rows in pd.Series(codes).groupby(codes).indices.items()}


def _of_static_variables(table: Table, like: TimeGrid | None) -> np.ndarray:
    """The rows of variables that need no time, such as sex: those that mostly have none."""
    names = table.ids("variable")
    if like:
        static = names.categories.map(key_of).isin([*map(key_of, like.static)])
    else:
        count = len(names.categories)
        untimed, rows = (np.bincount(names.codes, w, count) for w in (table.gaps("time"), None))
        is_meds = bool(meds.text_column(table.columns.get("value")))
        static = (2 * untimed > rows) | is_meds
    return static[names.codes]
