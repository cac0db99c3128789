"""The leading singular vectors of a sparse matrix, by subspace iteration."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import linalg, sparse

from unskew.kernels.arrays import Array, to_device, to_device_of, to_numpy
from unskew.kernels.portable import multiplier
from unskew.logs.scorers.kernels import times_dense

_ROUNDS, _SPARE = 5, 0.15
_MOST_FOR_EXACT = 1200


def leading(
    matrix: sparse.csr_array, rank: int, seed: int, device: torch.device | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The squared singular values, largest first, and the right vectors as columns.

    With a device, the iteration runs there.
    """
    rank, transposed = min(rank, *matrix.shape), matrix.T.tocsr()
    wide = matrix.shape[0] < matrix.shape[1]
    inner, outer = (transposed, matrix) if wide else (matrix, transposed)
    size = inner.shape[1]  # the shorter side, on which the work is done
    if size <= max(_MOST_FOR_EXACT, 2 * rank):
        squares, vectors = linalg.eigh((outer @ inner).toarray(), driver="evd")
    else:
        columns = round(rank * (1 + _SPARE)) + 8
        basis = np.random.default_rng(seed).standard_normal((size, columns), np.float32)
        basis = to_device(basis, device)
        forth, back = _product(inner, device), _product(outer, device)
        for _ in range(_ROUNDS):
            basis = _orthonormal(back(forth(back(forth(basis)))))
        image = forth(basis)
        squares, rotation = linalg.eigh(to_numpy(image.T @ image), driver="evd")
        vectors = to_numpy(basis @ to_device_of(basis, rotation))
    kept = np.flatnonzero(squares > 1e-5 * squares[-1])[::-1][:rank]
    squares, vectors = squares[kept], np.ascontiguousarray(vectors[:, kept], np.float32)
    return squares, times_dense(transposed, vectors) / np.sqrt(squares) if wide else vectors


def _product(matrix: sparse.csr_array, device: torch.device | None) -> Callable[[Array], Array]:
    return multiplier(matrix, device) if device else partial(times_dense, matrix)


def _orthonormal(vectors: Array) -> Array:
    """Through their Gram matrix, which is several times faster than QR. Dependent ones go."""
    vectors /= (vectors * vectors).sum(0) ** 0.5 + 1e-30
    squares, rotation = linalg.eigh(to_numpy(vectors.T @ vectors), driver="evd")
    kept = squares > 1e-6 * squares[-1]
    return vectors @ to_device_of(vectors, rotation[:, kept] / np.sqrt(squares[kept]))
