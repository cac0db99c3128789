"""What NumPy and PyTorch spell differently. With these, one routine serves both kinds of array."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from unskew.kernels.simd import aligned

Array: TypeAlias = Any
"""NumPy's, or a tensor on any device."""


def to_numpy(array: Array) -> np.ndarray:
    return array.cpu().numpy() if isinstance(array, torch.Tensor) else array


def to_device(array: np.ndarray, device: torch.device | None) -> Array:
    """As a tensor on the device or, without one, still NumPy's. Floats become 32 bits wide."""
    array = np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")
    return array if device is None else torch.tensor(array, device=device)


def to_device_of(other: Array, array: np.ndarray) -> Array:
    """Placed where `other` is."""
    return to_device(array, other.device if isinstance(other, torch.Tensor) else None)


def concatenate(parts: Sequence[Array], axis: int = 0) -> Array:
    if isinstance(parts[0], torch.Tensor):
        return torch.cat(list(parts), axis)
    return np.concatenate(parts, axis)


def zeros_on_device_of(other: Array, rows: int, width: int) -> Array:
    return other.new_zeros(rows, width) if isinstance(other, torch.Tensor) else aligned(rows, width)


def as_tensors(device: torch.device) -> torch.device | None:
    """Where the batched PyTorch code runs, or None for the compiled loops."""
    if device.type == "cpu":
        return None
    # PyTorch loads its GPU solvers at their first use, and fails if two threads get there at once.
    torch.linalg.cholesky(torch.ones(1, 1, device=device))
    return device
