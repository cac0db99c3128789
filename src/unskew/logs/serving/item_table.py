"""The items' features as the user wrote them, to filter lists by and to show beside them."""

import heapq
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse

from unskew.core import storage
from unskew.errors import ConfigError, suggest
from unskew.io import cells, tags
from unskew.io.threshold import Threshold

logger = logging.getLogger(__name__)

_MAX_COLUMNS = 40
_ROWS_TO_INFER_TYPE = 20
_MAX_SUGGESTIONS = 30
_SEPARATORS = re.compile(r"[|;,]")


class ItemTable:
    """A table of text cells, whose first column holds the items' ids."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame.drop_duplicates(frame.columns[0])
        self._ids = pd.Index(self._frame.iloc[:, 0], dtype=object)
        self._indexes: dict[str, _FeatureIndex] = {}
        self._values: dict[str, sparse.csr_array] = {}

    @classmethod
    def from_features(cls, frame: pd.DataFrame) -> Self:
        """Keep a limited number of columns, and prefer text to numbers."""
        # A wide table is mostly an embedding, which no one filters by.
        is_numeric = [
            np.isfinite(_as_numbers(frame[name][:_ROWS_TO_INFER_TYPE])).all() for name in frame
        ]
        is_numeric[0] = np.False_  # the ids always stay
        columns = np.argsort(is_numeric, kind="stable")[:_MAX_COLUMNS]
        return cls(frame.iloc[:, np.sort(columns)].rename(columns=str))

    @property
    def ids(self) -> pd.Index:
        return self._ids

    @property
    def is_whole(self) -> bool:
        """Whether `from_features` cannot have left out a column."""
        return self._frame.shape[1] < _MAX_COLUMNS

    def cells(self, ids: pd.Index) -> pd.DataFrame:
        """Return these items' features. An item that has no row gets NaN."""
        return self._frame.iloc[:, 1:].set_axis(self._ids).reindex(ids)

    def values_of(self, name: str, ids: pd.Index) -> sparse.csr_array:
        """Mark the values of a feature that each item has, in a matrix of items × values.

        A cell such as `Comedy|Horror` has both, and a blank one has none.
        """
        header = self._find_header(name)
        if header not in self._values:
            texts = self._frame[header].reset_index(drop=True)
            separator = tags.separator_of(texts) or "|"
            values = texts.map(lambda text: tags.tags_in(text, separator)).explode().dropna()
            codes, distinct = pd.factorize(values)
            entries = np.ones(len(codes), np.bool_), (values.index.to_numpy(), codes)
            shape = len(texts) + 1, len(distinct) + 1  # the last row is for items with none
            self._values[header] = sparse.coo_array(entries, shape).tocsr()
        return self._values[header][self._ids.get_indexer(ids)]

    def matching(self, where: Mapping[str, Any]) -> np.ndarray:
        """Return the ids of the items that have, in every named column, one of its values.

        A value such as `<20` is a bound, and every bound must hold.
        """
        is_match = np.ones(len(self._ids), np.bool_)
        for name, values in where.items():
            header = self._find_header(name)
            if header not in self._indexes:
                self._indexes[header] = _FeatureIndex(self._frame[header])
            if not is_list_like(values):
                values = [values]
            is_match &= self._indexes[header].matching({str(value).strip() for value in values})
        return self._ids[is_match].to_numpy()

    def add_features(
        self, lists: pd.DataFrame, id_column: str, show: str | Sequence[str], prefix: str = ""
    ) -> pd.DataFrame:
        """Add the features that `show` names to the lists, for the items in `id_column`."""
        if isinstance(show, str):
            show = show.split(",")
        rows = self._ids.get_indexer(lists[id_column])
        columns = {}
        for header in map(self._find_header, show):
            name = prefix + header
            if name in lists:
                name = f"item_{name}"
            columns[name] = np.where(rows >= 0, self._frame[header].to_numpy()[rows], "")
        return lists.assign(**columns)

    def stored(self) -> dict[str, np.ndarray]:
        """Pack each column into one array, with its header first."""
        return {
            str(index): storage.pack_ids([header, *column])
            for index, (header, column) in enumerate(self._frame.items())
        }

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        columns = (storage.unpack_ids(arrays[str(index)]) for index in range(len(arrays)))
        return cls(pd.DataFrame({column[0]: column[1:] for column in columns}, dtype=object))

    def _find_header(self, name: str) -> str:
        headers = {_normalise(header): header for header in self._frame.columns[1:]}
        key = _normalise(str(name))
        if key not in headers:
            raise ConfigError(
                f"The items have no feature {name!r}. {suggest(name, headers.values())}"
            )
        return headers[key]


class _FeatureIndex:
    """An inverted index of one column, so that a filter costs little more than its matches."""

    def __init__(self, column: pd.Series) -> None:
        self._name = column.name
        self._numbers = _as_numbers(column)
        self._has_numbers = bool(np.isfinite(self._numbers).any())

        # A cell such as `Comedy|Horror` matches its whole text, and each of its parts.
        texts = column.map(_normalise).reset_index(drop=True)
        terms = pd.concat([texts, texts.str.split(_SEPARATORS).explode().str.strip()])
        rows = terms.index.to_numpy()
        self._rows_by_term = {
            str(term): rows[entries] for term, entries in terms.groupby(terms).indices.items()
        }

    def matching(self, values: set[str]) -> np.ndarray:
        """Mark the rows that meet all the bounds among `values`, and equal any of the others."""
        # In a column of words, a text such as `<20` is a value like any other.
        bounds = set()
        if self._has_numbers:
            bounds = {value for value in values if value.startswith(("<", ">"))}

        if bounds and bounds == values:
            is_match = np.ones(len(self._numbers), np.bool_)
        else:
            is_match = self._equal_to_any(values - bounds)
        for bound in bounds:
            meets_bound = Threshold.parse(bound)(self._numbers)
            meets_bound[self._rows_by_term.get(_normalise(bound), [])] = True  # the same text
            is_match &= meets_bound
        return is_match

    def _equal_to_any(self, values: set[str]) -> np.ndarray:
        """Match values as text, and those that match no text as numbers."""
        is_match = np.zeros(len(self._numbers), np.bool_)
        unmatched = []
        for value in values:
            if _normalise(value) in self._rows_by_term:
                is_match[self._rows_by_term[_normalise(value)]] = True
            else:
                unmatched.append(value)

        if unmatched and self._has_numbers:
            is_match |= np.isin(self._numbers, _as_numbers(unmatched))
        elif unmatched:
            self._warn_of_unknown(min(unmatched))
        return is_match

    def _warn_of_unknown(self, value: str) -> None:
        rows = self._rows_by_term
        common_terms = heapq.nlargest(_MAX_SUGGESTIONS, rows, key=lambda term: len(rows[term]))
        hint = suggest(_normalise(value), common_terms)
        logger.warning("No item has the %s %.80r. %s", self._name, value, hint)


def _as_numbers(texts: pd.Series | list[str]) -> np.ndarray:
    return cells.parse(pd.Index(texts))[0]


def _normalise(text: str) -> str:
    return text.strip().casefold()
