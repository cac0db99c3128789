"""The shuffled-data control: how much correlation does a method make out of none?"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from unskew.core.fitting import train_once
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import LogCounts
from unskew.counts.data.splits import sample
from unskew.counts.methods.listed import METHODS
from unskew.counts.model import CountsModel
from unskew.counts.problem import CountsProblem
from unskew.progress import silent
from unskew.training.hardware import choose_device

_MOST_CELLS = 5000
_MOST_GENES = 300
_VARIABLE_GENES = 2000
"""The correlations are of a sample of these. Scarce genes would show little but their zeros."""
_INFLATED = 1.5
"""A rise by more than this factor is warned of."""
_LEAST_DEVIATION = 1e-4
"""A gene that varies less is constant, and so is correlated with no other."""


@dataclass(frozen=True)
class Correlations:
    """The mean absolute correlation between two variable genes, before and after imputing."""

    before: float
    after: float
    shuffled_before: float
    shuffled_after: float

    @property
    def inflated(self) -> bool:
        return self.shuffled_after > _INFLATED * self.shuffled_before


def correlations(model: CountsModel, counts: Counts, device: str) -> Correlations:
    """Shuffle each gene over the cells, retrain the method on that, and measure correlations.

    The settings and the weights stay as the real data chose them, so it smooths just as hard.
    """
    record = model._record
    cells = model.inputs(counts.take_cells(sample(len(counts), _MOST_CELLS)))
    # Empty cells stay empty, which alone would make all genes rise and fall together.
    cells = cells.take_cells(np.flatnonzero(~cells.empty))
    shuffled = LogCounts(_shuffle(cells.values, record.seed), cells.factors)
    problem = CountsProblem(
        shuffled, model.zeros, record.seed, choose_device(device, shuffled.values.nnz)
    )
    methods = {method.name: method for method in METHODS}
    members = (methods[name].candidate(settings) for name, settings in record.members.items())
    coders = [train_once(member, problem, silent).predictor for member in members]
    retrained = replace(model.blend, coders=coders)

    genes = sample(min(len(model.genes), _VARIABLE_GENES), _MOST_GENES)
    return Correlations(
        before=_mean_absolute_correlation(cells.values[:, genes].toarray()),
        after=_mean_absolute_correlation(model.blend(cells, genes)),
        shuffled_before=_mean_absolute_correlation(shuffled.values[:, genes].toarray()),
        shuffled_after=_mean_absolute_correlation(retrained(shuffled, genes)),
    )


def _shuffle(values: sparse.csr_array, seed: int) -> sparse.csr_array:
    """Move each gene's values to cells that are drawn at random."""
    rng = np.random.default_rng(seed)
    by_gene = values.tocsc()
    n_cells = values.shape[0]
    cells = [rng.choice(n_cells, size, replace=False) for size in np.diff(by_gene.indptr)]
    arrays = by_gene.data, np.concatenate(cells, dtype=by_gene.indices.dtype), by_gene.indptr
    return sparse.csc_array(arrays, shape=values.shape).tocsr()


def _mean_absolute_correlation(values: np.ndarray) -> float:
    values = values.astype(np.float64)
    n_cells, n_genes = values.shape
    deviations = values.std(0)
    deviations = np.where(deviations > _LEAST_DEVIATION, deviations, np.inf)
    standardised = (values - values.mean(0)) / deviations
    absolute = np.abs(standardised.T @ standardised) / n_cells
    return float((absolute.sum() - absolute.trace()) / max(n_genes * (n_genes - 1), 1))
