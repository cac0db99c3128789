"""An imputed matrix that is computed a block at a time, and is never in memory at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unskew.counts.data.matrix import BLOCK, Counts, by_entry, slices, with_data
from unskew.counts.data.scale import LogCounts
from unskew.counts.model import CountsModel
from unskew.progress import Progress


@dataclass(frozen=True, eq=False)
class LazyMatrix:
    """The imputed values of all of a matrix's genes. Those that are not modelled pass through."""

    counts: Counts
    model: CountsModel
    progress: Progress

    @cached_property
    def cells(self) -> LogCounts:
        return self.model.inputs(self.counts)

    @cached_property
    def columns(self) -> np.ndarray:
        """Each gene's position in the model, or -1."""
        return self.model.genes.get_indexer(self.counts.gene_keys)

    @property
    def modelled(self) -> np.ndarray:
        return self.columns >= 0

    def blocks(self, cells_in_rows: bool) -> Iterator[np.ndarray]:
        """Yield consecutive blocks of rows, where a row is a cell or else a gene."""
        values = self.counts.values
        n_cells, n_genes = values.shape
        codes = self.model.blend.encode(self.cells)
        if cells_in_rows:
            for cells in self._slices_with_progress(n_cells, n_genes):
                yield self._block(values[cells], codes, cells, slice(None))
        else:
            by_gene = values.tocsc()
            for genes in self._slices_with_progress(n_genes, n_cells):
                yield self._block(by_gene[:, genes].tocsr(), codes, slice(None), genes).T

    def _slices_with_progress(self, total: int, width: int) -> Iterator[slice]:
        for rows in slices(total, BLOCK // width):
            self.progress("imputing", rows.stop, total)
            yield rows

    def _block(
        self, values: sparse.csr_array, codes: np.ndarray, cells: slice, genes: slice
    ) -> np.ndarray:
        """Impute `values`, which is the block of the counts at `cells` and `genes`."""
        factors = self.cells.factors[cells]
        logs = self.model.scale.logs(values.data, by_entry(values, factors))
        block = with_data(values, logs).toarray()
        modelled = np.flatnonzero(self.modelled[genes])
        observed = block.take(modelled, axis=1)
        model_genes = self.columns[genes][modelled]
        estimates = self.model.blend.decode(codes[cells], observed, factors, model_genes)
        if len(modelled) == block.shape[1]:
            return estimates
        block[:, modelled] = estimates
        return block
