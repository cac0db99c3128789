"""A graph filter: a linear filter on the user-item graph, plus a sharpened ideal low-pass filter.

The filters are those of GF-CF (Shen et al., 2021, "How Powerful is Graph Convolution for
Recommendation?"), and the sharpening is that of BSPM (Choi et al., 2023, "Blurring-Sharpening
Process Models for Collaborative Filtering"). With the normalised adjacency matrix
N = D_user^−½ X D_item^−½ and its leading right singular vectors V, a history x scores

    x NᵀN + projection · x D_item^−½ V Vᵀ D_item^½ exp(−sharpening · NᵀN)

`auto` takes the second term as a member, and the first where its budget is too small for EASE.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy import sparse

from unskew.core.method import Searched
from unskew.logs.methods.learner import IndexedScorer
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
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.methods.topn.svd import truncated_svd
from unskew.logs.scorers.kernels import times_dense
from unskew.logs.scorers.top_k import pruned_product
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_TAYLOR_ORDER = 4
_ITERATIONS = 2
"""More make the vectors exact, and the lists no better."""


class LowPassSettings(ListSettings):
    """The settings of the low-pass filter."""

    rank: int | None = Field(None, ge=1)
    """How many singular vectors to find. By default it grows with the log."""
    smoothness: Searched = None
    """The share of those vectors that the projection keeps."""
    sharpening: Searched = None
    """How long the projection is walked backwards over the graph, which favours its detail."""


class GraphSettings(LowPassSettings):
    """The settings of `graph`."""

    projection: Searched = None
    """The weight of the projection on the leading singular vectors."""


class _Graph(NamedTuple):
    adjacency: sparse.csr_array
    """N, of shape users × items."""
    root_degrees: np.ndarray
    """The diagonal of D_item^½, as a column."""

    @classmethod
    def of(cls, histories: Histories, confidence: np.ndarray) -> Self:
        user_degrees = np.bincount(histories.users, confidence)
        item_degrees = np.bincount(histories.items, confidence, histories.n_items) + 1
        root_degrees = np.sqrt(item_degrees, dtype=np.float32)
        normalised = confidence / np.sqrt(user_degrees[histories.users] + 1e-9)
        adjacency = histories.matrix(normalised / root_degrees[histories.items])
        return cls(adjacency, root_degrees[:, None])


class LinearFilterLearner(ListLearner):
    """Fits NᵀN, pruned to each item's largest entries. It is the cheapest personal method."""

    def fit_signal(self, settings: Any, base: Signal, progress: Progress) -> Signal:
        return replace(base, links=self.cached_solution(self._linear_filter, base.weighting))

    def _linear_filter(self, confidence: np.ndarray) -> sparse.csr_array:
        adjacency = _Graph.of(self.histories, confidence).adjacency
        n_neighbours = min(MAX_NEIGHBOURS, MAX_FACTOR_FLOATS // 2 // self.histories.n_items)
        return pruned_product(adjacency.T.tocsr(), adjacency, n_neighbours)

    @classmethod
    def cost(cls, problem: LogProblem, settings: Any) -> Cost:
        training = 3e-9 * count_cooccurrences(problem) + 2.5e-5 * problem.shape[1]
        return Cost(training, neighbour_scoring_seconds(problem))


class LowPassLearner(ListLearner):
    """Fits the sharpened projection on the leading singular vectors."""

    free_settings = (*ListLearner.free_settings, "smoothness")

    def __init__(self, problem: LogProblem, settings: LowPassSettings) -> None:
        super().__init__(problem, settings)
        self._start: np.ndarray | None = None

    def start_from(self, predictor: IndexedScorer) -> None:
        if signal := self.signal_of(predictor):
            self._start = signal.left

    def method_guesses(self) -> dict[str, Guess]:
        n_rows = len(self.histories.items)
        wanted = 0.65 * min(640, 0.7 * n_rows**0.5)
        share = min(1, wanted / _default_rank(self.problem.shape, n_rows))
        return {"smoothness": Guess(round(share, 2), 1.5), "sharpening": Guess(1.6, 1.5)}

    def fit_signal(self, settings: LowPassSettings, base: Signal, progress: Progress) -> Signal:
        graph, vectors = self.cached_solution(
            partial(self._decompose, settings.rank), base.weighting
        )
        sharpening = settings.sharpening or 0
        sharpened = self.cached_solution(
            lambda _: _sharpen(graph, vectors, sharpening), base.weighting, sharpening
        )
        rank = 1 + round((settings.smoothness or 0) * vectors.shape[1])
        return replace(
            base,
            left=vectors[:, :rank] / graph.root_degrees,
            right=np.ascontiguousarray(sharpened[:, :rank]),
        )

    def _decompose(self, rank: int | None, confidence: np.ndarray) -> tuple[_Graph, np.ndarray]:
        graph = _Graph.of(self.histories, confidence)
        rank = rank or _default_rank(self.problem.shape, len(confidence))
        start = None
        iterations = _ITERATIONS
        if self._start is not None:
            start = self._start * graph.root_degrees
            iterations = 1
        seed = self.feedback.seed
        _, vectors = truncated_svd(graph.adjacency, rank, seed, self.device, iterations, start)
        return graph, vectors

    @classmethod
    def cost(cls, problem: LogProblem, settings: LowPassSettings) -> Cost:
        n_rows = len(problem.log)
        rank = settings.rank or _default_rank(problem.shape, n_rows)
        training = rank * (
            3e-9 * n_rows + 5e-10 * rank * min(problem.shape) + 4e-8 * sum(problem.shape)
        )
        return Cost(training, per_user=1e-5 + 5e-8 * rank)


class GraphLearner(LowPassLearner):
    """Fits the sum of both filters."""

    def __init__(self, problem: LogProblem, settings: GraphSettings) -> None:
        super().__init__(problem, settings)
        self._linear = LinearFilterLearner(problem, settings)

    def method_guesses(self) -> dict[str, Guess]:
        return {"projection": Guess(0.35, 2)} | super().method_guesses()

    def fit_signal(self, settings: Any, base: Signal, progress: Progress) -> Signal:
        low_pass = super().fit_signal(settings, base, progress)
        assert low_pass.left is not None
        both = self._linear.fit_signal(settings, low_pass, progress)
        return replace(both, left=low_pass.left * np.float32(settings.projection or 0))


def _sharpen(graph: _Graph, vectors: np.ndarray, sharpening: float) -> np.ndarray:
    """Compute exp(−sharpening · NᵀN) D_item^½ V by its Taylor series."""
    transposed = graph.adjacency.T.tocsr()
    total = vectors * graph.root_degrees
    term = total
    for order in range(1, _TAYLOR_ORDER + 1):
        term = times_dense(transposed, times_dense(graph.adjacency, term))
        term *= -sharpening / order
        total += term
    return total


def _default_rank(shape: tuple[int, int], n_rows: int) -> int:
    return affordable_rank(min(416, 0.7 * n_rows**0.5), shape)


GRAPH = list_method("graph", GraphSettings, GraphLearner)
NEIGHBOURS = list_method("neighbours", ListSettings, LinearFilterLearner)
LOW_PASS = list_method("low-pass", LowPassSettings, LowPassLearner)
