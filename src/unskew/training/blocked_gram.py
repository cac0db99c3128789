"""Products of tall matrices that stand side by side, on all cores and without joining them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unskew.kernels.arrays import Array, concatenate, to_device_of, to_numpy, zeros_on_device_of
from unskew.training.workers import Workers

_ROWS_IN_CACHE, _ROWS_ON_A_GPU = 1 << 11, 1 << 19


def gram_of(arrays: Sequence[Array]) -> np.ndarray:
    return np.array(_by_blocks(arrays, lambda _, block: to_numpy(block.T @ block)), float).sum(0)


def rotated(arrays: Sequence[Array], matrix: np.ndarray) -> Array:
    """Times the matrix."""
    first = arrays[0]
    out, matrix = (
        zeros_on_device_of(first, len(first), matrix.shape[1]),
        to_device_of(first, matrix),
    )
    _by_blocks(arrays, lambda run, block: out.__setitem__(run, block @ matrix))
    return out


def _by_blocks(arrays: Sequence[Array], work: Callable[[slice, Array], Any]) -> list[Any]:
    size, threads = (
        (_ROWS_IN_CACHE, None) if isinstance(arrays[0], np.ndarray) else (_ROWS_ON_A_GPU, 1)
    )
    runs = [slice(start, start + size) for start in range(0, len(arrays[0]), size)]
    return Workers(threads).map(
        lambda run: work(run, concatenate([a[run] for a in arrays], 1)), runs
    )
