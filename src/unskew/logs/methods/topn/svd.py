"""The truncated SVD of a sparse matrix, by randomised subspace iteration (Halko et al., 2011)."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import linalg, sparse

from unskew.kernels.arrays import Array, to_device, to_device_of, to_numpy
from unskew.kernels.portable import multiplier
from unskew.logs.scorers.kernels import times_dense

_OVERSAMPLING = 0.15
_MAX_EXACT_SIZE = 1200
"""If the shorter side is no longer than this, its Gram matrix is decomposed exactly."""


def truncated_svd(
    matrix: sparse.csr_array,
    rank: int,
    seed: int,
    device: torch.device | None = None,
    iterations: int = 5,
    start: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared singular values, largest first, and the right vectors as columns.

    Negligible values are dropped, so there may be fewer than `rank`. With a device, the iteration
    runs there. `start` has guesses of some right vectors.
    """
    rank = min(rank, *matrix.shape)
    transposed = matrix.T.tocsr()
    if matrix.shape[0] >= matrix.shape[1]:
        return _decompose_tall(matrix, transposed, rank, seed, device, iterations, start)
    # Work on the shorter side, and derive the right vectors from the left ones.
    if start is not None:
        start = times_dense(matrix, start)
    squares, left_vectors = _decompose_tall(
        transposed, matrix, rank, seed, device, iterations, start
    )
    return squares, times_dense(transposed, left_vectors) / np.sqrt(squares)


def _decompose_tall(
    matrix: sparse.csr_array,
    transposed: sparse.csr_array,
    rank: int,
    seed: int,
    device: torch.device | None,
    iterations: int,
    start: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    n_columns = matrix.shape[1]
    if n_columns <= max(_MAX_EXACT_SIZE, 2 * rank):
        squares, vectors = linalg.eigh((transposed @ matrix).toarray(), driver="evd")
    else:
        basis_size = round(rank * (1 + _OVERSAMPLING)) + 8
        basis = np.random.default_rng(seed).standard_normal((n_columns, basis_size), np.float32)
        if start is not None:
            basis[:, : min(rank, start.shape[1])] = start[:, :rank]
        basis = to_device(basis, device)
        multiply = _multiplier(matrix, device)
        multiply_transposed = _multiplier(transposed, device)
        for _ in range(iterations):
            basis = multiply_transposed(multiply(basis))
            basis = multiply_transposed(multiply(basis))
            basis = _orthonormalise(basis)
        image = multiply(basis)
        squares, rotation = linalg.eigh(to_numpy(image.T @ image), driver="evd")
        vectors = to_numpy(basis @ to_device_of(basis, rotation))

    leading = np.flatnonzero(squares > 1e-5 * squares[-1])[::-1][:rank]
    return squares[leading], np.ascontiguousarray(vectors[:, leading], np.float32)


def _multiplier(matrix: sparse.csr_array, device: torch.device | None) -> Callable[[Array], Array]:
    if device:
        return multiplier(matrix, device)
    return partial(times_dense, matrix)


def _orthonormalise(vectors: Array) -> Array:
    """Return an orthonormal basis of the columns, without the linearly dependent ones."""
    # Going through the Gram matrix is several times faster than QR.
    vectors /= (vectors * vectors).sum(0) ** 0.5 + 1e-30
    squares, rotation = linalg.eigh(to_numpy(vectors.T @ vectors), driver="evd")
    is_independent = squares > 1e-6 * squares[-1]
    whitening = rotation[:, is_independent] / np.sqrt(squares[is_independent])
    return vectors @ to_device_of(vectors, whitening)
