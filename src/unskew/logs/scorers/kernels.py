"""Sparse products that NumPy lacks, and the threads that run them.

Each compiled loop runs on one core and releases the GIL.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeAlias, TypeVar

import numba
import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from unskew.jit import kernel

Part = TypeVar("Part")
Result = TypeVar("Result")
Csr: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A CSR matrix as compiled loops take it: int32 row starts, uint32 columns and float32 values."""

# These flags let sums be vectorised. Unlike plain `fastmath`, they keep infinities meaningful.
compiled = kernel(nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"})

_thread_pools = cache(ThreadpoolController)
_SCORES_PER_BLOCK = 1 << 22
_MIN_USERS_PER_BLOCK = 8
_MAX_USERS_PER_BLOCK = 512
_PRODUCT_ROWS_PER_BLOCK = 4096
_MAX_THREADS = 16
"""Each thread holds a block of scores, so memory grows with their number."""


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS rounds by its number of threads, and a search can turn that into another model."""
    return _thread_pools().limit(limits=1, user_api="blas")


def in_parallel(work: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """Map `work` over the parts in threads.

    BLAS gets one core for each part, so results do not depend on the number of cores.
    """
    parts = list(parts)
    if len(parts) < 2:
        return [work(part) for part in parts]
    with one_blas_thread():
        pool = ThreadPoolExecutor(min(_MAX_THREADS, numba.config.NUMBA_NUM_THREADS))
        try:
            return list(pool.map(work, parts))
        finally:
            pool.shutdown(cancel_futures=True)  # so that an interrupt need not wait for the rest


def by_blocks(work: Callable[[slice], Result], n_users: int, n_items: int) -> list[Result]:
    """Map `work` over blocks of users, so that memory does not grow with their number.

    With no users, `work` gets one empty block, so that the results can always be concatenated.
    """
    size = min(max(_SCORES_PER_BLOCK // n_items, _MIN_USERS_PER_BLOCK), _MAX_USERS_PER_BLOCK)
    if n_users == 0:
        return [work(slice(0, 0))]
    return in_parallel(work, spans(n_users, size))


def spans(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def csr(matrix: sparse.csr_array) -> Csr:
    """Return a matrix's arrays in the types that the loops are compiled for."""
    starts = matrix.indptr.astype(np.int32, copy=False)
    # Unsigned indices spare Numba the check for negative ones.
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return starts, columns, matrix.data.astype(np.float32, copy=False)


@compiled
def add_sparse_product(left: Csr, right: Csr, out: np.ndarray) -> None:
    """Add left · right to the dense matrix `out`."""
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    for row in range(len(out)):
        sums = out[row]
        for entry in range(left_starts[row], left_starts[row + 1]):
            factor = left_values[entry]
            start = right_starts[left_columns[entry]]
            end = right_starts[left_columns[entry] + 1]
            columns = right_columns[start:end]
            values = right_values[start:end]
            for index in range(len(columns)):
                sums[columns[index]] += factor * values[index]


@compiled
def add_dense_product(left: Csr, right: np.ndarray, first_row: int, out: np.ndarray) -> None:
    """Add left[first_row : first_row + len(out)] · right to `out`."""
    starts, columns, values = left
    for row in range(len(out)):
        sums = out[row]
        for entry in range(starts[first_row + row], starts[first_row + row + 1]):
            factor = values[entry]
            vector = right[columns[entry]]
            for index in range(len(sums)):
                sums[index] += factor * vector[index]


def times_dense(left: sparse.csr_array, right: np.ndarray) -> np.ndarray:
    """Multiply a sparse by a dense matrix in threads, in single precision."""
    product = np.zeros((left.shape[0], right.shape[1]), np.float32)
    left_arrays = csr(left)
    right = np.ascontiguousarray(right, np.float32)

    def fill(rows: slice) -> None:
        add_dense_product(left_arrays, right, rows.start, product[rows])

    in_parallel(fill, spans(len(product), _PRODUCT_ROWS_PER_BLOCK))
    return product
