"""The kernel pair as autograd functions.

Each product is the other's gradient, so they can be differentiated any number of times.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from unskew.kernels import compiled, portable
from unskew.kernels.pattern import Pattern


def sparse_product(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    """`A @ dense`, where A holds `values` at the pattern's entries and zero elsewhere."""
    _expect(values, len(pattern))
    _expect(dense, pattern.shape[1], dense.shape[1])
    return _SparseProduct.apply(pattern, values, dense)


def sampled_product(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T` at the pattern's entries only."""
    _expect(left, pattern.shape[0], left.shape[1])
    _expect(right, pattern.shape[1], left.shape[1])
    return _SampledProduct.apply(pattern, left, right)


def sampled_sum(pattern: Pattern, by_row: Tensor, by_col: Tensor) -> Tensor:
    """`by_row[:, None] + by_col` at the pattern's entries only: a model's offsets."""
    _expect(by_row, pattern.shape[0])
    _expect(by_col, pattern.shape[1])
    return _SampledSum.apply(pattern, by_row, by_col)


def _expect(tensor: Tensor, *shape: int) -> None:
    # The compiled loops do not check bounds.
    if tensor.shape != shape:
        raise ValueError(f"Expected a tensor of shape {shape}, got {tuple(tensor.shape)}.")


def _backend(operand: Tensor) -> ModuleType:
    return compiled if operand.is_cpu and operand.dtype == torch.float32 else portable


def _transposed_product(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    transposed, order = pattern.transposed
    take = portable.take if torch.is_grad_enabled() else _backend(dense).take
    return _SparseProduct.apply(transposed, take(values, order), dense)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense)
        return _backend(dense).sparse_product(pattern, values, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values, dense = ctx.saved_tensors
        _, for_values, for_dense = ctx.needs_input_grad
        return (
            None,
            _SampledProduct.apply(ctx.pattern, grad, dense) if for_values else None,
            _transposed_product(ctx.pattern, values, grad) if for_dense else None,
        )


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return _backend(left).sampled_product(pattern, left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        left, right = ctx.saved_tensors
        _, for_left, for_right = ctx.needs_input_grad
        return (
            None,
            _SparseProduct.apply(ctx.pattern, grad, right) if for_left else None,
            _transposed_product(ctx.pattern, grad, left) if for_right else None,
        )


class _SampledSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, by_row: Tensor, by_col: Tensor) -> Tensor:
        ctx.pattern = pattern
        return _backend(by_row).sampled_sum(pattern, by_row, by_col)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_Margins.apply(ctx.pattern, grad)


class _Margins(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor) -> tuple[Tensor, Tensor]:
        ctx.pattern = pattern
        return _backend(values).margins(pattern, values)

    @staticmethod
    def backward(ctx: Any, by_row: Tensor, by_col: Tensor) -> tuple[Tensor | None, ...]:
        return None, _SampledSum.apply(ctx.pattern, by_row, by_col)
