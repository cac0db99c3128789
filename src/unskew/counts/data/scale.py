"""Log-normalise counts, and select highly variable genes (Talwar et al., 2018)."""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.config import Config
from unskew.counts.data.matrix import Counts, ValueKind, by_entry, row_blocks, with_data

_RANKINGS: WeakKeyDictionary[Counts, np.ndarray] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class LogCounts:
    """Log-normalised values of some genes in some cells, which is what models work on."""

    values: sparse.csr_array
    factors: np.ndarray
    """The size factor that brought each cell to the common library size."""

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def empty(self) -> np.ndarray:
        return np.diff(self.values.indptr) == 0

    @property
    def precisions(self) -> np.ndarray:
        """Each cell's weight in a fit. Scaling a shallow cell up scales its noise up too."""
        return np.minimum(1 / self.factors, 1) * ~self.empty

    def take_cells(self, cells: np.ndarray | slice) -> "LogCounts":
        return LogCounts(self.values[cells], self.factors[cells])

    def at_own_depth(self) -> sparse.csr_array:
        """Return the logarithms with the size factors undone."""
        counts = (2**self.values.data - 1) / by_entry(self.values, self.factors)
        return with_data(self.values, np.log2(1 + counts))


class CountScale(Config):
    """log2(1 + x), with each cell brought to one library size. Logarithms stay as they are."""

    kind: ValueKind
    library: float
    """The median library size of the training cells."""

    @classmethod
    def of(cls, counts: Counts) -> Self:
        depths = counts.depths[counts.depths > 0]
        if not len(depths):
            return cls(kind=counts.kind, library=1)
        return cls(kind=counts.kind, library=float(np.median(depths)))

    @property
    def sentence(self) -> str:
        if self.kind == "logged":
            return "the input's own logarithms, neither normalised nor logged again"
        return f"log2(1 + x), with each cell scaled to a total of {self.library:,.0f}"

    def factors(self, counts: Counts) -> np.ndarray:
        """Return the size factor that brings each cell to the common library size."""
        if self.kind == "logged":
            return np.ones(len(counts))
        return self.library / np.where(counts.depths > 0, counts.depths, self.library)

    def transform(self, counts: Counts, genes: np.ndarray) -> LogCounts:
        """Log-normalise the columns `genes`. The size factors come from all genes."""
        values = counts.values[:, genes]
        values.sort_indices()
        factors = self.factors(counts)
        # The selection is a copy. It changes in place, since it may be as large as the file.
        for rows in row_blocks(values):
            block = values[rows]
            entries = slice(values.indptr[rows.start], values.indptr[rows.stop])
            values.data[entries] = self.logs(block.data, by_entry(block, factors[rows]))
        return LogCounts(values, factors)

    def logs(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        if self.kind == "logged":
            return values
        return np.log2(1 + values * factors.astype(np.float32, copy=False))


def variable_genes(counts: Counts, number: int | None) -> np.ndarray:
    """Return the positions of the detected genes, the most variable first, up to any `number`."""
    if counts not in _RANKINGS:
        _RANKINGS[counts] = _rank_genes(counts)
    return _RANKINGS[counts][:number]


def _rank_genes(counts: Counts) -> np.ndarray:
    """Rank the detected genes by normalised dispersion, and then by how many cells have them."""
    dispersion = _normalised_dispersion(counts).round(9)
    # Names settle ties, so that the order of the genes in the file does not.
    names = counts.gene_keys.to_numpy(str)
    order = np.lexsort((names, -counts.cells_per_gene, -dispersion))
    return order[counts.cells_per_gene[order] > 0]


def _normalised_dispersion(counts: Counts) -> np.ndarray:
    """Return each gene's dispersion as a robust z-score among genes of like mean.

    This follows Zheng et al. (2017). A gene that is not above 2 in over 3 cells gets −1.
    """
    factors = CountScale.of(counts).factors(counts)
    n_genes = len(counts.genes)
    cells_above_2, sums, squares = np.zeros((3, n_genes))
    for rows in row_blocks(counts.values):
        block = counts.values[rows]
        raw = block.data
        if counts.kind == "logged":
            raw = np.expm1(raw)
        scaled = raw * by_entry(block, factors[rows]).astype(np.float64)
        cells_above_2 += np.bincount(block.indices, raw > 2, n_genes)
        sums += np.bincount(block.indices, scaled, n_genes)
        squares += np.bincount(block.indices, scaled**2, n_genes)

    scores = np.full(n_genes, -1.0)
    expressed = cells_above_2 > 3
    if expressed.any():
        means = sums[expressed] / len(counts)
        dispersions = pd.Series(squares[expressed] / sums[expressed] - means)  # variance / mean
        bins = np.searchsorted(np.quantile(means, np.linspace(0.1, 1, 19)), means)
        deviations = (dispersions - dispersions.groupby(bins).transform("median")).abs()
        scores[expressed] = deviations / deviations.groupby(bins).transform("median").clip(1e-9)
    return scores
