"""A column as its file has it, with the views that inferring and applying a type both need."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from unskew.io import cells
from unskew.io.joining import TEXT

_COMMON_GAPS = pa.array(["", "NA", "N/A", "NULL", ".", "?", "\\N", "#N/A"])


class Distinct(NamedTuple):
    """The cells that occur. Each needs reading only once."""

    texts: list[str]
    counts: np.ndarray
    codes: np.ndarray
    """Each row's position in `texts`, or −1 for a null."""

    def by_row(self, values: Sequence[object] | np.ndarray, null: object) -> np.ndarray:
        return np.array([*values, null])[self.codes]


@dataclass(frozen=True, eq=False)
class RawColumn:
    name: str
    origin: str
    values: pd.Series
    labels: Mapping[str, str] = field(default_factory=dict)
    """The value label of each code."""
    categories: Sequence[str] | None = None
    """If the format says that the column is categorical, the order of its categories."""

    @property
    def where(self) -> str:
        return f"{self.origin}, {self.name!r}"

    @cached_property
    def distinct(self) -> Distinct:
        codes, values = cells.distinct(self.values)
        counts = np.bincount(codes[codes >= 0], minlength=len(values))
        # A frame's categories may be unused, and two cells may differ only in their padding.
        texts = np.array([cells.text_of(value) for value in values], object)
        texts[counts == 0] = None
        positions, merged = pd.factorize(texts)
        codes = np.append(positions, -1)[codes]
        return Distinct(list(merged), np.bincount(codes[codes >= 0], minlength=len(merged)), codes)

    @cached_property
    def floats(self) -> np.ndarray | None:
        """The numbers, with NaN for gaps, if every cell is as a program would write it."""
        if pd.api.types.is_numeric_dtype(self.values):
            return self.values.to_numpy(np.float64, na_value=np.nan)
        if self.values.dtype == TEXT:
            return _cast(self.values.array.__arrow_array__())
        return None

    def counts(self, sentinels: Collection[str]) -> dict[str, int]:
        """Count the cells, without those that are one of `sentinels`."""
        rows = zip(
            self.distinct.texts, self.distinct.counts, self.is_marked(sentinels), strict=True
        )
        return {text: int(count) for text, count, is_marked in rows if not is_marked}

    def is_marked(self, sentinels: Collection[str]) -> np.ndarray:
        """Mark the distinct cells that are one of `sentinels`, by text, number or label."""
        texts = self.distinct.texts
        if not sentinels:
            return np.zeros(len(texts), np.bool_)
        marked = cells.among(texts, sentinels)
        if self.labels:
            marked |= cells.among((self.labels.get(text, text) for text in texts), sentinels)
        numbers, _ = cells.plain_numbers(pd.Series(texts, dtype=object))
        return marked | np.isin(numbers, cells.parse(list(sentinels), words=False)[0])


def _cast(texts: pa.ChunkedArray) -> np.ndarray | None:
    is_gap = compute.is_in(texts, _COMMON_GAPS)
    if compute.any(is_gap).as_py():
        texts = compute.if_else(is_gap, None, texts)
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.float64()).to_numpy()
    return None
