"""The sparsity audit of an imputer: does a cell's mean estimate follow how many genes it has?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unskew.core.audit import Audit, audit
from unskew.counts.coders import Constant
from unskew.counts.data.matrix import BLOCK, Counts
from unskew.counts.data.scale import LogCounts
from unskew.counts.data.splits import sample
from unskew.counts.latent import latent_space
from unskew.counts.model import CountsModel
from unskew.stats.estimate import Estimate

_MOST_CELLS = 1000
_MOST_TYPES = 8
_CLUSTERS = 5
_FEWEST_IN_A_TYPE = 10
_MOST_IN_A_TYPE = 200


@dataclass(frozen=True)
class CellType:
    """One type of cell, and each method's drift within it."""

    name: str
    cells: int
    detected: float
    """The median number of genes in its cells."""
    drift: dict[str, Estimate]


def audit_imputer(model: CountsModel, counts: Counts) -> Audit:
    """Audit a sample of the cells. Values are hidden after scaling, so library sizes stay."""
    cells = _sample_inputs(model, counts)
    values = cells.values.toarray()
    n_observed = values.shape[1]
    if model.zeros == "missing":
        n_observed = (values > 0).sum(1)
    mean_values = values.sum(1) / np.maximum(n_observed, 1)

    def predict(mask: np.ndarray) -> np.ndarray:
        visible = values * mask
        codes = model.blend.encode(LogCounts(sparse.csr_array(visible), cells.factors))
        return model.blend.estimates(codes, visible, cells.factors, slice(None)).mean(1)

    return audit(predict, values > 0, mean_values, spread=values.std())


def can_audit(model: CountsModel, counts: Counts) -> bool:
    """Return whether the model reads a cell's values, and some cell has enough to hide."""
    if all(isinstance(coder, Constant) for coder in model.blend.coders):
        return False
    return np.diff(_sample_inputs(model, counts).values.indptr).max() >= 4


def audit_within_types(models: Mapping[str, CountsModel], counts: Counts) -> list[CellType]:
    """Audit each of the largest cell types alone, since types differ in their numbers of genes."""
    if not models:
        return []
    counts = counts.take_cells(sample(len(counts), 5 * _MOST_CELLS))
    if counts.types is None:
        types = _clusters(counts)
    else:
        types = np.asarray(counts.types)

    names, sizes = np.unique(types, return_counts=True)
    cell_types = []
    for index in np.argsort(-sizes, kind="stable")[:_MOST_TYPES]:
        if sizes[index] < _FEWEST_IN_A_TYPE:
            break
        members = np.flatnonzero(types == names[index])
        audited = counts.take_cells(members[sample(len(members), _MOST_IN_A_TYPE)])
        drift = {
            label: audit_imputer(model, audited).drift
            for label, model in models.items()
            if can_audit(model, audited)
        }
        detected = float(np.median(counts.detected[members]))
        cell_types.append(CellType(str(names[index]), len(members), detected, drift))
    return cell_types


def _sample_inputs(model: CountsModel, counts: Counts) -> LogCounts:
    most_cells = min(_MOST_CELLS, max(1, BLOCK // len(model.genes)))
    return model.inputs(counts.take_cells(sample(len(counts), most_cells)))


def _clusters(counts: Counts) -> np.ndarray:
    """Cluster the cells' latent space, to stand in for types that the data lacks."""
    from sklearn.cluster import KMeans

    clusters = max(1, min(_CLUSTERS, len(counts) // (5 * _FEWEST_IN_A_TYPE)))
    labels = KMeans(clusters, random_state=0).fit_predict(latent_space(counts, None))
    return np.array([f"cluster {cluster + 1}" for cluster in labels])
