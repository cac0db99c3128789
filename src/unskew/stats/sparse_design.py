"""Weighted least squares on a sparse design matrix, in time and memory linear in its rows."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

_CELLS_AT_ONCE = 1 << 21


def from_columns(columns: Iterable[np.ndarray]) -> sparse.csr_array:
    """Stack columns that are mostly zero, as dummy variables are, one at a time."""
    rows = []
    values = []
    for column in columns:
        rows.append(np.flatnonzero(column).astype(np.int32))
        values.append(column[rows[-1]].astype(float))
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    parts = np.concatenate(values), np.concatenate(rows), starts
    return sparse.csc_array(parts, shape=(len(column), len(rows))).tocsr()


def gram(x: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """Return X'WX."""
    total = np.zeros((x.shape[1], x.shape[1]))
    for rows, block in _dense_blocks(x):
        total += (block.T * weights[rows]) @ block
    return total


def inverse(information: np.ndarray) -> np.ndarray:
    """Invert a Gram matrix, and ignore its collinear directions whatever the columns' scales."""
    scales = np.sqrt(information.diagonal())
    scales = np.where(scales > 0, scales, 1)
    outer = np.outer(scales, scales)
    return np.asarray(np.linalg.pinv(information / outer, 1e-11, hermitian=True) / outer)


def leverages(x: sparse.csr_array, weights: np.ndarray, inverse_gram: np.ndarray) -> np.ndarray:
    """Return the diagonal of the hat matrix."""
    forms = [np.sum((block @ inverse_gram) * block, 1) for _, block in _dense_blocks(x)]
    return np.asarray(weights * np.concatenate(forms))


def _dense_blocks(x: sparse.csr_array) -> Iterator[tuple[slice, np.ndarray]]:
    """BLAS on dense blocks is several times faster than a sparse product."""
    step = max(1, _CELLS_AT_ONCE // x.shape[1])
    for start in range(0, x.shape[0], step):
        rows = slice(start, start + step)
        yield rows, x[rows].toarray()
