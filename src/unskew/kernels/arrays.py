"""Operations that NumPy and PyTorch spell differently, so that one routine can serve both."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from unskew.kernels.simd import aligned_zeros

Array: TypeAlias = Any
"""A NumPy array, or a tensor on any device."""


def to_numpy(array: Array) -> np.ndarray:
    """Return the array as a NumPy array in the host's memory."""
    if isinstance(array, torch.Tensor):
        return array.cpu().numpy()
    return array


def to_device(array: np.ndarray, device: torch.device | None) -> Array:
    """Return a tensor on the device or, without one, a contiguous array. Floats become float32."""
    dtype = np.float32 if array.dtype.kind == "f" else None
    array = np.asarray(array, dtype, order="C")
    if device is None:
        return array
    return torch.tensor(array, device=device)


def to_device_of(reference: Array, array: np.ndarray) -> Array:
    """Return `array` as the same kind of array as `reference`, and on its device."""
    if isinstance(reference, torch.Tensor):
        return to_device(array, reference.device)
    return to_device(array, None)


def concatenate(parts: Sequence[Array], axis: int = 0) -> Array:
    """Join arrays, or tensors, along an axis."""
    if isinstance(parts[0], torch.Tensor):
        return torch.cat(list(parts), axis)
    return np.concatenate(parts, axis)


def multiply_into(out: Array, left: Array, right: Array) -> None:
    """Write the product of two matrices to `out`."""
    if isinstance(out, torch.Tensor):
        torch.matmul(left, right, out=out)
    else:
        np.matmul(left, right, out=out)


def zeros_on_device_of(reference: Array, rows: int, width: int) -> Array:
    """Return a matrix of zeros of the same kind as `reference`, and on its device."""
    if isinstance(reference, torch.Tensor):
        return reference.new_zeros(rows, width)
    return aligned_zeros(rows, width)


def tensor_device(device: torch.device) -> torch.device | None:
    """Return the device for the batched PyTorch code, or None where the compiled loops run."""
    if device.type == "cpu":
        return None
    # PyTorch loads its GPU solvers at their first use, and fails if two threads get there at once.
    torch.linalg.cholesky(torch.ones(1, 1, device=device))
    return device
