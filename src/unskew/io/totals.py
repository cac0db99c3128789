"""Rows that a spreadsheet adds to sum up the others. They are no cases."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from unskew.io import cells
from unskew.io.joining import TEXT
from unskew.io.table import IDS, Table

_TOTAL = r"(sub-?|grand |overall )?(totals?|sums?)|gesamt|summe|totaal|totale|итого|合计|合計"
_OTHER = r"mean|average|avg|median|min|max|minimum|maximum|std|sd|stdev|count|n|all|overall"
_SUMMARY = re.compile(rf"({_TOTAL}|(?P<other>{_OTHER}))\W*(\(.*\))?", re.I)
_SUBTOTAL = re.compile(rf"(.+ )?({_TOTAL})\b.*", re.I)
_LAST_ROWS = 8
_NAMING_COLUMNS = 3
_SUMMED_COLUMNS = 12
_MOST_SEARCHED = 200_000


def without_totals(table: Table) -> Table:
    """A word alone does not make a total, since it may be an id. The row's cells must agree."""
    if len(table.frame) < 3:
        return table
    roles = sorted(table.columns.keys() - {"variable"}, key=table.places.__getitem__)
    naming = [*roles[:_NAMING_COLUMNS], *(role for role in roles if role in IDS)]
    columns = [table.frame[role] for role in dict.fromkeys(naming)]
    columns = [column for column in columns if cells.is_text(column)]
    summed = [role for role in roles if role not in IDS][:_SUMMED_COLUMNS]
    summed = list(dict.fromkeys([*summed, *{"label"} & {*roles}]))
    totals = _subtotals(table, columns, summed) | _summaries(table, columns, summed)
    if "label" in roles and not totals.any():  # whatever it is called, in any language
        totals[-1] = _ends_in_a_summary(table)
    return table.without(totals, "a total of other rows", roles[0])


def _summaries(table: Table, columns: list[pd.Series], summed: list[str]) -> np.ndarray:
    """The first row, or the last few, where they have names such as Total and Mean."""
    count = len(table.frame)
    named, totals = np.zeros((2, count), np.bool_)
    for row in (*range(count - 1, max(0, count - 1 - _LAST_ROWS), -1), 0):
        for column in columns:
            match = _SUMMARY.fullmatch(str(column.iloc[row]).strip())
            if match and (column == column.iloc[row]).sum() == 1:
                named[row] = True
                totals[row] = not match["other"]
    named[1:] = np.logical_and.accumulate(named[:0:-1])[::-1]
    if not named.any() or named.all():
        return named & ~named.all()
    agrees = totals & np.any([table.gaps(role) for role in table.columns], axis=0)
    for numbers in _numbers(table, summed):
        if len(np.unique(others := numbers[~named & np.isfinite(numbers)])) > 1:
            agrees |= np.isclose(numbers, others.sum(), 0.005) & (numbers > others.max())
            agrees |= np.isclose(numbers, others.mean(), 0.02) & ~np.isin(numbers, others)
    return named if (agrees & named).any() else np.zeros(count, np.bool_)


def _subtotals(table: Table, columns: list[pd.Series], summed: list[str]) -> np.ndarray:
    """Rows with names such as Ward A total, if most add up the rows since the one before."""
    named = np.zeros(len(table.frame), np.bool_)
    if len(named) > _MOST_SEARCHED:
        return named
    for column in columns:
        if column.dtype == TEXT and not column.str.contains(r"[^-+.\d]{2}").any():
            continue  # numbers only
        codes, texts = cells.distinct(column)
        match = [bool(_SUBTOTAL.fullmatch(str(text).strip())) for text in texts]
        named |= np.array([*match, False])[codes]
    if not named.any():
        return named
    agrees = np.zeros(named.sum(), np.bool_)
    runs = np.cumsum(named)[~named]
    for numbers in _numbers(table, summed):
        others = np.nan_to_num(numbers[~named])
        totals = numbers[named]
        sums, terms = (
            np.bincount(runs, w, len(totals))[: len(totals)] for w in (others, others != 0)
        )
        agrees |= np.isclose(totals, sums, 0.005) & (terms > 1)
        agrees |= np.isclose(totals, others.sum(), 0.005) & (totals > others.max(initial=0))
    return named & (agrees.mean() > 0.75)


def _numbers(table: Table, roles: list[str]) -> Iterator[np.ndarray]:
    return (table.parsed(role)[0] for role in roles)


def _ends_in_a_summary(table: Table) -> bool:
    """Whether the last label is the others' sum or, if they are 0 and 1, their mean."""
    for rows in slice(-1000, None), slice(None):  # a glance at the last rows is mostly enough
        numbers = replace(table, frame=table.frame.iloc[rows]).parsed("label")[0]
        others = numbers[:-1][~np.isnan(numbers[:-1])]
        last = numbers[-1]
        is_a_share = 0 < last < 1 and np.isin(others, (0, 1)).all()
        if len(others) < 10 or not (is_a_share or last > others.max()):
            return False
    if is_a_share:
        return bool(abs(last - others.mean()) < 0.05)
    return bool(np.isclose(last, others.sum(), 0.001) and np.sum(others > 0) > 2)
