"""The kernels in plain PyTorch, for any device. None of them makes the host wait for it."""

from collections.abc import Callable

import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from unskew.kernels.pattern import Pattern

_GATHERED_FLOATS = 1 << 25
"""Bounds the rows that `sampled_product` copies out at once: 128 MB for each operand."""


def sparse_product(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    return functional.embedding_bag(
        pattern.cols,
        dense.detach(),
        pattern.starts.int(),
        mode="sum",
        per_sample_weights=values.detach(),
        include_last_offset=True,
    )


def multiplier(matrix: sparse.csr_array, device: torch.device) -> Callable[[Tensor], Tensor]:
    """Sends the matrix to the device once, to multiply dense ones by it there."""
    starts, cols = (
        torch.tensor(at, dtype=torch.int32, device=device) for at in (matrix.indptr, matrix.indices)
    )
    values, pattern = (
        torch.tensor(matrix.data, dtype=torch.float32, device=device),
        Pattern(matrix.shape, starts, cols),
    )
    return lambda dense: sparse_product(pattern, values, dense)


def sampled_product(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    out = left.new_empty(len(pattern))
    size = max(1, _GATHERED_FLOATS // max(1, left.shape[1]))
    for start in range(0, len(pattern), size):
        part = slice(start, start + size)
        pairs = take(left, pattern.rows[part]).mul_(take(right, pattern.cols[part]))
        torch.sum(pairs, dim=1, out=out[part])
    return out


def sampled_sum(pattern: Pattern, by_row: Tensor, by_col: Tensor) -> Tensor:
    return take(by_row, pattern.rows) + take(by_col, pattern.cols)


def margins(pattern: Pattern, values: Tensor) -> tuple[Tensor, Tensor]:
    """Row and column sums. `index_add_` would use atomics, whose order varies between runs."""
    transposed, order = pattern.transposed
    return _row_sums(pattern, values), _row_sums(transposed, take(values, order))


def take(values: Tensor, order: Tensor) -> Tensor:
    return values.index_select(0, order)


def _row_sums(pattern: Pattern, values: Tensor) -> Tensor:
    return sparse_product(pattern, values, values.new_ones(pattern.shape[1], 1))[:, 0]
