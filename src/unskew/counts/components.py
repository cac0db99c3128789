"""Principal components of a sparse matrix, which is centred without being made dense."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Components:
    """Principal axes, from the strongest to the weakest."""

    axes: np.ndarray
    """(genes, components), orthonormal"""
    variances: np.ndarray

    def signal_shares(self, noise: float) -> np.ndarray:
        """Return the share of each component's variance that lies above `noise`."""
        return (1 - noise / self.variances).clip(0)


def principal_components(
    values: sparse.csr_array, centre: np.ndarray, cell_weights: np.ndarray, number: int, seed: int
) -> Components:
    """Find up to `number` components of `values - centre`, by randomised subspace iteration.

    At most half of all components are returned, so that the last one is a measure of the noise.
    """
    n_cells, n_genes = values.shape
    number = max(1, min(number, n_cells // 2, n_genes // 2))
    scales = np.sqrt(cell_weights, dtype=np.float32)[:, None]

    def to_genes(by_cell: np.ndarray) -> np.ndarray:
        by_cell = scales * by_cell
        return values.T @ by_cell - np.outer(centre, by_cell.sum(0))

    def to_cells(by_gene: np.ndarray) -> np.ndarray:
        return scales * (values @ by_gene - centre @ by_gene)

    # The start is drawn for the cells, so that the order of the genes does not matter.
    size = n_cells, min(number + 10, n_cells, n_genes)
    basis = np.random.default_rng(seed).standard_normal(size, np.float32)
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(to_cells(np.linalg.qr(to_genes(basis))[0]))[0]
    axes, singular_values, _ = np.linalg.svd(to_genes(basis), full_matrices=False)
    variances = singular_values[:number] ** 2 / n_cells
    return Components(axes[:, :number], variances.clip(1e-8))
