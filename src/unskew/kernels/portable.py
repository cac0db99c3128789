"""The kernels in plain PyTorch, for any device. None of them makes the host wait for it."""

from collections.abc import Callable

import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from unskew.kernels.pattern import Pattern

# Bounds the rows that `sampled_product` copies out at once: 128 MB for each operand.
_GATHERED_FLOATS = 1 << 25


def sparse_product(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    """Return `A @ dense`, where A holds `values` at the pattern's entries."""
    return functional.embedding_bag(
        pattern.cols,
        dense.detach(),
        pattern.starts.int(),
        mode="sum",
        per_sample_weights=values.detach(),
        include_last_offset=True,
    )


def multiplier(matrix: sparse.csr_array, device: torch.device) -> Callable[[Tensor], Tensor]:
    """Copy the matrix to the device once, and return a function that computes `matrix @ dense`."""
    starts = torch.tensor(matrix.indptr, dtype=torch.int32, device=device)
    cols = torch.tensor(matrix.indices, dtype=torch.int32, device=device)
    values = torch.tensor(matrix.data, dtype=torch.float32, device=device)
    pattern = Pattern(matrix.shape, starts, cols)
    return lambda dense: sparse_product(pattern, values, dense)


def sampled_product(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right.T` at the pattern's entries."""
    out = left.new_empty(len(pattern))
    chunk_size = max(1, _GATHERED_FLOATS // max(1, left.shape[1]))
    for start in range(0, len(pattern), chunk_size):
        chunk = slice(start, start + chunk_size)
        products = take(left, pattern.rows[chunk]).mul_(take(right, pattern.cols[chunk]))
        torch.sum(products, dim=1, out=out[chunk])
    return out


def sampled_sum(pattern: Pattern, by_row: Tensor, by_col: Tensor) -> Tensor:
    """Return `by_row[:, None] + by_col` at the pattern's entries."""
    return take(by_row, pattern.rows) + take(by_col, pattern.cols)


def margins(pattern: Pattern, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row sums and the column sums."""
    # `index_add_` would use atomics, whose order varies between runs.
    transposed, order = pattern.transposed
    return _row_sums(pattern, values), _row_sums(transposed, take(values, order))


def take(values: Tensor, order: Tensor) -> Tensor:
    """Return `values[order]`."""
    return values.index_select(0, order)


def _row_sums(pattern: Pattern, values: Tensor) -> Tensor:
    return sparse_product(pattern, values, values.new_ones(pattern.shape[1], 1))[:, 0]
