"""The scale that models work on, and the genes worth modelling (Talwar et al., 2018)."""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.config import Config
from unskew.counts.data.matrix import Counts, ValueKind, by_entry, runs, with_data

_RANKINGS: WeakKeyDictionary[Counts, np.ndarray] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Logs:
    """Some genes of some cells, on the scale that models work on."""

    values: sparse.csr_array
    factors: np.ndarray
    """What brought each cell to the common library size."""

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def empty(self) -> np.ndarray:
        return np.diff(self.values.indptr) == 0

    def of_cells(self, cells: np.ndarray | slice) -> "Logs":
        return Logs(self.values[cells], self.factors[cells])

    def at_own_depth(self) -> sparse.csr_array:
        """The same, as if the cells had been left at their own library sizes."""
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
        return cls(kind=counts.kind, library=float(np.median(depths)) if len(depths) else 1)

    @property
    def sentence(self) -> str:
        if self.kind == "logged":
            return "the input's own logarithms, neither normalised nor logged again"
        return f"log2(1 + x), with each cell scaled to a total of {self.library:,.0f}"

    def factors(self, counts: Counts) -> np.ndarray:
        """What brings each cell to the common library size."""
        if self.kind == "logged":
            return np.ones(len(counts))
        return self.library / np.where(counts.depths > 0, counts.depths, self.library)

    def applied(self, counts: Counts, genes: np.ndarray) -> Logs:
        values, factors = counts.values[:, genes], self.factors(counts)
        values.sort_indices()
        return Logs(with_data(values, self.logs(values.data, by_entry(values, factors))), factors)

    def logs(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        if self.kind == "logged":
            return values
        return np.log2(1 + values * factors.astype(np.float32, copy=False))


def variable_genes(counts: Counts, number: int) -> np.ndarray:
    """The positions of that many genes, or of all that any cell has. The most variable is first."""
    if counts not in _RANKINGS:
        _RANKINGS[counts] = _ranked(counts)
    return _RANKINGS[counts][:number]


def _ranked(counts: Counts) -> np.ndarray:
    """First those above 2 in over 3 cells, by how odd their dispersion is; then by detection."""
    factors, width = CountScale.of(counts).factors(counts), len(counts.genes)
    clear, sums, squares = np.zeros((3, width))
    for rows in runs(counts.values):
        block = counts.values[rows]
        raw = np.expm1(block.data) if counts.kind == "logged" else block.data
        scaled = raw * by_entry(block, factors[rows]).astype(np.float64)
        for total, terms in (clear, raw > 2), (sums, scaled), (squares, scaled**2):
            total += np.bincount(block.indices, terms, width)
    oddness, expressed = np.full(width, -1.0), clear > 3
    if expressed.any():
        means = sums[expressed] / len(counts)
        dispersions = pd.Series(squares[expressed] / sums[expressed] - means)
        bins = np.searchsorted(np.quantile(means, np.linspace(0.1, 1, 19)), means)
        distances = (dispersions - dispersions.groupby(bins).transform("median")).abs()
        oddness[expressed] = distances / distances.groupby(bins).transform("median").clip(1e-9)
    # Names settle ties, so that the order of the genes in the file does not.
    names = counts.gene_keys.to_numpy(str)
    order = np.lexsort((names, -counts.cells_per_gene, -oddness.round(9)))
    return order[counts.cells_per_gene[order] > 0]
