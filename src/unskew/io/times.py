"""Times, as numbers, clock readings or dates."""

from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import cells
from unskew.io.table import Table

DateOrder: TypeAlias = Literal["day-first", "month-first"]

_CLOCK = r"^(-?)(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?$"
_SHORT_DATE = r"^(\d\d?)([/.-])(\d\d?)\2(?:\d{4}|\d\d)\b"
_HOUR = pd.Timedelta(hours=1)


def read_times(table: Table, order: DateOrder | None) -> tuple[np.ndarray, bool]:
    """The role `time` as numbers, and whether they were dates. Dates and clocks count hours."""
    column = table.frame["time"]
    if pd.api.types.is_timedelta64_dtype(column):
        times, dated = (column / _HOUR).to_numpy(), False
    elif pd.api.types.is_datetime64_any_dtype(column):
        times, dated = _hours(pd.to_datetime(column, utc=True)), True
    elif pd.api.types.is_numeric_dtype(column):
        times, dated = table.numbers("time"), False
    else:
        codes, distinct = cells.distinct(column)
        parsed, dated = _parsed(
            pd.Series(distinct, dtype=object).astype(str).str.strip(), order, table
        )
        times = np.append(parsed, np.nan)[codes]
    table.refuse("time", ~np.isfinite(times), "a number, a date, or a time such as 12:30")
    return times, dated


def _parsed(texts: pd.Series, order: DateOrder | None, table: Table) -> tuple[np.ndarray, bool]:
    if 2 * np.isfinite(cells.parse(texts[:100], words=False)[0]).sum() > len(texts[:100]):
        return cells.parse(texts, words=False)[0], False
    if texts[:100].str.match(_CLOCK).any():
        clock = texts.str.extract(_CLOCK)
        hours, minutes, seconds = (clock[part].astype(float) for part in (1, 2, 3))
        size = hours + minutes / 60 + seconds.fillna(0) / 3600
        return np.where(clock[0] == "-", -size, size), False
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    odd = texts[dates.isna()]
    day_first = (order or _order(odd, table)) == "day-first"
    year_first = odd.str.match(r"\d{4}").astype(bool)  # pandas would swap their day and month too
    for rest, swapped in (odd[year_first], False), (odd[~year_first], day_first):
        dates[rest.index] = pd.to_datetime(
            rest, format="mixed", dayfirst=swapped, errors="coerce", utc=True
        )
    return _hours(dates), True


def _order(texts: pd.Series, table: Table) -> DateOrder:
    parts = texts.str.extract(_SHORT_DATE).dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    days_lead, months_lead = (first > 12).any(), (second > 12).any()
    if days_lead != months_lead:
        return "day-first" if days_lead else "month-first"
    if not days_lead and ((first == second) | (parts[1] == ".")).all():
        return "day-first"
    fix = "Write them all one way." if days_lead else "Give --dates day-first or month-first."
    raise DataError(
        f"{table.origin}, column {table.columns['time']!r}: cannot tell the day from the month in "
        f"dates such as {texts[parts.index[0]]!r}. {fix}"
    )


def _hours(dates: pd.Series) -> np.ndarray:
    return ((dates - pd.Timestamp(0, tz="UTC")) / _HOUR).to_numpy(np.float64, na_value=np.nan)
