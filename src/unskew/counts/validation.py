"""The validation part of a count matrix, and what an imputer is scored and weighted by."""

from collections.abc import Iterator

import numpy as np

from unskew.counts.blend import BlendedCoders
from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.data.scale import CountScale, LogCounts
from unskew.counts.data.splits import CountsTraining
from unskew.counts.gain import Gain

_JUDGING_STEP = 10
"""Every tenth cell has no say in the genes' weights, so that it can judge the result."""
_PRIOR_ERRORS = 5
"""A gene's weight is drawn toward its band's, as if by this many errors of a typical size."""


class Validation:
    """The held-out values of the modelled genes: a sample of entries, and all for thinned cells."""

    def __init__(self, training: CountsTraining, genes: np.ndarray, cells: LogCounts) -> None:
        self._training = training
        self._genes = genes
        self._cells = cells

        cases = training.cases(genes)
        column_of_gene = np.zeros(len(training.train.genes), int)
        column_of_gene[genes] = np.arange(len(genes))
        sampled_cells, self._rows = np.unique(cases.cells, return_inverse=True)
        self._sampled_cells = cells.take_cells(sampled_cells)
        self.columns = column_of_gene[cases.genes]
        self.targets = cases.targets

    def scores(self, blend: BlendedCoders) -> np.ndarray:
        """Return the imputed values of the sampled entries."""
        return blend.at(self._sampled_cells, self._rows, self.columns)

    @property
    def observed(self) -> np.ndarray:
        """The training values of the sampled entries."""
        return self._sampled_cells.values[self._rows, self.columns]

    def own_weights(self, smooth: BlendedCoders, bands: np.ndarray) -> np.ndarray:
        """Return each gene's weight on the cell's own value, against the smooth estimate.

        It is the slope of one part's residuals on the other's. So a gene whose outliers repeat in
        the held-out molecules, as a rare cell type's marker does, keeps them.
        """
        cells = np.flatnonzero(np.arange(len(self._cells)) % _JUDGING_STEP)
        products, squares, fourth_powers = np.zeros((3, len(self._genes)))
        for observed, estimates, targets in self._blocks(smooth, cells):
            residuals = observed - estimates
            products += np.einsum("ij,ij->j", residuals, targets - estimates)
            residuals *= residuals
            squares += residuals.sum(0)
            fourth_powers += np.einsum("ij,ij->j", residuals, residuals)

        band_squares = np.bincount(bands, squares).clip(1e-12)
        band_slopes = (np.bincount(bands, products) / band_squares)[bands]
        # Most residuals of a scarce gene are near zero, so the typical one is weighted by its size.
        prior = _PRIOR_ERRORS * (np.bincount(bands, fourth_powers) / band_squares)[bands]
        return ((products + prior * band_slopes) / (squares + prior).clip(1e-12)).clip(0, 1)

    def gain(self, blend: BlendedCoders) -> Gain:
        """Measure an imputer against no imputation, on all modelled genes of the judging cells."""
        cells = np.arange(0, len(self._cells), _JUDGING_STEP)
        imputed = []
        unimputed = []
        for observed, estimates, targets in self._blocks(blend, cells):
            imputed.append(np.square(estimates - targets).mean(1))
            unimputed.append(np.square(observed - targets).mean(1))
        return Gain.of(cells, np.concatenate(imputed), np.concatenate(unimputed))

    def _blocks(
        self, blend: BlendedCoders, cells: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield dense blocks of thinned cells: as observed, as imputed, and as held out."""
        training = self._training
        scale = CountScale.of(training.train)
        codes = blend.encode(self._cells)
        for block in slices(len(cells), BLOCK // len(self._genes)):
            rows = cells[block]
            observed = self._cells.values[rows].toarray()
            held_out = training.validation.values[rows][:, self._genes].toarray()
            factors = self._cells.factors[rows]
            targets = scale.logs(held_out, factors[:, None] / training.ratio)
            yield observed, blend.decode(codes[rows], observed, factors, slice(None)), targets
