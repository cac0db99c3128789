"""Top-k selection with a heap. Every list that the CPU makes comes from `top_k`.

Ties go to the earlier column, so a short list is always the start of a longer one.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from unskew.logs.scorers.kernels import Csr, compiled, csr, in_parallel, spans

_PRODUCT_ROWS_PER_BLOCK = 2048


class Exclusions(NamedTuple):
    """The columns to leave out of each list, as rows of a CSR pattern."""

    starts: np.ndarray
    columns: np.ndarray
    rows: np.ndarray
    """The pattern's row for each row of scores. −1 is the last."""


class TopK(NamedTuple):
    """Lists, best first, as two arrays of shape rows × k."""

    indices: np.ndarray
    """−1 where a list has run out."""
    values: np.ndarray
    """−∞ where a list has run out."""

    @classmethod
    def concatenate(cls, blocks: Iterable["TopK"]) -> "TopK":
        indices, values = zip(*blocks, strict=True)
        return cls(np.concatenate(indices), np.concatenate(values))


def top_k(scores: np.ndarray, k: int, excluded: Exclusions | None = None) -> TopK:
    """Select the `k` highest scores of each row, skipping −∞ and the excluded columns.

    `scores` must be writable, and is left as it was.
    """
    n_rows, n_columns = scores.shape
    if excluded is None:
        one_empty_row = np.zeros(2, np.int32)
        excluded = Exclusions(one_empty_row, np.zeros(0, np.int32), np.zeros(n_rows, np.int32))

    indices = np.full((n_rows, min(k, n_columns)), -1, np.int32)
    _select_rows(np.ascontiguousarray(scores, np.float32), *excluded, indices)
    values = scores[np.arange(n_rows)[:, None], indices]
    values[indices < 0] = -np.inf
    return TopK(indices, values)


def top_positive(matrix: Csr, k: int) -> np.ndarray:
    """Return the columns of each sparse row's `k` largest positive entries, in no order."""
    columns = np.full((len(matrix[0]) - 1, k), -1, np.int32)
    _select_sparse_rows(matrix, np.zeros(columns.shape, np.float32), columns)
    return columns


@compiled
def _select_sparse_rows(matrix: Csr, heaps: np.ndarray, out: np.ndarray) -> None:
    starts, columns, values = matrix
    for row in range(len(out)):
        _push_all(values[starts[row] : starts[row + 1]], heaps[row], out[row])
        for slot in range(out.shape[1]):
            if out[row, slot] >= 0:
                out[row, slot] = columns[starts[row] + out[row, slot]]


@compiled
def _select_rows(
    scores: np.ndarray, starts: np.ndarray, columns: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    heap = np.empty(out.shape[1], np.float32)
    for row in range(len(scores)):
        row_scores = scores[row]
        excluded = columns[starts[:-1][rows[row]] : starts[1:][rows[row]]]

        # Masking and restoring a few scores is cheaper than testing every column in the scan.
        masked_scores = np.empty(len(excluded), np.float32)
        for entry in range(len(excluded)):
            masked_scores[entry] = row_scores[excluded[entry]]
        for column in excluded:
            row_scores[column] = -np.inf

        heap[:] = -np.inf
        _push_all(row_scores, heap, out[row])
        _sort_descending(heap, out[row])

        for entry in range(len(excluded)):
            row_scores[excluded[entry]] = masked_scores[entry]


@compiled
def _push_all(values: np.ndarray, heap: np.ndarray, indices: np.ndarray) -> None:
    """Keep the largest values in a min-heap, and their indices in the same order."""
    least = heap[0]
    for index in range(len(values)):
        if values[index] > least:
            _replace_root(heap, indices, values[index], index)
            least = heap[0]


@compiled
def _sort_descending(heap: np.ndarray, indices: np.ndarray) -> None:
    """Heapsort: move the least of the remaining entries to their end, again and again."""
    for last in range(len(heap) - 1, 0, -1):
        value = heap[last]
        index = indices[last]
        heap[last] = heap[0]
        indices[last] = indices[0]
        _replace_root(heap[:last], indices, value, index)


@compiled
def _replace_root(heap: np.ndarray, indices: np.ndarray, value: float, index: int) -> None:
    """Drop the heap's least entry, and sift a new one down to its place."""
    node = 0
    while 2 * node + 1 < len(heap):
        child = 2 * node + 1
        right = child + 1
        if right < len(heap) and _is_worse(
            heap[right], indices[right], heap[child], indices[child]
        ):
            child = right
        if not _is_worse(heap[child], indices[child], value, index):
            break
        heap[node] = heap[child]
        indices[node] = indices[child]
        node = child
    heap[node] = value
    indices[node] = index


@compiled
def _is_worse(value: float, index: int, other_value: float, other_index: int) -> bool:
    return value < other_value or (value == other_value and index > other_index)


def pruned_product(left: sparse.csr_array, right: sparse.csr_array, k: int) -> sparse.csr_array:
    """Multiply two non-negative sparse matrices, keeping the `k` largest entries of each row."""
    n_columns = right.shape[1]
    right_arrays = csr(right)

    def multiply(rows: slice) -> sparse.csr_array:
        n_rows = rows.stop - rows.start
        columns = np.zeros((n_rows, k), np.int32)
        values = np.zeros((n_rows, k), np.float32)
        _pruned_product(csr(left[rows]), right_arrays, n_columns, columns, values)
        is_filled = values > 0
        starts = np.append(0, is_filled.sum(1).cumsum()).astype(np.int32)
        arrays = values[is_filled], columns[is_filled], starts
        return sparse.csr_array(arrays, (n_rows, n_columns))

    blocks = spans(left.shape[0], _PRODUCT_ROWS_PER_BLOCK)
    return sparse.vstack(in_parallel(multiply, blocks), "csr")


@compiled
def _pruned_product(
    left: Csr, right: Csr, n_columns: int, out_columns: np.ndarray, out_values: np.ndarray
) -> None:
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    sums = np.zeros(n_columns, np.float32)
    nonzero_columns = np.zeros(n_columns + 1, np.uint32)
    nonzero_sums = np.empty_like(sums)
    for row in range(len(out_columns)):
        n_nonzero = 0
        for entry in range(left_starts[row], left_starts[row + 1]):
            inner = left_columns[entry]
            for index in range(right_starts[inner], right_starts[inner + 1]):
                column = right_columns[index]
                term = left_values[entry] * right_values[index]
                # Without a branch: the slot is always written, but kept only for a new column.
                nonzero_columns[n_nonzero] = column
                n_nonzero += sums[column] == 0 and term > 0
                sums[column] += term

        for slot in range(n_nonzero):
            nonzero_sums[slot] = sums[nonzero_columns[slot]]
            sums[nonzero_columns[slot]] = 0
        _push_all(nonzero_sums[:n_nonzero], out_values[row], out_columns[row])
        for slot in range(out_columns.shape[1]):
            out_columns[row, slot] = nonzero_columns[out_columns[row, slot]]
