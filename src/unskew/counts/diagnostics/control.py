"""The shuffled-data control: how much correlation does a method make out of none?"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unskew.core.fitting import train_once
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import LogCounts
from unskew.counts.data.splits import sample
from unskew.counts.fitter import blend_coders
from unskew.counts.methods.listed import METHODS
from unskew.counts.model import CountsModel
from unskew.counts.problem import CountsProblem
from unskew.progress import silent
from unskew.training.hardware import choose_device

_MOST_CELLS = 5000
_MOST_GENES = 300
_INFLATED = 1.5
"""A rise by more than this factor is warned of."""
_LEAST_DEVIATION = 1e-4
"""A gene that varies less is constant, and so is correlated with no other."""


@dataclass(frozen=True)
class Correlations:
    """The mean absolute correlation between two modelled genes, before and after imputing."""

    before: float
    after: float
    shuffled_before: float
    shuffled_after: float

    @property
    def inflated(self) -> bool:
        return self.shuffled_after > _INFLATED * self.shuffled_before


def correlations(model: CountsModel, counts: Counts, device: str) -> Correlations:
    """Shuffle each gene over the cells, retrain the method on that, and measure correlations."""
    record = model._record
    cells = model.inputs(counts.take_cells(sample(len(counts), _MOST_CELLS)))
    # Empty cells stay empty, which alone would make all genes rise and fall together.
    cells = cells.take_cells(np.flatnonzero(~cells.empty))
    values = cells.values.toarray()
    shuffled_values = np.random.default_rng(record.seed).permuted(values, axis=0)
    shuffled = LogCounts(sparse.csr_array(shuffled_values), cells.factors)
    problem = CountsProblem(
        shuffled, model.zeros, record.seed, choose_device(device, shuffled.values.nnz)
    )
    methods = {method.name: method for method in METHODS}
    members = (methods[name].candidate(settings) for name, settings in record.members.items())
    coders = [train_once(member, problem, silent).predictor for member in members]
    blend = blend_coders(coders, record.bands, problem)
    return Correlations(
        before=_mean_absolute_correlation(values),
        after=_mean_absolute_correlation(model.blend(cells)),
        shuffled_before=_mean_absolute_correlation(shuffled_values),
        shuffled_after=_mean_absolute_correlation(blend(shuffled)),
    )


def _mean_absolute_correlation(values: np.ndarray) -> float:
    values = values[:, sample(values.shape[1], _MOST_GENES)].astype(np.float64)
    n_cells, n_genes = values.shape
    deviations = values.std(0)
    deviations = np.where(deviations > _LEAST_DEVIATION, deviations, np.inf)
    standardised = (values - values.mean(0)) / deviations
    absolute = np.abs(standardised.T @ standardised) / n_cells
    return float((absolute.sum() - absolute.trace()) / max(n_genes * (n_genes - 1), 1))
