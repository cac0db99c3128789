"""The shuffled-data control: how much correlation does a method make out of none?"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from unskew.data.count_scale import Logs
from unskew.data.count_splits import sample
from unskew.data.counts import Counts
from unskew.models.counts.fitting import refitted
from unskew.models.counts.model import CountsModel
from unskew.models.counts.problem import Problem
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
    problem = Problem(shuffled, model.zeros, record.seed, device)
    blend = refitted(record.members, record.bands, problem, silent)
    return Correlations(*map(_mean_size, (values, model.blend(cells), mixed, blend(shuffled))))


def _mean_size(values: np.ndarray) -> float:
    """A constant gene is correlated with none."""
    some = values[:, sample(values.shape[1], _MOST_GENES)].astype(np.float64)
    spread, genes = some.std(0), some.shape[1]
    standard = (some - some.mean(0)) / np.where(spread > _CONSTANT, spread, np.inf)
    sizes = np.abs(standard.T @ standard) / len(some)
    return float((sizes.sum() - sizes.trace()) / max(genes * (genes - 1), 1))
