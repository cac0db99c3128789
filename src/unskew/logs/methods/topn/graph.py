"""A graph filter: a linear filter on the user-item graph, plus a sharpened ideal low-pass filter.

The filters are those of GF-CF (Shen et al., 2021, "How Powerful is Graph Convolution for
Recommendation?"), and the sharpening is that of BSPM (Choi et al., 2023, "Blurring-Sharpening
Process Models for Collaborative Filtering"). With the normalised adjacency matrix
N = D_user^−½ X D_item^−½ and its leading right singular vectors V, a history x scores

    x NᵀN + projection · x D_item^−½ V Vᵀ D_item^½ exp(−sharpening · NᵀN)
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy import sparse

from unskew.core.method import Searched
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.base import (
    MAX_FACTOR_FLOATS,
    MAX_NEIGHBOURS,
    Cost,
    ListLearner,
    ListSettings,
    affordable_rank,
    count_cooccurrences,
    list_method,
    neighbour_scoring_seconds,
)
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.methods.topn.svd import truncated_svd
from unskew.logs.scorers.kernels import times_dense
from unskew.logs.scorers.top_k import pruned_product
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_TAYLOR_ORDER = 4


class GraphSettings(ListSettings):
    """The settings of `graph`."""

    rank: int | None = Field(None, ge=1)
    """How many singular vectors to find. By default it grows with the log."""
    projection: Searched = None
    """The weight of the projection on the leading singular vectors."""
    smoothness: Searched = None
    """The share of those vectors that the projection keeps."""
    sharpening: Searched = None
    """How long the projection is walked backwards over the graph, which favours its detail."""


class _Graph(NamedTuple):
    adjacency: sparse.csr_array
    """N, of shape users × items."""
    linear_filter: sparse.csr_array
    """NᵀN, pruned to each item's largest entries."""
    singular_vectors: np.ndarray
    """V, of shape items × rank."""
    root_degrees: np.ndarray
    """The diagonal of D_item^½, as a column."""


class GraphLearner(ListLearner):
    """Fits the linear and the low-pass filter."""

    def method_guesses(self) -> dict[str, Guess]:
        return {
            "projection": Guess(0.35, 2),
            "smoothness": Guess(0.65, 1.5),
            "sharpening": Guess(1.6, 1.5),
        }

    def fit_signal(self, settings: GraphSettings, base: Signal, progress: Progress) -> Signal:
        graph = self.cached_solution(partial(self._build_graph, settings.rank), base.weighting)
        sharpened = self.cached_solution(
            lambda _: _sharpen(graph, settings.sharpening or 0), base.weighting, settings.sharpening
        )

        rank = 1 + round((settings.smoothness or 0) * graph.singular_vectors.shape[1])
        projection = np.float32(settings.projection or 0)
        return replace(
            base,
            links=graph.linear_filter,
            left=graph.singular_vectors[:, :rank] / graph.root_degrees * projection,
            right=np.ascontiguousarray(sharpened[:, :rank]),
        )

    def _build_graph(self, rank: int | None, confidence: np.ndarray) -> _Graph:
        histories = self.histories
        user_degrees = np.bincount(histories.users, confidence)
        item_degrees = np.bincount(histories.items, confidence, histories.n_items) + 1
        root_degrees = np.sqrt(item_degrees, dtype=np.float32)
        adjacency = histories.matrix(
            confidence
            / np.sqrt(user_degrees[histories.users] + 1e-9)
            / root_degrees[histories.items]
        )

        n_neighbours = min(MAX_NEIGHBOURS, MAX_FACTOR_FLOATS // 2 // histories.n_items)
        linear_filter = pruned_product(adjacency.T.tocsr(), adjacency, n_neighbours)
        if rank is None:
            rank = _default_rank(adjacency.shape, len(confidence))
        _, singular_vectors = truncated_svd(adjacency, rank, self.feedback.seed, self.device)
        return _Graph(adjacency, linear_filter, singular_vectors, root_degrees[:, None])

    @classmethod
    def cost(cls, problem: LogProblem) -> Cost:
        n_rows = len(problem.log)
        rank = _default_rank(problem.shape, n_rows)
        svd_seconds = rank * (1.4e-8 * n_rows + 5e-10 * rank * min(problem.shape))
        return Cost(
            training=5e-9 * count_cooccurrences(problem) + svd_seconds,
            per_user=neighbour_scoring_seconds(problem) + 2.5e-11 * rank * problem.shape[1],
        )


def _sharpen(graph: _Graph, sharpening: float) -> np.ndarray:
    """Compute exp(−sharpening · NᵀN) D_item^½ V by its Taylor series."""
    transposed = graph.adjacency.T.tocsr()
    total = graph.singular_vectors * graph.root_degrees
    term = total
    for order in range(1, _TAYLOR_ORDER + 1):
        term = times_dense(transposed, times_dense(graph.adjacency, term))
        term *= -sharpening / order
        total += term
    return total


def _default_rank(shape: tuple[int, int], n_rows: int) -> int:
    return affordable_rank(min(640, 0.7 * n_rows**0.5), shape)


GRAPH = list_method("graph", GraphSettings, GraphLearner)
