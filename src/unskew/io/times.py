"""The column that has the role of time: numbers, clock readings or dates."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unskew.io import cells, dates
from unskew.io.dates import DateOrder
from unskew.io.table import Table

__all__ = ["DateOrder", "TimeScale", "are_hours_since_1970", "read_times", "time_scale"]

logger = logging.getLogger(__name__)

_SERIAL_OF_1990 = 32_874
_SERIAL_OF_2050 = 54_789


class TimeScale(NamedTuple):
    """What a time column counts. It is inferred in training, and holds for every later time."""

    dated: bool
    """Whether times are dates, which are read as hours since 1970."""
    order: DateOrder | None = None


def time_scale(table: Table, order: DateOrder | None, role: str = "time") -> TimeScale:
    """Numbers are dates if they lie where a spreadsheet's do, or are all like 20240501."""
    column = table.frame[role]
    if column.dtype.kind in "mM":
        return TimeScale(column.dtype.kind == "M", order)
    if _are_numbers(table, role):
        numbers = _known_numbers(table, role)
        if _are_serials(numbers):
            day = pd.Timestamp(dates.hours_of_serials(numbers[0]), unit="h").date()
            where = table.where(role)
            logger.info("%s is read as a spreadsheet's dates: %g is %s.", where, numbers[0], day)
            return TimeScale(True, order or _order(table, role))
        is_compact = len(numbers) > 0 and _may_be_compact(numbers).all()
        return TimeScale(bool(is_compact and np.isfinite(_hours_of_compact(numbers)).all()), order)
    if dates.has_clock_times(_texts(column)[1]):
        return TimeScale(False, order)
    return TimeScale(True, order or _order(table, role))


def read_times(
    table: Table, scale: TimeScale, role: str = "time", optional: bool = False
) -> np.ndarray:
    """Read each time by itself. Dates and clocks count hours, and an `optional` gap is NaN."""
    column = table.frame[role]
    if scale.dated:
        times = _dates(table, role, scale.order)
        expected = "a date, such as 2024-03-31 12:30"
    else:
        times = _plain_times(table, role)
        expected = "a number or a time such as 12:30, like the other times"
    is_bad = ~np.isfinite(times)
    if optional and is_bad.any():
        is_bad &= ~(column.isna().to_numpy() | table.gaps(role))
    table.refuse(role, is_bad, expected)
    return times


def are_hours_since_1970(numbers: Any) -> Any:
    """Mark the numbers that, as hours, lie between 1990 and 2050."""
    first, last = dates.hours_of_serials(np.array([_SERIAL_OF_1990, _SERIAL_OF_2050]))
    return (numbers > first) & (numbers < last)


def _plain_times(table: Table, role: str) -> np.ndarray:
    column = table.frame[role]
    if column.dtype.kind == "m":
        return (column / dates.HOUR).to_numpy()
    if column.dtype.kind == "M":
        return np.full(len(column), np.nan)
    numbers, gaps = table.parsed(role, words=False)
    if not (np.isnan(numbers) & ~gaps).any():
        return numbers
    codes, texts = _texts(column)
    hours = np.append(dates.hours_on_the_clock(texts), np.nan)[codes]
    return np.where(np.isnan(numbers), hours, numbers)


def _dates(table: Table, role: str, order: DateOrder | None) -> np.ndarray:
    column = table.frame[role]
    if column.dtype.kind == "M":
        return dates.hours_since_1970(pd.to_datetime(column, utc=True))
    if column.dtype.kind == "m":
        return np.full(len(column), np.nan)
    codes, distinct = cells.distinct(column)
    if pd.api.types.is_numeric_dtype(column):
        hours = _hours_of_numbers(distinct.to_numpy(np.float64))
    else:
        codes, texts = _texts(column)
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64)
        hours = _hours_of_numbers(numbers)
        is_text = np.isnan(numbers) & ~texts.str.fullmatch(r"\d+:[\d:.]+").to_numpy(bool)
        written = texts[is_text].reset_index(drop=True)
        hours[is_text] = dates.hours_of_dates(written, order, table.where(role))
    hours = np.append(hours, np.nan)[codes]
    if table.sentinels(role):
        hours[table.gaps(role)] = np.nan
    return hours


def _hours_of_numbers(numbers: np.ndarray) -> np.ndarray:
    """Read a spreadsheet's serial days, dates such as 20240501, and hours as they are."""
    hours = np.where(numbers < 2 * _SERIAL_OF_2050, dates.hours_of_serials(numbers), np.nan)
    hours = np.where(are_hours_since_1970(numbers), numbers, hours)
    is_compact = _may_be_compact(numbers)
    hours[is_compact] = _hours_of_compact(numbers[is_compact])
    return hours


def _may_be_compact(numbers: np.ndarray) -> np.ndarray:
    return (numbers > 1900_00_00) & (numbers < 2100_00_00) & (numbers == np.floor(numbers))


def _hours_of_compact(numbers: np.ndarray) -> np.ndarray:
    codes, days = pd.factorize(numbers.astype(int))
    parsed = pd.to_datetime(pd.Series(days), format="%Y%m%d", errors="coerce", utc=True)
    return dates.hours_since_1970(parsed)[codes]


def _are_serials(numbers: np.ndarray) -> bool:
    """Dates of birth may lie earlier than the rest."""
    if len(numbers) == 0 or numbers.min() <= 0 or numbers.max() >= _SERIAL_OF_2050:
        return False
    return bool(np.mean(numbers > _SERIAL_OF_1990) > 0.75)


def _are_numbers(table: Table, role: str) -> bool:
    column = table.frame[role]
    if pd.api.types.is_numeric_dtype(column):
        return True
    numbers, gaps = cells.parse(cells.distinct(column)[1][:100], words=False)
    return bool(2 * np.isfinite(numbers).sum() >= np.sum(~gaps))


def _known_numbers(table: Table, role: str) -> np.ndarray:
    numbers, _ = table.parsed(role, words=False)
    return numbers[~np.isnan(numbers)]


def _order(table: Table, role: str) -> DateOrder | None:
    if not cells.is_text(table.frame[role]):
        return None
    return dates.date_order(_texts(table.frame[role])[1], table.where(role))


def _texts(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    codes, distinct = cells.distinct(column)
    return codes, pd.Series(distinct, dtype=object).astype(str).str.strip()
