"""Products of X = [A | B | ...], for tall matrices, in blocks of rows and without forming X."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unskew.kernels.arrays import Array, concatenate, to_device_of, to_numpy, zeros_on_device_of
from unskew.training.workers import Workers

_CPU_BLOCK_ROWS = 1 << 11  # so that a block fits the cache
_GPU_BLOCK_ROWS = 1 << 19


def blocked_gram(arrays: Sequence[Array]) -> np.ndarray:
    """Return XᵀX. The blocks' products are added up in float64."""
    block_grams = _map_blocks(arrays, lambda _, block: to_numpy(block.T @ block))
    return np.array(block_grams, np.float64).sum(0)


def blocked_matmul(arrays: Sequence[Array], matrix: np.ndarray) -> Array:
    """Return X @ matrix, on the device of X."""
    first = arrays[0]
    product = zeros_on_device_of(first, len(first), matrix.shape[1])
    right = to_device_of(first, matrix)

    def multiply(rows: slice, block: Array) -> None:
        product[rows] = block @ right

    _map_blocks(arrays, multiply)
    return product


def _map_blocks(arrays: Sequence[Array], function: Callable[[slice, Array], Any]) -> list[Any]:
    """Call `function(rows, X[rows])` for each block of rows: on a CPU, on all cores."""
    if isinstance(arrays[0], np.ndarray):
        block_size = _CPU_BLOCK_ROWS
        workers = Workers()
    else:
        block_size = _GPU_BLOCK_ROWS
        workers = Workers(threads=1)

    def apply(rows: slice) -> Any:
        return function(rows, concatenate([array[rows] for array in arrays], axis=1))

    starts = range(0, len(arrays[0]), block_size)
    return workers.map(apply, [slice(start, start + block_size) for start in starts])
