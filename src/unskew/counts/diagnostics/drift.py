"""The sparsity audit of an imputer: does a cell's mean estimate follow how many genes it has?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unskew.core.audit import Audit, audit
from unskew.counts.data.matrix import Counts
from unskew.counts.data.scale import Logs
from unskew.counts.data.splits import sample
from unskew.counts.model import CountsModel
from unskew.stats.estimate import Estimate

_MOST_CELLS = 1000
_MOST_TYPES, _CLUSTERS, _COMPONENTS = 8, 5, 10
_FEWEST_IN_A_TYPE, _MOST_IN_A_TYPE = 10, 200


@dataclass(frozen=True)
class CellType:
    name: str
    cells: int
    detected: float
    """The median number of genes in its cells."""
    drift: dict[str, Estimate]


def audit_imputer(model: CountsModel, counts: Counts) -> Audit:
    """Values are hidden after scaling, so a cell's library size stays as it is."""
    cells = model.inputs(counts.of_cells(sample(len(counts), _MOST_CELLS)))
    values = cells.values.toarray()
    counted = (values > 0).sum(1) if model.zeros == "missing" else values.shape[1]

    def predict(kept: np.ndarray) -> np.ndarray:
        codes = model.blend.encode(Logs(sparse.csr_array(values * kept), cells.factors))
        return model.blend.estimates(codes, values * kept, slice(None)).mean(1)

    return audit(predict, values > 0, values.sum(1) / np.maximum(counted, 1), spread=values.std())


def can_audit(model: CountsModel, counts: Counts) -> bool:
    some = model.inputs(counts.of_cells(sample(len(counts), _MOST_CELLS)))
    return model.method != "gene-mean" and np.diff(some.values.indptr).max() >= 4


def within_types(models: Mapping[str, CountsModel], counts: Counts) -> list[CellType]:
    """Types differ in how many genes they have, so each of the largest is audited alone."""
    if not models:
        return []
    counts = counts.of_cells(sample(len(counts), 5 * _MOST_CELLS))
    first = next(iter(models.values()))
    types = _clusters(first.inputs(counts)) if counts.types is None else np.asarray(counts.types)
    names, sizes = np.unique(types, return_counts=True)
    found = []
    for at in np.argsort(-sizes, kind="stable")[:_MOST_TYPES]:
        if sizes[at] >= _FEWEST_IN_A_TYPE:
            members = np.flatnonzero(types == names[at])
            some = counts.of_cells(members[sample(len(members), _MOST_IN_A_TYPE)])
            drift = {
                k: audit_imputer(m, some).drift for k, m in models.items() if can_audit(m, some)
            }
            detected = float(np.median(counts.detected[members]))
            found.append(CellType(str(names[at]), len(members), detected, drift))
    return found


def _clusters(cells: Logs) -> np.ndarray:
    """They stand in for types that the data does not name."""
    from sklearn.cluster import KMeans
    from sklearn.utils.extmath import randomized_svd

    values = cells.values.toarray()
    left, sizes, _ = randomized_svd(values - values.mean(0), _COMPONENTS, random_state=0)
    clusters = max(1, min(_CLUSTERS, len(values) // (5 * _FEWEST_IN_A_TYPE)))
    found = KMeans(clusters, random_state=0).fit_predict(left * sizes)
    return np.array([f"cluster {cluster + 1}" for cluster in found])
