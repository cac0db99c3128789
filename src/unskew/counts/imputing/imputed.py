"""A whole imputed matrix that is never in memory at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unskew.counts.data.matrix import BLOCK, Counts, by_entry, slices, with_data
from unskew.counts.data.scale import Logs
from unskew.counts.model import CountsModel
from unskew.progress import Progress


@dataclass(frozen=True, eq=False)
class LazyMatrix:
    counts: Counts
    model: CountsModel
    progress: Progress

    @cached_property
    def cells(self) -> Logs:
        return self.model.inputs(self.counts)

    @cached_property
    def columns(self) -> np.ndarray:
        """Each gene's position in the model, or -1."""
        return self.model.genes.get_indexer(self.counts.gene_keys)

    @property
    def modelled(self) -> np.ndarray:
        return self.columns >= 0

    @property
    def entries(self) -> int:
        """The most non-zero values that it can have."""
        passing = self.counts.cells_per_gene[~self.modelled].sum()
        return int(passing + len(self.counts) * self.modelled.sum())

    def blocks(self, cells_in_rows: bool) -> Iterator[sparse.csr_array]:
        """Runs of rows. Genes that are not modelled pass through, on the same scale."""
        values, (cells, genes) = self.counts.values, self.counts.values.shape
        codes, everything = self.model.blend.encode(self.cells), slice(None)
        if cells_in_rows:
            for rows in self._watched(cells, genes):
                yield self._block(values[rows], codes, rows, everything)
        else:
            by_gene = values.tocsc()
            for rows in self._watched(genes, cells):
                yield self._block(by_gene[:, rows].tocsr(), codes, everything, rows).T.tocsr()

    def _watched(self, total: int, width: int) -> Iterator[slice]:
        for rows in slices(total, BLOCK // width):
            self.progress("imputing", rows.stop, total)
            yield rows

    def _block(
        self, values: sparse.csr_array, codes: np.ndarray, cells: slice, genes: slice
    ) -> sparse.csr_array:
        factors, modelled = by_entry(values, self.cells.factors[cells]), self.modelled[genes]
        logs = with_data(values, self.model.scale.logs(values.data, factors))
        at = np.flatnonzero(modelled).astype(np.int32)
        own, columns = logs[:, at].toarray(), self.columns[genes][at]
        found = sparse.csr_array(self.model.blend.decode(codes[cells], own, columns))
        placed = sparse.csr_array((found.data, at[found.indices], found.indptr), shape=logs.shape)
        return with_data(logs, logs.data * ~modelled[logs.indices]) + placed
