"""What all top-N methods share: settings for weighting a history, and the base learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from unskew.core.learner import Trained
from unskew.core.method import Calibratable, Method, Searched
from unskew.kernels import arrays
from unskew.logs.methods.learner import IndexedScorer, LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.blend import SOLE_SIGNAL, Blend
from unskew.logs.methods.topn.feedback import ImplicitFeedback
from unskew.logs.methods.topn.histories import HistoryWeighting
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.methods.topn.signals import Signal
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

ListMethod: TypeAlias = Method[LogProblem, IndexedScorer]
Solution = TypeVar("Solution")

AS_PUBLISHED = {"memory": 0, "discount": 0, "disliked": 0}
"""Defaults that turn this package's additions off in a baseline. `auto` searches them."""
MAX_NEIGHBOURS = 300
"""The item-item weights to keep for each item of a large catalogue. More rank no better."""
MAX_FACTOR_FLOATS = 100_000_000
"""The limit on the size of one side's factors, when their rank is left open."""

_PRIOR_ROWS = 4
"""An item's share of positives is shrunk as if it had this many more rows of the mean share."""


class ListSettings(Calibratable):
    """The settings of every top-N method."""

    memory: Searched = None
    """How many rows back one counts half. With 0, or without times, all count alike."""
    discount: Searched = None
    """Scores are divided by this power of the item's popularity."""
    disliked: Searched = None
    """What a row counts if its label is not positive."""
    emphasis: Searched = None
    """The power of a row's strength, which is log₂(1 + its weight over the usual weight)."""


@dataclass(frozen=True)
class Cost:
    """Expected seconds on one core. The constants of each method's estimate come from timings."""

    training: float
    per_user: float
    """The time to score one user's candidates."""


class SolutionCache:
    """Holds the two most recently used solutions, since each is as large as a model."""

    def __init__(self) -> None:
        self._solutions: dict[Hashable, Any] = {}

    def get(self, key: Hashable, solve: Callable[[], Solution]) -> Solution:
        solution = self._solutions.pop(key, None)
        # Evict before solving, so that three are never held at once.
        self._solutions = dict(list(self._solutions.items())[-1:])
        if solution is None:
            solution = solve()
        self._solutions[key] = solution
        return solution


class ListLearner(ABC):
    """Base class of the top-N learners. A subclass implements `fit_signal`."""

    free_settings: ClassVar[tuple[str, ...]] = ("memory", "discount")
    """Those that apply after the solve, so that a trial of them costs only its scoring."""

    def __init__(self, problem: LogProblem, settings: Any) -> None:
        self.problem = problem
        self.feedback = self.read_feedback(problem)
        self.histories = self.feedback.histories
        self.device = arrays.tensor_device(problem.device)
        self._cache = SolutionCache()

    @abstractmethod
    def fit_signal(self, settings: Any, base: Signal, progress: Progress) -> Signal:
        """Add the method's weights or factors to `base`, which has the weighting and item scale."""

    def method_guesses(self) -> dict[str, Guess]:
        """Return where the search for the method's own settings starts."""
        return {}

    @classmethod
    def cost(cls, problem: LogProblem, settings: Any) -> Cost:
        """Estimate the method's time. The default suits a few passes over the rows."""
        return Cost(training=2e-7 * len(problem.log), per_user=1e-5)

    def read_feedback(self, problem: LogProblem) -> ImplicitFeedback:
        return ImplicitFeedback.of(problem)

    @property
    def median_gap(self) -> float:
        """The median time between a user's rows. With 0, recency is ignored."""
        return self.histories.median_gap

    def signal_of(self, predictor: IndexedScorer) -> Signal | None:
        """Return a lone method's signal with its items in this problem's positions."""
        scorer = predictor.scorer
        if not isinstance(scorer, ListScorer) or scorer.is_a_blend:
            return None
        old_positions = predictor.items.ids.get_indexer(self.feedback.items.ids)
        return sole_signal(predictor).reindexed(old_positions)

    def predictor_of(self, signal: Signal) -> IndexedScorer:
        return as_predictor(Blend.of_one(signal, self.feedback.catalogue), self.feedback)

    def confidence_by_item(self, weighting: HistoryWeighting) -> np.ndarray:
        """Sum the confidence weights of each item's rows."""
        histories = self.histories
        return np.bincount(histories.items, weighting.confidence(histories), histories.n_items)

    def guesses(self) -> dict[str, Guess]:
        """Return where the search starts, for the settings that have an effect on this log."""
        histories = self.histories
        median_length = float(np.median(histories.counts[histories.counts > 0]))
        guesses = {
            "memory": Guess(median_length / 2, 3),
            "discount": Guess(0.08, 0.45),
            "disliked": Guess(0.4, 0.4),
            "emphasis": Guess(0.5, 3),
        }
        guesses |= self.method_guesses()

        if not histories.median_gap:
            del guesses["memory"]
        if histories.liked.all():
            del guesses["disliked"]
        if np.ptp(histories.strengths) == 0:
            del guesses["emphasis"]
        return guesses

    def train(
        self, settings: Any, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        guessed = {
            name: guess.start
            for name, guess in self.guesses().items()
            if getattr(settings, name) is None
        }
        settings = settings.updated(guessed)
        weighting = self._weighting(settings)
        base = Signal(self._item_scale(weighting, settings.discount or 0), weighting)
        return Trained(self.predictor_of(self.fit_signal(settings, base, progress)))

    def cached_solution(
        self, solve: Callable[[np.ndarray], Solution], weighting: HistoryWeighting, *key: Hashable
    ) -> Solution:
        """Call `solve` on the rows' confidence weights, unless a recent trial has done so.

        `key` has the other settings that the solution depends on. Trials that differ only in
        `memory` or `discount` share a solution, since those apply at query time.
        """
        return self._cache.get(
            (weighting.disliked, weighting.emphasis, key),
            lambda: solve(weighting.confidence(self.histories)),
        )

    def _weighting(self, settings: ListSettings) -> HistoryWeighting:
        memory = settings.memory or 0
        if not self.median_gap:
            memory = 0  # without times, the order of the rows means nothing
        return HistoryWeighting(
            memory=memory,
            half_life=float(self.median_gap),
            disliked=settings.disliked or 0,
            emphasis=1 if settings.emphasis is None else settings.emphasis,
            by_basket=self.problem.context.comes_back,
        )

    def _item_scale(self, weighting: HistoryWeighting, discount: float) -> np.ndarray:
        """Return each item's share of positives, divided by a power of its popularity."""
        # A method that also learns from disliked rows predicts what is chosen. The share turns
        # that into a prediction of what is liked.
        chosen = self.confidence_by_item(weighting)
        liked = self.confidence_by_item(replace(weighting, disliked=0))
        prior_liked = _PRIOR_ROWS * liked.sum() / max(chosen.sum(), 1e-9)
        share_liked = (liked + prior_liked) / (chosen + _PRIOR_ROWS)
        return (share_liked * (chosen + 1) ** -discount).astype(np.float32)


def list_method(
    name: str,
    settings: type[ListSettings],
    learner: Any,
    *,
    simple: bool = False,
    defaults: Mapping[str, Any] | None = None,
) -> ListMethod:
    """Make the entry of a top-N method, from its settings and its subclass of `ListLearner`."""
    return Method(
        name=name,
        settings=settings,
        learner=learner,
        bytes_needed=_bytes_needed,
        device_bytes=_device_bytes,
        memory_settings="rank or most_weights",
        is_baseline=simple,
        ranks_only=True,
        defaults=defaults or {},
    )


def as_predictor(blend: Blend, feedback: ImplicitFeedback) -> IndexedScorer:
    """Make the predictor of the training log's users. `blend_of` is the inverse."""
    return IndexedScorer(ListScorer(blend, feedback.histories), feedback.users, feedback.items)


def blend_of(predictor: IndexedScorer) -> Blend:
    assert isinstance(predictor.scorer, ListScorer)
    return predictor.scorer.blend


def sole_signal(predictor: IndexedScorer) -> Signal:
    """Return the signal of a model of one method."""
    return blend_of(predictor).signals[SOLE_SIGNAL]


def estimate_cost(candidate: LogCandidate, problem: LogProblem) -> Cost:
    learner: Any = candidate.method.learner
    return learner.cost(problem, candidate.settings)


def affordable_rank(rank: float, shape: tuple[int, int]) -> int:
    """Cap a rank by memory, and round it to a multiple of 8, which fills vector registers."""
    return 8 * max(1, round(min(rank, MAX_FACTOR_FLOATS / max(shape)) / 8))


def count_cooccurrences(problem: LogProblem) -> float:
    """Count the pairs of items within each history, which is the work of forming XᵀX."""
    return float(np.square(problem.seen.sum(1), dtype=float).sum())


def neighbour_scoring_seconds(problem: LogProblem) -> float:
    """Estimate the time to score one user by sparse item-item weights."""
    return 3e-5 + 1.5e-6 * len(problem.log) / problem.shape[0]


def _bytes_needed(problem: LogProblem, settings: Any) -> float:
    rank = getattr(settings, "rank", None) or 0
    for_rows = 250 * len(problem.log)
    for_item_weights = min(4000 * problem.shape[1], 2e9)
    for_factors = 16 * rank * sum(problem.shape)
    return for_rows + for_item_weights + for_factors


def _device_bytes(problem: LogProblem, settings: Any) -> float:
    """A GPU holds the factors while they are solved for. The host keeps the rows and the result."""
    rank = getattr(settings, "rank", None) or 0
    return 12 * rank * sum(problem.shape)
