"""Assign rows to splits by hashing their keys, so that a row keeps its part as the data grows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def hash_partitions(keys: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """Return the index of each key's share, or the number of shares if it falls in none."""
    if keys.dtype.kind == "U":
        keys = keys.astype(object)  # pandas hashes strings only as objects
    salt = pd.util.hash_array(np.array([seed + 1], np.uint64))  # 0 would hash to 0
    uniforms = pd.util.hash_array(pd.util.hash_array(keys) ^ salt) / 2.0**64
    return np.searchsorted(np.cumsum(shares), uniforms, side="right")
