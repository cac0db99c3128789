"""Scores for a few items of each user, at a cost that does not grow with the catalogue.

A sparse row's columns are distinct, and in no order. In a matrix of items, −1 is padding.
"""

from collections.abc import Sequence

import numpy as np

from unskew.logs.scorers.kernels import Csr, compiled


def sparse_product(left: Csr, right: Csr, scale: np.ndarray) -> Csr:
    """Return left · right · diag(scale)."""
    left_starts, left_columns, _ = left
    right_starts = right[0]
    lengths = right_starts[left_columns + 1] - right_starts[left_columns]
    n_terms = np.diff(np.append(0, lengths.cumsum())[left_starts])
    capacity = np.minimum(n_terms, len(scale)).sum() + 1
    starts = np.zeros_like(left_starts)
    columns = np.empty(capacity, np.uint32)
    values = np.empty(capacity, np.float32)
    sums = np.zeros_like(scale)
    _multiply(left, right, scale, sums, np.zeros(len(scale), np.uint8), (starts, columns, values))
    return starts, columns[: starts[-1]], values[: starts[-1]]


def weighted_sum(matrices: Sequence[Csr], factors: Sequence[np.ndarray], ones: np.ndarray) -> Csr:
    """Add matrices up, each with a factor for each row. `ones` has a 1 for each column."""
    starts, columns, values = zip(*matrices, strict=True)
    lengths = np.concatenate([np.diff(each) for each in starts])
    stacked_starts = np.append(0, lengths.cumsum()).astype(np.int32)
    stacked = stacked_starts, np.concatenate(columns), np.concatenate(values)

    stacked_rows = np.arange(len(lengths), dtype=np.uint32).reshape(len(matrices), -1).T
    selection = (
        np.arange(0, len(lengths) + 1, len(matrices), dtype=np.int32),
        stacked_rows.ravel(),
        np.column_stack(factors).astype(np.float32).ravel(),
    )
    return sparse_product(selection, stacked, ones)


@compiled
def _multiply(
    left: Csr, right: Csr, scale: np.ndarray, sums: np.ndarray, is_listed: np.ndarray, out: Csr
) -> None:
    left_starts, left_columns, left_values = left
    right_starts, right_columns, right_values = right
    starts, columns, values = out
    end = np.uint32(0)  # unsigned, and loops over slices, spare Numba its checks for negatives
    for row in range(len(starts) - 1):
        for entry in range(left_starts[row], left_starts[row + 1]):
            factor = left_values[entry]
            inner = left_columns[entry]
            targets = right_columns[right_starts[inner] : right_starts[inner + 1]]
            weights = right_values[right_starts[inner] : right_starts[inner + 1]]
            for index in range(len(targets)):
                column = targets[index]
                # Without a branch: the slot is always written, but kept only for a new column.
                columns[end] = column
                end = np.uint32(end + (is_listed[column] ^ 1))
                is_listed[column] = 1
                sums[column] += factor * weights[index]

        row_columns = columns[starts[row] : end]
        row_values = values[starts[row] : end]
        for slot in range(len(row_columns)):
            column = row_columns[slot]
            row_values[slot] = sums[column] * scale[column]
            sums[column] = 0
            is_listed[column] = 0
        starts[row + 1] = end


@compiled
def add_to_columns(matrix: Csr, places: np.ndarray, out: np.ndarray) -> None:
    """Add the entries of each column c to the column places[c] of `out`."""
    starts, columns, values = matrix
    for row in range(len(out)):
        row_columns = columns[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        sums = out[row]
        for entry in range(len(row_columns)):
            sums[places[row_columns[entry]]] += row_values[entry]


@compiled
def add_squared_norms(matrix: Csr, out: np.ndarray) -> None:
    starts, _, values = matrix
    for row in range(len(out)):
        total = np.float32(0)
        row_values = values[starts[row] : starts[row + 1]]
        for entry in range(len(row_values)):
            total += row_values[entry] * row_values[entry]
        out[row] += total


@compiled
def add_entries(matrix: Csr, items: np.ndarray, zeros: np.ndarray, out: np.ndarray) -> None:
    """Add each row's entries at its `items` to `out`. `zeros` is a spare row, one longer."""
    starts, columns, values = matrix
    for row in range(len(items)):
        row_columns = columns[starts[row] : starts[row + 1]]
        row_values = values[starts[row] : starts[row + 1]]
        for entry in range(len(row_columns)):
            zeros[row_columns[entry]] = row_values[entry]
        for place in range(items.shape[1]):
            out[row, place] += zeros[items[row, place]]
        for entry in range(len(row_columns)):
            zeros[row_columns[entry]] = 0


@compiled
def add_inner_products(
    users: np.ndarray, vectors: np.ndarray, scale: np.ndarray, items: np.ndarray, out: np.ndarray
) -> None:
    """Add each user's inner products with their `items`' vectors, times those items' scale."""
    for row in range(len(items)):
        user = users[row]
        for place in range(items.shape[1]):
            item = items[row, place]
            if item >= 0:
                vector = vectors[item]
                total = np.float32(0)
                for d in range(len(user)):
                    total += user[d] * vector[d]
                out[row, place] += total * scale[item]
