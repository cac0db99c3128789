"""Times, as numbers, clock readings or dates."""

import logging
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import cells
from unskew.io.table import Table

logger = logging.getLogger(__name__)

DateOrder: TypeAlias = Literal["day-first", "month-first"]

_CLOCK = r"^(-?)(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?$"
_SHORT_DATE = r"^(\d\d?)([/.-])(\d\d?)\2(?:\d{4}|\d\d)\b"
_HOUR = pd.Timedelta(hours=1)
_SERIAL_OF_1970, _SERIAL_OF_1990, _SERIAL_OF_2050 = 25_569, 32_874, 54_789
"""A spreadsheet counts days from the end of 1899."""


def read_times(
    table: Table,
    order: DateOrder | None,
    role: str = "time",
    dated: bool | None = None,
    optional: bool = False,
) -> tuple[np.ndarray, bool]:
    """A role's times as numbers, and whether they were dates. Dates and clocks count hours.

    `dated` says whether numbers stand for dates, if that is known. An `optional` gap is NaN.
    """
    column, where = table.frame[role], f"{table.origin}, column {table.columns[role]!r}"
    if pd.api.types.is_timedelta64_dtype(column):
        times, are_dates = (column / _HOUR).to_numpy(), False
    elif pd.api.types.is_datetime64_any_dtype(column):
        times, are_dates = _hours(pd.to_datetime(column, utc=True)), True
    elif pd.api.types.is_numeric_dtype(column):
        times, are_dates = _of_numbers(table.parsed(role)[0], dated, where)
    else:
        codes, distinct = cells.distinct(column)
        texts = pd.Series(distinct, dtype=object).astype(str).str.strip()
        some = texts[:100][~cells.parse(texts[:100])[1]]
        numeric = 2 * np.isfinite(cells.parse(some, words=False)[0]).sum() > len(some)
        numbers, gaps = table.parsed(role, words=False) if numeric else (np.zeros(0), True)
        if numeric and not (_are_serials(numbers) and (np.isnan(numbers) & ~gaps).any()):
            times, are_dates = _of_numbers(numbers, dated, where)
        else:
            parsed, are_dates = _parsed(texts, order, where)
            times = np.append(parsed, np.nan)[codes]
    bad = ~np.isfinite(times)
    if optional and bad.any():
        bad &= ~table.gaps(role)
    table.refuse(role, bad, "a number, a date, or a time such as 12:30")
    return times, are_dates


def _of_numbers(numbers: np.ndarray, dated: bool | None, where: str) -> tuple[np.ndarray, bool]:
    """They are dates if they lie where a spreadsheet's do, or are all like 20240501."""
    known = numbers[~np.isnan(numbers)]
    if dated is False or not len(known):
        return numbers, bool(dated)
    if known.min() > 1900_00_00 and known.max() < 2100_00_00 and not (known % 1).any():
        codes, days = pd.factorize(numbers)
        dates = pd.to_datetime(
            pd.Series(days, dtype=int), format="%Y%m%d", errors="coerce", utc=True
        )
        if dates.notna().all():
            return np.append(_hours(dates), np.nan)[codes], True
    if _are_serials(known) or (dated and known.max() < 2 * _SERIAL_OF_2050):
        day = pd.Timestamp(0) + pd.Timedelta(days=int(known[0]) - _SERIAL_OF_1970)
        logger.info("%s is read as a spreadsheet's dates: %g is %s.", where, known[0], day.date())
        return _of_serials(numbers), True
    return numbers, False


def _are_serials(numbers: np.ndarray) -> bool:
    """Dates of birth may lie earlier than the rest."""
    known = numbers[~np.isnan(numbers)]
    if not len(known) or known.min() <= 0 or known.max() >= _SERIAL_OF_2050:
        return False
    return bool(np.mean(known > _SERIAL_OF_1990) > 0.75)


def _of_serials(days: np.ndarray) -> np.ndarray:
    return np.round((days - _SERIAL_OF_1970) * 86_400) / 3600  # to the second, as they are shown


def _parsed(texts: pd.Series, order: DateOrder | None, where: str) -> tuple[np.ndarray, bool]:
    if texts[:100].str.match(_CLOCK).any():
        clock = texts.str.extract(_CLOCK)
        hours, minutes, seconds = (clock[part].astype(float) for part in (1, 2, 3))
        size = hours + minutes / 60 + seconds.fillna(0) / 3600
        return np.where(clock[0] == "-", -size, size), False
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    odd = texts[dates.isna()]
    day_first = (order or _order(odd, where)) == "day-first"
    year_first = odd.str.match(r"\d{4}").astype(bool)  # pandas would swap their day and month too
    for rest, swapped in (odd[year_first], False), (odd[~year_first], day_first):
        dates[rest.index] = pd.to_datetime(
            rest, format="mixed", dayfirst=swapped, errors="coerce", utc=True
        )
    hours = _hours(dates)
    # A spreadsheet turns the dates that it understands into numbers, and leaves the others.
    serials = odd[odd.str.fullmatch(r"\d{5}([.,]\d+)?")]
    hours[serials.index] = _of_serials(serials.str.replace(",", ".").to_numpy(float))
    return hours, True


def _order(texts: pd.Series, where: str) -> DateOrder:
    parts = texts.str.extract(_SHORT_DATE).dropna()
    first, second = parts[0].astype(int), parts[2].astype(int)
    days_lead, months_lead = (first > 12).any(), (second > 12).any()
    if days_lead != months_lead:
        return "day-first" if days_lead else "month-first"
    if not days_lead and ((first == second) | (parts[1] == ".")).all():
        return "day-first"
    fix = "Write them all one way." if days_lead else "Give --dates day-first or month-first."
    raise DataError(
        f"{where}: cannot tell the day from the month in "
        f"dates such as {texts[parts.index[0]]!r}. {fix}"
    )


def _hours(dates: pd.Series) -> np.ndarray:
    return ((dates - pd.Timestamp(0, tz="UTC")) / _HOUR).to_numpy(np.float64, True, np.nan)
