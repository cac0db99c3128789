"""Items' features as the user wrote them, to filter lists by and to show beside them."""

import re
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from unskew.core import storage
from unskew.errors import ConfigError, suggest
from unskew.io import cells
from unskew.io.threshold import Threshold

_MOST_COLUMNS = 40
_SEPARATORS = re.compile(r"[|;,]")


class ItemTable:
    def __init__(self, frame: pd.DataFrame) -> None:
        """Its cells are text, and its first column holds the ids."""
        self._frame = frame.drop_duplicates(frame.columns[0])
        self._ids = pd.Index(self._frame.iloc[:, 0], dtype=object)
        self._parts: dict[str, dict[str, np.ndarray]] = {}

    @classmethod
    def kept(cls, frame: pd.DataFrame) -> Self:
        """A wide table is mostly an embedding, which no one filters by. Its words come first."""
        numeric = [np.isfinite(cells.parse(pd.Index(frame[name][:20]))[0]).all() for name in frame]
        order = np.argsort([False, *numeric[1:]], kind="stable")
        return cls(frame.iloc[:, np.sort(order[:_MOST_COLUMNS])].rename(columns=str))

    def matching(self, where: Mapping[str, object]) -> np.ndarray:
        """The ids of the items that have, in every named column, one of its values.

        A value such as `<20` is a bound, and every bound must hold.
        """
        kept = np.ones(len(self._ids), np.bool_)
        for name, wanted in where.items():
            values = wanted if isinstance(wanted, list | tuple | set) else [wanted]
            having = {text: np.zeros_like(kept) for text in (str(v).strip() for v in values)}
            for text, found in having.items():
                found[self._having(self._header(name), text)] = True
            bounds = [having.pop(text) for text in list(having) if text.startswith(("<", ">"))]
            either = [np.any(list(having.values()), 0)] if having or not bounds else []
            for found in bounds + either:
                kept &= found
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

    def _having(self, header: str, value: str) -> np.ndarray:
        """A cell such as `Comedy|Horror` has each of its parts. Numbers compare as numbers."""
        if header not in self._parts:
            whole = self._frame[header].map(_plain).reset_index(drop=True)
            parts = pd.concat([whole, whole.str.split(_SEPARATORS).explode().str.strip()])
            rows = parts.groupby(parts).indices.items()
            self._parts[header] = {str(part): parts.index[at].to_numpy() for part, at in rows}
        if (rows := self._parts[header].get(_plain(value))) is not None:
            return rows
        numbers = cells.parse(pd.Index(self._frame[header]))[0]
        if np.isfinite(numbers).any():
            if value.startswith(("<", ">")):
                return np.flatnonzero(Threshold.parse(value)(numbers))
            return np.flatnonzero(numbers == cells.parse(pd.Index([value]))[0][0])
        known = list(self._parts[header])
        hint = suggest(
            _plain(value), sorted(known, key=lambda v: -len(self._parts[header][v]))[:30]
        )
        raise ConfigError(f"No item has the {header} {value!r}. {hint}")


def _plain(text: str) -> str:
    return text.strip().casefold()
