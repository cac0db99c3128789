"""Items' features as the user wrote them, to filter lists by and to show beside them."""

import heapq
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from unskew.core import storage
from unskew.errors import ConfigError, suggest
from unskew.io import cells
from unskew.io.threshold import Threshold

logger = logging.getLogger(__name__)

_MOST_COLUMNS = 40
_SEPARATORS = re.compile(r"[|;,]")


class ItemTable:
    def __init__(self, frame: pd.DataFrame) -> None:
        """Its cells are text, and its first column holds the ids."""
        self._frame = frame.drop_duplicates(frame.columns[0])
        self._ids = pd.Index(self._frame.iloc[:, 0], dtype=object)
        self._indexes: dict[str, _FeatureIndex] = {}

    @classmethod
    def kept(cls, frame: pd.DataFrame) -> Self:
        """A wide table is mostly an embedding, which no one filters by. Its words come first."""
        numeric = [np.isfinite(cells.parse(pd.Index(frame[name][:20]))[0]).all() for name in frame]
        order = np.argsort([False, *numeric[1:]], kind="stable")
        return cls(frame.iloc[:, np.sort(order[:_MOST_COLUMNS])].rename(columns=str))

    def matching(self, where: Mapping[str, Any]) -> np.ndarray:
        """The ids of the items that have, in every named column, one of its values.

        A value such as `<20` is a bound, and every bound must hold.
        """
        kept = np.ones(len(self._ids), np.bool_)
        for name, wanted in where.items():
            header = self._header(name)
            if header not in self._indexes:
                self._indexes[header] = _FeatureIndex(self._frame[header])
            values = wanted if is_list_like(wanted) else [wanted]
            kept &= self._indexes[header].matching({str(value).strip() for value in values})
        return self._ids[kept].to_numpy()

    def beside(self, lists: pd.DataFrame, ids: str, show: str | Sequence[str]) -> pd.DataFrame:
        """The lists, with further columns about the items in their column `ids`."""
        rows, added = self._ids.get_indexer(lists[ids]), {}
        for header in map(self._header, show.split(",") if isinstance(show, str) else show):
            values = np.where(rows >= 0, self._frame[header].to_numpy()[rows], "")
            added[f"item_{header}" if header in lists else header] = values
        return lists.assign(**added)

    def stored(self) -> dict[str, np.ndarray]:
        columns = enumerate(self._frame.items())
        return {str(at): storage.pack_ids([name, *column]) for at, (name, column) in columns}

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        columns = (storage.unpack_ids(arrays[str(at)]) for at in range(len(arrays)))
        return cls(pd.DataFrame({column[0]: column[1:] for column in columns}, dtype=object))

    def _header(self, name: str) -> str:
        headers = {_plain(header): header for header in self._frame.columns[1:]}
        if (plain := _plain(str(name))) not in headers:
            raise ConfigError(
                f"The items have no feature {name!r}. {suggest(name, headers.values())}"
            )
        return headers[plain]


class _FeatureIndex:
    """One column, parsed once, so that a filter costs little more than the rows that it finds."""

    def __init__(self, column: pd.Series) -> None:
        self._name = column.name
        self._numbers = cells.parse(pd.Index(column))[0]
        self._has_numbers = bool(np.isfinite(self._numbers).any())
        # A cell such as `Comedy|Horror` has each of its parts.
        whole = column.map(_plain).reset_index(drop=True)
        parts = pd.concat([whole, whole.str.split(_SEPARATORS).explode().str.strip()])
        rows = parts.index.to_numpy()
        self._rows = {str(part): rows[at] for part, at in parts.groupby(parts).indices.items()}

    def matching(self, values: set[str]) -> np.ndarray:
        # In a column of words, a text such as `<20` is a value like any other.
        bounds = {value for value in values if self._has_numbers and value.startswith(("<", ">"))}
        if bounds and bounds == values:
            found = np.ones(len(self._numbers), np.bool_)
        else:
            found = self._any_of(values - bounds)
        for bound in bounds:
            within = Threshold.parse(bound)(self._numbers)
            within[self._rows.get(_plain(bound), [])] = True
            found &= within
        return found

    def _any_of(self, values: set[str]) -> np.ndarray:
        """Numbers compare as numbers."""
        found = np.zeros(len(self._numbers), np.bool_)
        others = []
        for value in values:
            if _plain(value) in self._rows:
                found[self._rows[_plain(value)]] = True
            else:
                others.append(value)
        if others and not self._has_numbers:
            common = heapq.nlargest(30, self._rows, key=lambda part: len(self._rows[part]))
            hint = suggest(_plain(min(others)), common)
            logger.warning("No item has the %s %.80r. %s", self._name, min(others), hint)
        elif others:
            found |= np.isin(self._numbers, cells.parse(pd.Index(others))[0])
        return found


def _plain(text: str) -> str:
    return text.strip().casefold()
