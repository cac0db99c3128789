"""Smoothing over neighbours: a cell gets the mean of the cells near it, by a Gaussian kernel.

Like cells are first pooled into metacells. So the model's size does not grow with their number,
and a new cell finds its neighbours without the training counts.
"""

import warnings

import numpy as np
from pydantic import Field
from scipy import sparse
from threadpoolctl import threadpool_limits

from unskew.core.learner import Trained
from unskew.core.method import Method, Searched
from unskew.counts.coders import Coder, Metacells
from unskew.counts.data.matrix import row_blocks
from unskew.counts.problem import COMPONENTS, CountsProblem, CountsSettings
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_DIMENSIONS = 30
_CELLS_PER_GROUP = 8
_LEAST_BANDWIDTH = 1e-3


class NeighboursSettings(CountsSettings):
    """The settings of `neighbours`."""

    groups: int = Field(200, ge=1)
    """The most metacells. There is at most one for every eight cells."""
    width: Searched = None
    """The kernel's width, as a multiple of a cell's squared distance to its metacell."""


class Neighbours:
    """The learner. All trials share the metacells."""

    def __init__(self, problem: CountsProblem, settings: NeighboursSettings) -> None:
        components = problem.components
        shares = components.signal_shares(components.variances[-1])
        self._projection = (components.axes * shares)[:, :_DIMENSIONS]

        cells = np.flatnonzero(~problem.cells.empty)
        positions = (problem.cells.values @ self._projection)[cells]
        n_groups = int(np.clip(len(cells) // _CELLS_PER_GROUP, 1, settings.groups))
        groups, self._centres = _cluster(positions, n_groups, problem.seed)
        self._sizes = np.bincount(groups).astype(np.float32)
        self._spread = np.square(positions - self._centres[groups]).sum(1).mean()

        entries = np.ones(len(cells), np.float32), (cells, groups)
        members = sparse.csr_array(entries, shape=(problem.shape[0], len(self._sizes)))
        self._profiles = _profiles(problem, members)

    def guesses(self) -> dict[str, Guess]:
        return {"width": Guess(1, 2)}

    def train(
        self, settings: NeighboursSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Coder]:
        bandwidth = max(float((settings.width or 0) * self._spread) ** 0.5, _LEAST_BANDWIDTH)
        coder = Metacells(
            decoder=self._profiles,
            bias=np.zeros(len(self._profiles), np.float32),
            projection=self._projection / bandwidth,
            centres=self._centres / bandwidth,
            sizes=self._sizes,
        )
        return Trained(coder)


def _cluster(positions: np.ndarray, n_groups: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's group by k-means, and the centres. No group is empty."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    # One thread adds in one order, so that a seed gives the same groups on any machine.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # about identical cells
        kmeans = KMeans(n_groups, n_init=1, max_iter=30, random_state=seed % 2**32).fit(positions)
    used, groups = np.unique(kmeans.labels_, return_inverse=True)
    return groups, kmeans.cluster_centers_[used]


def _profiles(problem: CountsProblem, members: sparse.csr_array) -> np.ndarray:
    """Return the (genes, groups) means of the observed values."""
    values = problem.cells.values
    sums, detected = np.zeros((2, members.shape[1], values.shape[1]))
    for rows in row_blocks(values):
        block = values[rows]
        sums += (members[rows].T.tocsr() @ block).toarray()
        if problem.zeros == "missing":
            detected += (members[rows].T.tocsr() @ block.sign()).toarray()
    if problem.zeros == "missing":
        # The gene's mean counts as one more cell, since a group may have none with the gene.
        means = (sums + problem.gene_means) / (detected + 1)
    else:
        means = sums / members.sum(0)[:, None]
    return np.ascontiguousarray(means.T, np.float32)


def _bytes_needed(problem: CountsProblem, settings: NeighboursSettings) -> float:
    groups = min(settings.groups, problem.shape[0] // _CELLS_PER_GROUP)
    return 32 * (COMPONENTS + groups) * sum(problem.shape)


NEIGHBOURS = Method(
    "neighbours", NeighboursSettings, Neighbours, _bytes_needed, "groups", is_baseline=True
)
