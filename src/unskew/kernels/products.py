"""The sparse product (SpMM) and the sampled product (SDDMM), as autograd functions.

Each product is the other's gradient, so they can be differentiated any number of times.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from unskew.kernels import compiled, portable
from unskew.kernels.pattern import Pattern


def sparse_product(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    """Return `A @ dense`, where A holds `values` at the pattern's entries and zero elsewhere."""
    _check_shape(values, len(pattern))
    _check_shape(dense, pattern.shape[1], dense.shape[1])
    return _SparseProduct.apply(pattern, values, dense)


def sampled_product(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right.T` at the pattern's entries only."""
    _check_shape(left, pattern.shape[0], left.shape[1])
    _check_shape(right, pattern.shape[1], left.shape[1])
    return _SampledProduct.apply(pattern, left, right)


def sampled_sum(pattern: Pattern, by_row: Tensor, by_col: Tensor) -> Tensor:
    """Return `by_row[:, None] + by_col` at the pattern's entries only: a model's offsets."""
    _check_shape(by_row, pattern.shape[0])
    _check_shape(by_col, pattern.shape[1])
    return _SampledSum.apply(pattern, by_row, by_col)


def _check_shape(tensor: Tensor, *shape: int) -> None:
    # The compiled loops do not check bounds.
    if tensor.shape != shape:
        raise ValueError(f"Expected a tensor of shape {shape}, got {tuple(tensor.shape)}.")


def _backend(operand: Tensor) -> ModuleType:
    if operand.is_cpu and operand.dtype == torch.float32:
        return compiled
    return portable


def _transposed_product(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    """Return `A.T @ dense`, where A holds `values` at the pattern's entries."""
    transposed, order = pattern.transposed
    if torch.is_grad_enabled():  # for a second derivative, which the compiled `take` lacks
        values = portable.take(values, order)
    else:
        values = _backend(dense).take(values, order)
    return _SparseProduct.apply(transposed, values, dense)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, dense)
        return _backend(dense).sparse_product(pattern, values, dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        values, dense = ctx.saved_tensors
        grad_values = grad_dense = None
        if ctx.needs_input_grad[1]:
            grad_values = _SampledProduct.apply(ctx.pattern, grad, dense)
        if ctx.needs_input_grad[2]:
            grad_dense = _transposed_product(ctx.pattern, values, grad)
        return None, grad_values, grad_dense


class _SampledProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return _backend(left).sampled_product(pattern, left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        left, right = ctx.saved_tensors
        grad_left = grad_right = None
        if ctx.needs_input_grad[1]:
            grad_left = _SparseProduct.apply(ctx.pattern, grad, right)
        if ctx.needs_input_grad[2]:
            grad_right = _transposed_product(ctx.pattern, grad, left)
        return None, grad_left, grad_right


class _SampledSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, by_row: Tensor, by_col: Tensor) -> Tensor:
        ctx.pattern = pattern
        return _backend(by_row).sampled_sum(pattern, by_row, by_col)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_by_row, grad_by_col = _Margins.apply(ctx.pattern, grad)
        return None, grad_by_row, grad_by_col


class _Margins(torch.autograd.Function):
    """Row and column sums. This and the sampled sum are each other's gradient."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor) -> tuple[Tensor, Tensor]:
        ctx.pattern = pattern
        return _backend(values).margins(pattern, values)

    @staticmethod
    def backward(ctx: Any, by_row: Tensor, by_col: Tensor) -> tuple[Tensor | None, ...]:
        return None, _SampledSum.apply(ctx.pattern, by_row, by_col)
