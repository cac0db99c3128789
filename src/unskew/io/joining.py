"""One column out of many batches, in little memory: text is encoded as it comes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from unskew.io import cells

TEXT = pd.ArrowDtype(pa.string())
"""How a file's reader hands over text that is still to be encoded."""
_FEWEST_AT_ONCE = 1 << 22


class JoinedColumn:
    def __init__(self) -> None:
        self._parts: list[pd.Series | np.ndarray] = []
        """Cells as they came or, in an array, positions among the texts."""
        self._texts = pa.array([], pa.string())
        self._waiting: list[pa.Array] = []
        self._empty = pd.Series([], dtype=object)

    def add(self, part: pd.Series) -> None:
        if part.empty:
            self._empty = self._empty if part.dtype == TEXT else part
        elif part.dtype == TEXT:
            self._waiting += part.array.__arrow_array__().chunks
            # Each round hashes the known texts again, so it waits for many more than those.
            if sum(map(len, self._waiting)) > max(_FEWEST_AT_ONCE, 4 * len(self._texts)):
                self._encode()
        else:
            self._encode()
            self._parts.append(part)
            if len(self._parts) > 1:
                self._parts[-2:] = map(_narrowed, self._parts[-2:])

    def whole(self) -> pd.Series:
        """Text comes as categories, and so do parts of different types. The parts are let go."""
        self._encode()
        parts, self._parts = self._parts or [self._empty], []
        texts = pd.Index(self._texts.to_numpy(zero_copy_only=False), dtype=object)
        typed = [part for part in parts if isinstance(part, pd.Series)]
        if not typed:
            return pd.Series(pd.Categorical.from_codes(np.concatenate(parts), texts), copy=False)
        if len(typed) == len(parts) and _are_alike(typed):
            column = pd.concat(typed, ignore_index=True) if typed[1:] else typed[0]
            return column.set_axis(range(len(column)), copy=False)
        return _mixed(parts, texts)

    def _encode(self) -> None:
        if not self._waiting:
            return
        # The known texts go first, and so keep their positions.
        chunks = pa.chunked_array([self._texts, *self._waiting]).dictionary_encode().chunks
        codes = np.concatenate([chunk.indices.fill_null(-1).to_numpy() for chunk in chunks])
        self._parts.append(codes[len(self._texts) :])
        self._texts, self._waiting = chunks[-1].dictionary, []


def _narrowed(part: pd.Series | np.ndarray) -> pd.Series | np.ndarray:
    wide = part.dtype == np.int64 and -(2**31) <= part.min() <= part.max() < 2**31
    return part.astype(np.int32) if wide else part


def _are_alike(parts: Sequence[pd.Series]) -> bool:
    """Whole numbers are not like floats, among which long ids would lose digits."""
    kinds = {"whole" if part.dtype.kind == "i" else part.dtype for part in parts}
    return len(kinds) == 1


def _mixed(parts: Sequence[pd.Series | np.ndarray], texts: pd.Index) -> pd.Series:
    names, codes = [texts], []
    for part in parts:
        if isinstance(part, pd.Series):
            own, distinct = cells.distinct(part)
            part = np.where(own < 0, -1, own + np.int32(sum(map(len, names))))
            names.append(distinct)
        codes.append(part)
    merged, distinct = pd.factorize(np.concatenate([own.to_numpy(object) for own in names]))
    places = np.append(merged, -1).astype(np.int32)[np.concatenate(codes)]
    return pd.Series(pd.Categorical.from_codes(places, pd.Index(distinct, dtype=object)))
