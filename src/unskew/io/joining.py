"""One column out of many batches, in little memory: text is encoded as it comes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from unskew.io import cells

TEXT = pd.ArrowDtype(pa.string())
"""How a file's reader hands over text that is still to be encoded."""
_FEWEST_AT_ONCE = 1 << 22
_MOST_DIGITS = 15
"""A float holds as many."""


class JoinedColumn:
    """With `keeps_numerals`, a column of numbers stays Arrow text, which casts fastest."""

    def __init__(self, keeps_numerals: bool = False) -> None:
        self._keeps_numerals = keeps_numerals
        self._parts: list[pd.Series | np.ndarray] = []
        """Cells as they came or, in an array, positions among the texts."""
        self._texts = pa.array([], pa.string())
        self._waiting: list[pa.Array] = []
        self._empty = pd.Series([], dtype=object)

    def add(self, part: pd.Series) -> None:
        if part.dtype == TEXT and not (part.empty or self._waiting or len(self._texts)):
            part = _as_whole_numbers(part)
        if part.empty:
            if part.dtype != TEXT:
                self._empty = part
        elif part.dtype == TEXT:
            self._waiting += part.array.__arrow_array__().chunks
            self._keeps_numerals = self._keeps_numerals and _starts_with_numerals(part)
            # Each round hashes the known texts again, so it waits for many more than those.
            is_due = sum(map(len, self._waiting)) > max(_FEWEST_AT_ONCE, 4 * len(self._texts))
            if is_due and not self._keeps_numerals:
                self._encode()
        else:
            self._encode()
            self._parts.append(part)
            if len(self._parts) > 1:
                self._parts[-2:] = map(_narrowed, self._parts[-2:])

    def whole(self) -> pd.Series:
        """Text comes as categories, and so do parts of different types. The parts are let go."""
        if self._keeps_numerals and self._waiting and not self._parts:
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array(self._waiting)))
        self._encode()
        parts = self._parts or [self._empty]
        self._parts = []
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
        self._texts = chunks[-1].dictionary
        self._waiting = []


def _as_whole_numbers(part: pd.Series) -> pd.Series:
    """Cast text that a number gives back unchanged, which 007 is not. Numbers index far faster."""
    texts = part.array.__arrow_array__()
    if texts.null_count or not compute.all(compute.ascii_is_decimal(texts[:100])).as_py():
        return part
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        chunks = list(pool.map(_whole_numbers_in, filter(len, texts.chunks)))
    if any(chunk is None for chunk in chunks):
        return part
    numbers = np.concatenate([chunk for chunk in chunks if chunk is not None])
    if len(numbers) < _FEWEST_AT_ONCE:  # only a large column is worth keeping narrow
        numbers = numbers.astype(np.int64)
    return pd.Series(numbers, copy=False)


def _whole_numbers_in(chunk: pa.Array) -> np.ndarray | None:
    _, offset_buffer, character_buffer = chunk.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(chunk) + 1, 4 * chunk.offset)
    lengths = np.diff(offsets)
    if lengths.min() == 0 or lengths.max() > _MOST_DIGITS:
        return None
    characters = np.frombuffer(character_buffer, np.uint8)
    used = characters[offsets[0] : offsets[-1]]
    is_padded = (characters.take(offsets[:-1]) == ord("0")) & (lengths > 1)
    if used.min() < ord("0") or used.max() > ord("9") or is_padded.any():
        return None
    return chunk.cast(pa.int32() if lengths.max() < 10 else pa.int64()).to_numpy()


def _starts_with_numerals(part: pd.Series) -> bool:
    top = part.array.__arrow_array__()[:100]
    return bool(compute.any(compute.match_substring_regex(top, r"^-?\d+(\.\d+)?$")).as_py())


def _narrowed(part: pd.Series | np.ndarray) -> pd.Series | np.ndarray:
    if part.dtype == np.int64 and -(2**31) <= part.min() <= part.max() < 2**31:
        return part.astype(np.int32)
    return part


def _are_alike(parts: Sequence[pd.Series]) -> bool:
    """Whole numbers are not like floats, among which long ids would lose digits."""
    kinds = {"whole" if part.dtype.kind == "i" else part.dtype for part in parts}
    return len(kinds) == 1


def _mixed(parts: Sequence[pd.Series | np.ndarray], texts: pd.Index) -> pd.Series:
    names = [texts]
    codes = []
    for part in parts:
        if isinstance(part, pd.Series):
            positions, distinct = cells.distinct(part)
            part = np.where(positions < 0, -1, positions + np.int32(sum(map(len, names))))
            names.append(distinct)
        codes.append(part)
    merged, distinct = pd.factorize(np.concatenate([index.to_numpy(object) for index in names]))
    places = np.append(merged, -1).astype(np.int32)[np.concatenate(codes)]
    return pd.Series(pd.Categorical.from_codes(places, pd.Index(distinct, dtype=object)))
