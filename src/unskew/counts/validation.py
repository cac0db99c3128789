"""The validation part of a count matrix, and what an imputer is scored and weighted by."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from unskew.counts.blend import BlendedCoders
from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.data.scale import CountScale, LogCounts
from unskew.counts.data.splits import CountsTraining
from unskew.counts.gain import Gain

_JUDGING_STEP = 10
"""Every tenth cell judges an imputer. It has no say in the genes' weights until the final fit."""
_PRIOR_ERRORS = 3
"""A gene's weight is drawn toward its band's, as if by this many errors of a typical size."""


class OwnWeights(NamedTuple):
    """Each gene's weight on the cell's own value."""

    without_judges: np.ndarray
    of_all_cells: np.ndarray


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

    def own_weights(self, smooth: BlendedCoders, bands: np.ndarray) -> OwnWeights:
        """Weigh each gene's own value against the smooth estimate."""
        is_judge = np.arange(len(self._cells)) % _JUDGING_STEP == 0
        of_others = self._moments(smooth, np.flatnonzero(~is_judge))
        of_judges = self._moments(smooth, np.flatnonzero(is_judge))
        return OwnWeights(_slopes(of_others, bands), _slopes(of_others + of_judges, bands))

    def _moments(self, smooth: BlendedCoders, cells: np.ndarray) -> np.ndarray:
        """Sum each gene's residuals: times the held-out ones, squared, and to the fourth power."""
        sums = np.zeros((3, len(self._genes)))
        for observed, estimates, targets in self._blocks(smooth, cells):
            residuals = observed - estimates
            squares = residuals**2
            sums[0] += np.einsum("ij,ij->j", residuals, targets - estimates)
            sums[1] += squares.sum(0)
            sums[2] += np.einsum("ij,ij->j", squares, squares)
        return sums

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


def _slopes(moments: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """Return each gene's slope of the held-out residuals on the training ones.

    So a gene whose outliers repeat in other molecules, as a rare type's marker does, keeps them.
    """
    products, squares, fourth_powers = moments
    squares = squares.clip(1e-12)
    band_slopes = (np.bincount(bands, products) / np.bincount(bands, squares).clip(1e-12))[bands]
    # Most residuals of a scarce gene are near zero, so the typical one is weighted by its size.
    typical_squares = pd.Series(fourth_powers / squares).groupby(bands).transform("median")
    prior = _PRIOR_ERRORS * typical_squares.to_numpy()
    return ((products + prior * band_slopes) / (squares + prior)).clip(0, 1)
