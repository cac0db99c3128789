"""Estimate how many of some rows are in a set, without keeping the set or naming any of them."""

import math
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

_MOST_COPIES = 0.02
"""Where more rows have an exact copy, other cases match them by chance, and a match says little."""
_STANDARD_ERRORS = 4
_LEAST_SHARE = 0.05
_BLOCK = 1_000_000


@dataclass(frozen=True, eq=False)
class RowSketch:
    """A Bloom filter (Bloom, 1970) with one hash, which is half full on purpose.

    Half of all other rows match it too. So it shows a file's overlap, and no one row's membership.
    """

    bits: np.ndarray
    """Packed, eight to a byte."""

    @classmethod
    def of(cls, values: np.ndarray) -> Self | None:
        """Sketch the rows of `values`. Return None if they are too alike to tell apart."""
        hashes = _hashes(values)
        if len(np.unique(hashes)) < (1 - _MOST_COPIES) * len(hashes):
            return None
        n_bits = 8 * math.ceil(len(hashes) / math.log(2) / 8)
        bits = np.zeros(n_bits, np.bool_)
        bits[hashes % n_bits] = True
        return cls(np.packbits(bits))

    def overlap(self, values: np.ndarray) -> float:
        """Estimate the share of these rows that were sketched: 0 if chance could explain it."""
        bits = np.unpackbits(self.bits)
        hashes = np.unique(_hashes(values))
        by_chance = bits.mean()
        if by_chance == 1:
            return 0.0
        excess = bits[hashes % len(bits)].mean() - by_chance
        standard_error = math.sqrt(by_chance * (1 - by_chance) / len(hashes))
        share = float(excess / (1 - by_chance))
        if excess < _STANDARD_ERRORS * standard_error or share < _LEAST_SHARE:
            return 0.0
        return share


def _hashes(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    hashes: list[int] = []
    for block in np.array_split(flat, 1 + flat.size // _BLOCK):
        # NaN and zero each have several encodings.
        canonical = np.where(np.isnan(block), np.inf, block + 0).astype("<f4", order="C")
        hashes.extend(map(zlib.crc32, canonical))
    return np.array(hashes, np.int64)
