"""The leading singular vectors of a sparse matrix, by subspace iteration."""

import numpy as np
from scipy import linalg, sparse

from unskew.logs.scorers.lists.kernels import times_dense

_ROUNDS, _SPARE = 5, 0.15
_MOST_FOR_EXACT = 1200


def leading(matrix: sparse.csr_array, rank: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The squared singular values, largest first, and the right vectors as columns."""
    rank, transposed = min(rank, *matrix.shape), matrix.T.tocsr()
    wide = matrix.shape[0] < matrix.shape[1]
    inner, outer = (transposed, matrix) if wide else (matrix, transposed)
    size = inner.shape[1]  # the shorter side, on which the work is done
    if size <= max(_MOST_FOR_EXACT, 2 * rank):
        squares, vectors = linalg.eigh((outer @ inner).toarray(), driver="evd")
    else:
        columns = round(rank * (1 + _SPARE)) + 8
        basis = np.random.default_rng(seed).standard_normal((size, columns), np.float32)
        for _ in range(_ROUNDS):
            image = times_dense(outer, times_dense(inner, basis))
            basis = _orthonormal(times_dense(outer, times_dense(inner, image)))
        image = times_dense(inner, basis)
        squares, rotation = linalg.eigh(image.T @ image, driver="evd")
        vectors = basis @ rotation
    kept = np.flatnonzero(squares > 1e-5 * squares[-1])[::-1][:rank]
    squares, vectors = squares[kept], np.ascontiguousarray(vectors[:, kept], np.float32)
    return squares, times_dense(transposed, vectors) / np.sqrt(squares) if wide else vectors


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """Through their Gram matrix, which is several times faster than QR. Dependent ones go."""
    vectors /= np.linalg.norm(vectors, axis=0) + 1e-30
    squares, rotation = linalg.eigh(vectors.T @ vectors, driver="evd")
    kept = squares > 1e-6 * squares[-1]
    return vectors @ (rotation[:, kept] / np.sqrt(squares[kept]))
