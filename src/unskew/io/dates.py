"""Dates and clock times in text, as hours."""

import re
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from unskew.errors import DataError

DateOrder: TypeAlias = Literal["day-first", "month-first"]

HOUR = pd.Timedelta(hours=1)
SERIAL_OF_1970 = 25_569
"""A spreadsheet counts days from the end of 1899."""

_CLOCK = r"^(-?)(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?$"
_SHORT_DATE = r"^(\d\d?)([/.-])(\d\d?)\2(?:\d{4}|\d\d)\b"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th)?"
_DATE = re.compile(
    r"([a-z]{3,9},? )?"  # a weekday
    rf"(\d{{4}}[/.-]\d\d?[/.-]\d\d?|\d\d?([/.-])\d\d?\3(\d{{4}}|\d\d)"
    rf"|{_DAY}[ ./-]*{_MONTH}[ ,/-]*(\d{{4}}|\d\d)|{_MONTH} {_DAY},? \d{{4}})"
    r"([ t:,].*)?",
    re.I,
)


def is_date(cell: object) -> bool:
    return _DATE.fullmatch(str(cell).strip()) is not None


def has_clock_times(texts: pd.Series) -> bool:
    return bool(texts[:100].str.match(_CLOCK).any())


def hours_on_the_clock(texts: pd.Series) -> np.ndarray:
    clock = texts.str.extract(_CLOCK)
    hours = clock[1].astype(float) + clock[2].astype(float) / 60
    hours += clock[3].astype(float).fillna(0) / 3600
    return np.where(clock[0] == "-", -hours, hours)


def date_order(texts: pd.Series, where: str) -> DateOrder | None:
    """Tell the day from the month in dates such as 13/04/25. None if there are no such dates."""
    parts = texts.str.extract(_SHORT_DATE).dropna()
    first = parts[0].astype(int)
    second = parts[2].astype(int)
    _refuse_years_in_front(texts[parts.index], first, where)
    days_lead = (first > 12).any()
    months_lead = (second > 12).any()
    if days_lead and not months_lead:
        return "day-first"
    if months_lead and not days_lead:
        return "month-first"
    if days_lead:
        fix = "Write them all one way."
    elif (first == second).all():
        return None
    elif (parts[1] == ".").all():  # no country writes the month first with points
        return "day-first"
    else:
        fix = "Give --dates day-first or month-first."
    example = texts[parts.index[0]]
    raise DataError(
        f"{where}: cannot tell the day from the month in dates such as {example!r}. {fix}"
    )


def _refuse_years_in_front(texts: pd.Series, first: pd.Series, where: str) -> None:
    """In 23-06-19, the last number may be the day. Days vary more than years do."""
    last = texts.str.extract(r"^\d\d[/.-]\d\d[/.-](\d\d)\b")[0].astype(float)
    if len(last) and last.between(1, 31).all() and last.nunique() > max(first.nunique(), 3):
        raise DataError(
            f"{where}: dates such as {texts.iloc[0]!r} may start with the year. Write years with "
            "four digits, or give --dates if they end with it."
        )


def _refuse_guessed_centuries(texts: pd.Series, dates: pd.Series, where: str) -> None:
    """A parser puts 19-Sep-42 in whichever century is nearest, which is wrong for a birth."""
    is_far_ahead = dates > pd.Timestamp.now(tz="UTC") + pd.DateOffset(years=5)
    guessed = texts[is_far_ahead & ~texts.str.contains(r"\d{4}")]
    if len(guessed):
        raise DataError(
            f"{where}: cannot tell the century of dates such as {guessed.iloc[0]!r}. Write years "
            "with four digits."
        )


def hours_of_dates(texts: pd.Series, order: DateOrder | None, where: str) -> np.ndarray:
    """Return hours since 1970, or NaN for a cell that is no date in this order."""
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    odd = texts[dates.isna()]
    day_first = (order or date_order(odd, where)) == "day-first"

    # pandas would take an impossible month for the day, and so mix two orders in one column.
    months = odd.str.extract(_SHORT_DATE)[2 if day_first else 0].astype(float)
    odd = odd[~(months > 12)]
    year_first = odd.str.match(r"\d{4}").astype(bool)  # it would swap their day and month too
    for rest, swapped in (odd[year_first], False), (odd[~year_first], day_first):
        dates[rest.index] = pd.to_datetime(
            rest, format="mixed", dayfirst=swapped, errors="coerce", utc=True
        )
    _refuse_guessed_centuries(odd, dates[odd.index], where)
    hours = hours_since_1970(dates)

    # A spreadsheet turns the dates that it understands into numbers, and leaves the others.
    serials = odd[odd.str.fullmatch(r"\d{5}([.,]\d+)?")]
    hours[serials.index] = hours_of_serials(serials.str.replace(",", ".").to_numpy(float))
    return hours


def hours_of_serials(days: np.ndarray) -> np.ndarray:
    return np.round((days - SERIAL_OF_1970) * 86_400) / 3600  # to the second, as they are shown


def hours_since_1970(dates: pd.Series) -> np.ndarray:
    return ((dates - pd.Timestamp(0, tz="UTC")) / HOUR).to_numpy(np.float64, True, np.nan)
