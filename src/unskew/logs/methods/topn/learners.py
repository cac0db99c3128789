"""The ways to turn histories into a signal. None has epochs, and none forms items² when large."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from unskew.core.learner import Trained
from unskew.core.method import Calibratable, Searched
from unskew.kernels import arrays
from unskew.logs.data.shards import Shards
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn import ridge
from unskew.logs.methods.topn.als_solver import Loss
from unskew.logs.methods.topn.als_sweeps import factorise, sides_of
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.feedback import ImplicitFeedback
from unskew.logs.methods.topn.histories import HistoryWeighting
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.methods.topn.svd import leading
from unskew.logs.scorers.kernels import largest_products, times_dense
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_GAPS_TO_HALF = 1.0
"""A row's age halves part of its weight in this many of the usual gaps between rows."""
_MOST_LINKS = 300
"""For each item. More rank no better."""
_MOST_FLOATS = 100_000_000
"""In the items' vectors, when their rank is left open."""


class ListSettings(Calibratable):
    memory: Searched = None
    """How many rows back one counts half. With 0, or without times, all count alike."""
    discount: Searched = None
    """Scores are divided by this power of the item's popularity."""
    disliked: Searched = None
    """What a row counts if its label is not positive."""
    emphasis: Searched = None
    """The power of a row's strength, which is log₂(1 + its weight over the usual weight)."""


class RidgeSettings(ListSettings):
    penalty: Searched = None
    """The ridge penalty, λ."""
    scaling: Searched = None
    """Training divides each user's rows by this power of their number."""
    most_weights: int = Field(50_000_000, ge=1)
    """The most weights between items to keep. The largest stay."""


class GraphSettings(ListSettings):
    rank: int | None = Field(None, ge=1)
    """How many singular vectors to find. By default it grows with the log."""
    projection: Searched = None
    """The weight of the projection on the leading singular vectors."""
    smoothness: Searched = None
    """The share of those vectors that the projection keeps."""
    sharpening: Searched = None
    """How long the projection is walked backwards over the graph, which favours its detail."""


class AlsSettings(ListSettings):
    rank: int | None = Field(None, ge=1)
    """The length of each vector. By default it grows with the log."""
    penalty: Searched = None
    """On a vector's squared length, for a typical user or item. It grows with their rows."""
    unobserved: Searched = None
    """The weight of a pair with no row, where a usual row has 1."""
    sweeps: int = Field(8, ge=1)
    """How often each side's vectors are solved for."""


class ListLearner(ABC):
    """Trials that differ only in how a history is read share one solution."""

    def __init__(self, problem: LogProblem, settings: Any) -> None:
        self.problem, self.picks = problem, self.read(problem)
        self.device = arrays.as_tensors(problem.device)
        self.rows = self.picks.histories
        self._solved: dict[object, Any] = {}

    def read(self, problem: LogProblem) -> ImplicitFeedback:
        return ImplicitFeedback.of(problem)

    @property
    def usual_gap(self) -> float:
        return self.rows.usual_gap

    def worth_by_item(self, weighting: HistoryWeighting) -> np.ndarray:
        return np.bincount(self.rows.items, weighting.worth(self.rows), self.rows.n_items)

    def starts(self) -> dict[str, Guess]:
        return {}

    @abstractmethod
    def signal(self, settings: Any, base: Signal, progress: Progress) -> Signal:
        """`base`, with the method's own parts."""

    def guesses(self) -> dict[str, Guess]:
        """Of the settings that matter for these rows."""
        rows = self.rows
        usual = {
            "memory": Guess(float(np.median(rows.counts[rows.counts > 0])) / 2, 3),
            "discount": Guess(0.08, 0.45),
            "disliked": Guess(0.4, 0.4),
            "emphasis": Guess(1, 2),
        }
        idle = {
            "memory": not rows.usual_gap,
            "disliked": rows.liked.all(),
            "emphasis": np.ptp(rows.strengths) == 0,
        }
        return {
            name: guess for name, guess in (usual | self.starts()).items() if not idle.get(name)
        }

    def train(
        self, settings: ListSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        starts = {name: guess.start for name, guess in self.guesses().items()}
        settings = settings.updated(
            {k: v for k, v in starts.items() if getattr(settings, k) is None}
        )
        rows, gap = self.rows, self.usual_gap
        weighting = HistoryWeighting(
            (settings.memory or 0) * bool(gap),
            _GAPS_TO_HALF * gap,
            settings.disliked or 0,
            1 if settings.emphasis is None else settings.emphasis,
        )
        # A method that also learns from disliked rows tells what is picked; this, what is liked.
        picked, liked = (
            self.worth_by_item(replace(weighting, disliked=share))
            for share in (weighting.disliked, 0)
        )
        prior = 4 * liked.sum() / max(picked.sum(), 1e-9)
        scale = (liked + prior) / (picked + 4) * (picked + 1) ** -(settings.discount or 0)
        signal = self.signal(settings, Signal(scale.astype(np.float32), weighting), progress)
        blend = Blend({"only": signal}, {"only": 1}, self.picks.catalogue, normalised=False)
        return Trained(IndexedScorer(ListScorer(blend, rows), self.picks.users, self.picks.items))

    def once(self, solve: Any, weighting: HistoryWeighting, *settings: object) -> Any:
        """What `solve` gives for the rows' worth. The two latest results are remembered."""
        key = weighting.disliked, weighting.emphasis, *settings
        solution = self._solved.pop(key, None)
        self._solved = dict(list(self._solved.items())[-1:])
        self._solved[key] = solve(weighting.worth(self.rows)) if solution is None else solution
        return self._solved[key]


class Ease(ListLearner):
    """EASE (Steck, 2019): ridge-regress each item on all the others."""

    def starts(self) -> dict[str, Guess]:
        mean = len(self.rows.items) / np.count_nonzero(self.rows.counts)
        return {"penalty": Guess(round(20 * mean**0.5), 2.5), "scaling": Guess(0.25, 1.6)}

    def signal(self, settings: RidgeSettings, base: Signal, progress: Progress) -> Signal:
        def solve(worth: np.ndarray) -> sparse.csr_array:
            inputs = self.rows.matrix(worth * self.evening(settings))
            return self.regress(
                inputs, inputs, np.full(self.rows.n_items, settings.penalty), settings
            )

        links = self.once(solve, base.weighting, settings.penalty, settings.scaling)
        return replace(base, links=links)

    def evening(self, settings: RidgeSettings) -> np.ndarray:
        """A factor for each row that evens out users, and leaves the penalty's meaning alone."""
        factors = self.rows.counts[self.rows.users] ** -float(settings.scaling or 0)
        return factors / np.sqrt(np.mean(factors**2))

    def regress(
        self,
        inputs: sparse.csr_array,
        targets: sparse.csr_array,
        penalties: np.ndarray,
        settings: RidgeSettings,
    ) -> sparse.csr_array:
        inputs.eliminate_zeros()
        items = self.rows.n_items
        kept = max(1, settings.most_weights // items)
        if items <= ridge.INPUTS:
            return ridge.regress(inputs, targets, penalties, [np.arange(items)], kept, self.device)
        return ridge.regress(
            inputs, targets, penalties, self.picks.blocks, min(kept, _MOST_LINKS), self.device
        )


class NextItem(Ease):
    """Ridge-regress each row's item on the rows just before it, the latest counting most."""

    _MEMORY, _MOST_STEPS, _MOST_ENTRIES = 2, 10, 40_000_000

    def starts(self) -> dict[str, Guess]:
        return {
            "penalty": Guess(20, 2.5),
            "scaling": Guess(0.1, 2),
            "memory": Guess(1.5, 2.5),
            "discount": Guess(0.15, 0.5),
        }

    def signal(self, settings: RidgeSettings, base: Signal, progress: Progress) -> Signal:
        rows, fading = self.rows, replace(base.weighting, memory=self._MEMORY).fading

        def solve(worth: np.ndarray) -> sparse.csr_array:
            count, evening = len(rows.items), self.evening(settings).astype(np.float32)
            reach = np.clip(self._MOST_ENTRIES // count, 2, self._MOST_STEPS)
            lengths = np.minimum(rows.places, reach)
            starts, target = np.append(0, lengths.cumsum()), np.arange(count).repeat(lengths)
            steps = np.arange(len(target)) - starts[target]
            source = target - 1 - steps
            weights = fading(steps, rows.times[target - 1] - rows.times[source])
            weights *= worth[source] * evening[target]
            shape = count, rows.n_items
            inputs = sparse.csr_array((weights, rows.items[source], starts), shape)
            targets = sparse.csr_array((worth * evening, rows.items, np.arange(count + 1)), shape)
            penalties = (settings.penalty or 0) * (rows.popularity + 1) ** 0.3
            return self.regress(inputs, targets, penalties, settings)

        links = self.once(solve, base.weighting, settings.penalty, settings.scaling)
        return replace(base, links=links)


class Graph(ListLearner):
    """GF-CF (Shen et al., 2021): one walk over the graph of users and items, plus a projection on
    its smoothest directions. The projection is sharpened as in BSPM (Choi et al., 2023).
    """

    @staticmethod
    def usual_rank(shape: tuple[int, int], rows: int) -> int:
        return _affordable(min(640, 0.7 * rows**0.5), shape)

    def starts(self) -> dict[str, Guess]:
        return {
            "projection": Guess(0.35, 2),
            "smoothness": Guess(0.65, 1.5),
            "sharpening": Guess(1.6, 1.5),
        }

    def signal(self, settings: GraphSettings, base: Signal, progress: Progress) -> Signal:
        def solve(worth: np.ndarray) -> tuple[Any, ...]:
            rows = self.rows
            of_user = np.bincount(rows.users, worth)[rows.users]
            degrees = np.sqrt(np.bincount(rows.items, worth, rows.n_items) + 1, dtype=np.float32)
            graph = rows.matrix(worth / np.sqrt(of_user + 1e-9) / degrees[rows.items])
            kept = min(_MOST_LINKS, _MOST_FLOATS // 2 // rows.n_items)
            walk = largest_products(graph.T.tocsr(), graph, kept)
            rank = settings.rank or self.usual_rank(graph.shape, len(worth))
            return (
                graph,
                walk,
                leading(graph, rank, self.picks.seed, self.device)[1],
                degrees[:, None],
            )

        def sharpened(worth: np.ndarray) -> np.ndarray:
            """exp(−sharpening · NᵀN) times the vectors, to fourth order."""
            total, back = vectors * degrees, graph.T.tocsr()
            term = total
            for order in range(1, 5):
                term = times_dense(back, times_dense(graph, term))
                term *= -(settings.sharpening or 0) / order
                total += term
            return total

        graph, walk, vectors, degrees = self.once(solve, base.weighting)
        kept = 1 + round((settings.smoothness or 0) * vectors.shape[1])
        right = self.once(sharpened, base.weighting, settings.sharpening)[:, :kept]
        left = vectors[:, :kept] / degrees * np.float32(settings.projection or 0)
        return replace(base, links=walk, left=left, right=np.ascontiguousarray(right))


class Als(ListLearner):
    """Implicit alternating least squares, with the penalty scaled by frequency."""

    _factors: Mapping[object, np.ndarray] = {}
    """The two latest."""

    @staticmethod
    def usual_rank(shape: tuple[int, int], rows: int) -> int:
        return _affordable(min(192, 0.25 * rows**0.5), shape)

    def starts(self) -> dict[str, Guess]:
        return {"penalty": Guess(1.5, 2.5), "unobserved": Guess(0.2, 3)}

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Of users, items and rows."""
        return len(self.rows), self.rows.n_items, len(self.rows.items)

    def sides(self, weighting: HistoryWeighting) -> tuple[Shards, Shards]:
        return self.once(lambda worth: sides_of(self.rows.matrix(worth)), weighting)

    def signal(self, settings: AlsSettings, base: Signal, progress: Progress) -> Signal:
        (users, items, rows), unobserved = self.sizes, max(settings.unobserved or 0, 1e-6)
        side = (users * items) ** 0.5
        typical = unobserved * side + rows / side  # the weight of a vector's terms
        loss = Loss(unobserved, max(settings.penalty or 0, 1e-6) / typical)
        rank = settings.rank or self.usual_rank((users, items), rows)
        key = base.weighting.disliked, base.weighting.emphasis, loss
        if key not in self._factors:
            sides = self.sides(base.weighting)
            latest = dict(list(self._factors.items())[-1:])
            self._factors = latest | {
                key: factorise(sides, loss, rank, settings.sweeps, self.problem, progress)
            }
        return replace(base, right=self._factors[key], loss=loss)


class Audience(ListLearner):
    """What users with these features have picked lately. Without features, what is popular."""

    _PENALTY, _LATEST, _LISTED = 50, 0.05, 30
    _HALF_LIVES = np.inf, 0.5, 0.15, 0.05, 0.015
    """As shares of the log's rows."""

    def signal(self, settings: ListSettings, base: Signal, progress: Progress) -> Signal:
        rows = self.rows
        inputs = np.column_stack([np.ones(len(rows), np.float32), rows.traits])
        inputs *= rows.counts[:, None] > 0
        penalties = np.diag([0] + [self._PENALTY] * rows.traits.shape[1])
        totals = times_dense(rows.matrix(self.faded(base.weighting.worth(rows))).T.tocsr(), inputs)
        weights = linalg.solve(inputs.T @ inputs.astype(float) + penalties, totals.T).T
        return replace(base, right=np.ascontiguousarray(weights, np.float32))

    def faded(self, worth: np.ndarray) -> np.ndarray:
        """By the half-life with which the earlier rows' hits best foretell the latest rows."""
        items, times = self.rows.items, self.rows.times
        age = 1 - np.searchsorted(np.sort(times), times, "right") / len(times)
        latest = age < self._LATEST
        wanted = np.bincount(items, worth * latest, self.rows.n_items)

        def foretold(half_life: float) -> float:
            counts = np.bincount(items, worth * ~latest * np.exp2(-age / half_life), len(wanted))
            return float(wanted[np.argsort(-counts)[: self._LISTED]].sum())

        return worth * np.exp2(-age / max(self._HALF_LIVES, key=foretold))


class Content(ListLearner):
    """Items whose features are like those of the user's."""

    def signal(self, settings: ListSettings, base: Signal, progress: Progress) -> Signal:
        attributes = self.picks.catalogue.attributes
        centred = (attributes - attributes.mean(0)) * attributes.any(1, keepdims=True)
        directions = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9)
        fame = np.sqrt(self.rows.popularity + 1)[:, None]
        return replace(base, left=directions, right=directions * fame)


def _affordable(rank: float, shape: tuple[int, int]) -> int:
    """A multiple of 8, which fills the processor's registers."""
    return 8 * max(1, round(min(rank, _MOST_FLOATS / max(shape)) / 8))
