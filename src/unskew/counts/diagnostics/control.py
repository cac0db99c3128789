"""The shuffled-data control: how much correlation does a method make out of none?"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from unskew.core.fitting import train_once
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import Logs
from unskew.counts.data.splits import sample
from unskew.counts.fitter import blended
from unskew.counts.methods.listed import METHODS
from unskew.counts.model import CountsModel
from unskew.counts.problem import CountsProblem
from unskew.progress import silent

_MOST_CELLS, _MOST_GENES = 5000, 300
_INFLATED = 1.5
"""A rise by more than this factor is warned of."""
_CONSTANT = 1e-4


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


def correlations(model: CountsModel, counts: Counts, device: torch.device) -> Correlations:
    """Each gene is shuffled over the cells, and the method is trained again as it was chosen."""
    record = model._record
    cells = model.inputs(counts.of_cells(sample(len(counts), _MOST_CELLS)))
    # Empty cells stay empty, which alone would make all genes rise and fall together.
    cells = cells.of_cells(np.flatnonzero(~cells.empty))
    values = cells.values.toarray()
    mixed = np.random.default_rng(record.seed).permuted(values, axis=0)
    shuffled = Logs(sparse.csr_array(mixed), cells.factors)
    problem = CountsProblem(shuffled, model.zeros, record.seed, device)
    methods = {method.name: method for method in METHODS}
    members = (methods[name].candidate(settings) for name, settings in record.members.items())
    coders = [train_once(member, problem, silent).predictor for member in members]
    blend = blended(coders, record.bands, problem)
    return Correlations(*map(_mean_size, (values, model.blend(cells), mixed, blend(shuffled))))


def _mean_size(values: np.ndarray) -> float:
    """A constant gene is correlated with none."""
    some = values[:, sample(values.shape[1], _MOST_GENES)].astype(np.float64)
    spread, genes = some.std(0), some.shape[1]
    standard = (some - some.mean(0)) / np.where(spread > _CONSTANT, spread, np.inf)
    sizes = np.abs(standard.T @ standard) / len(some)
    return float((sizes.sum() - sizes.trace()) / max(genes * (genes - 1), 1))
