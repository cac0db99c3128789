"""The columns that describe a request, as numbers that travel with each row.

A column of words is held as each word's place among its levels. A gap, or an unknown word, is NaN.
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from unskew.io import Table, cells

logger = logging.getLogger(__name__)

Levels: TypeAlias = Mapping[str, Sequence[str] | None]
"""The words of each context column, under its header. A column of numbers has None."""

CONTEXT = "context "
"""Before its header, this names a context column's role and its place in a row's extras."""
ANYONE = "anyone"
"""The one user of a model whose log has no user ids."""
_MOST_LEVELS = 2_000
_BATCHES = 2_000


def roles_of(headers: Iterable[object]) -> dict[str, str]:
    return {f"{CONTEXT}{header}": str(header) for header in headers}


def levels_of(tables: Sequence[Table], headers: Iterable[str]) -> Levels:
    """Numbers if every cell is one or a gap, and otherwise the commonest words."""
    levels: dict[str, Sequence[str] | None] = {}
    for role, header in roles_of(headers).items():
        counts = pd.concat(t.frame[role].value_counts() for t in tables if role in t.columns)
        numbers, gaps = cells.parse(counts.index)
        if np.isfinite(numbers[~gaps]).all():
            levels[header] = None
            continue
        words = counts[~gaps].groupby(_plain(counts.index[~gaps])).sum()
        if 2 * counts[np.isfinite(numbers)].sum() > words.sum():
            odd = counts.index[~gaps & ~np.isfinite(numbers)][0]
            logger.warning("%r is no number, so the column %r is read as categories.", odd, header)
        kept = words[words > 1].nlargest(_MOST_LEVELS)
        if 2 * kept.sum() < words.sum():
            logger.warning("Most values of the column %r are too rare to learn from.", header)
        levels[header] = sorted(kept.index)
    return levels


def read_context(table: Table, levels: Levels) -> dict[str, np.ndarray]:
    """Each column under its role. One that the table lacks is all gaps."""
    columns = {}
    for role, header in roles_of(levels).items():
        if role not in table.columns:
            columns[role] = np.full(len(table.frame), np.nan)
            continue
        codes, distinct = cells.distinct(table.frame[role])
        if (words := levels[header]) is None:
            values, gaps = cells.parse(distinct)
            table.refuse(role, np.append(~np.isfinite(values) & ~gaps, False)[codes], "a number")
        else:
            places = pd.Index(words, dtype=object).get_indexer(_plain(distinct))
            values = np.where(places < 0, np.nan, places)
        columns[role] = np.append(values, np.nan)[codes]
    return columns


def as_written(columns: Mapping[str, np.ndarray] | pd.DataFrame, levels: Levels) -> pd.DataFrame:
    """The inverse of `read_context`: the columns under their headers, with their words."""
    written = {}
    for role, header in roles_of(levels).items():
        values, words = np.asarray(columns[role]), levels[header]
        if words is not None:
            values = pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), words)
        written[header] = values
    return pd.DataFrame(written)


def batches(rows: int, positions: np.ndarray | None, part: str) -> pd.Categorical:
    """Stand-ins for user ids, so that splits and intervals have independent units to work with.

    Requests are dealt in turn. Rows whose slots rise are taken to be one request.
    """
    requests = np.arange(rows)
    if positions is not None:
        requests = np.cumsum(np.diff(positions, prepend=-1) <= 0)
    names = pd.Index([f"{part} {number}" for number in range(_BATCHES)], dtype=object)
    return pd.Categorical.from_codes(requests % _BATCHES, names)


def anyone(rows: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(rows, np.int8), pd.Index([ANYONE], dtype=object))


def _plain(words: pd.Index) -> np.ndarray:
    texts = pd.Series(words, dtype=object).astype(str).str.normalize("NFKC")
    return texts.str.strip().str.casefold().str.replace(r"(?<=\d)\.0$", "", regex=True).to_numpy()
