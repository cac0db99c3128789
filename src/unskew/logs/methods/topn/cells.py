"""Group items whose vectors point alike, as the inverted lists of an index do."""

from collections.abc import Callable

import numpy as np
from scipy.cluster.vq import kmeans, vq

CELL_SIZE = 256
_BRANCHES = 32
_SAMPLE_PER_BRANCH = 64
_TOLERANCE = 0.003
_ITEMS_PER_BLOCK = 1 << 15


def cells_of(
    items: np.ndarray, vectors_of: Callable[[np.ndarray], np.ndarray], seed: int
) -> np.ndarray:
    """Split by spherical k-means until the parts are small, and pad each with −1."""
    rng = np.random.default_rng(seed)

    def directions(some: np.ndarray) -> np.ndarray:
        vectors = vectors_of(some)
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-30))

    def split(part: np.ndarray) -> list[np.ndarray]:
        if len(part) <= CELL_SIZE:
            return [part]
        n_branches = min(_BRANCHES, 1 + len(part) // CELL_SIZE)
        sample = directions(rng.permutation(part)[: _SAMPLE_PER_BRANCH * n_branches])
        centres, _ = kmeans(sample, sample[:n_branches], thresh=_TOLERANCE, check_finite=False)
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + np.float32(1e-30)
        blocks = np.array_split(part, 1 + len(part) // _ITEMS_PER_BLOCK)
        labels = np.concatenate([vq(directions(block), centres, False)[0] for block in blocks])
        branches = [part[labels == label] for label in np.unique(labels)]
        if len(branches) == 1:  # equal vectors
            branches = np.array_split(part, n_branches)
        return [cell for branch in branches for cell in split(branch)]

    parts = split(items)
    cells = np.full((len(parts), CELL_SIZE), -1, np.int32)
    for cell, part in zip(cells, parts, strict=True):
        cell[: len(part)] = part
    return cells
