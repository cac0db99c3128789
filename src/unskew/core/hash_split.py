"""A row's lot, drawn from its key alone, so that it keeps its side of a split as the data grows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def hash_partitions(keys: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """For each key, the index of its share, or the number of shares if it falls in none."""
    salt = pd.util.hash_array(np.array([seed + 1], np.uint64))
    hashes = pd.util.hash_array(keys.astype(object) if keys.dtype.kind == "U" else keys)
    lots = pd.util.hash_array(hashes ^ salt) / 2.0**64
    return np.searchsorted(np.cumsum(shares), lots, side="right")
