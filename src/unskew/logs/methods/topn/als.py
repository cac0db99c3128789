"""Implicit alternating least squares, with a penalty that is scaled by frequency.

Hu, Koren and Volinsky (2008), "Collaborative Filtering for Implicit Feedback Datasets", in the form
of Rendle et al. (2022), "Revisiting the Performance of iALS on Item Recommendation Benchmarks".
With confidence weights c, user vectors p and item vectors q, it minimises

    Σ_logged c_ui (1 − p_u·q_i)² + unobserved · Σ_all (p_u·q_i)² + λ Σ_v w_v ‖v‖²

where w_v is the total weight of the terms in which the vector v occurs. Only the item vectors are
kept, and a user's vector is solved from their history at query time.

`als_sweeps` alternates between users and items, and `als_solver` solves for one side.
"""

import math
from dataclasses import replace

import numpy as np
from pydantic import Field

from unskew.core.method import Searched
from unskew.logs.data.shards import Shards
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.als_solver import AlsLoss
from unskew.logs.methods.topn.als_sweeps import factorise, shard_both_ways
from unskew.logs.methods.topn.base import (
    AS_PUBLISHED,
    Cost,
    ListLearner,
    ListSettings,
    SolutionCache,
    affordable_rank,
    list_method,
)
from unskew.logs.methods.topn.histories import HistoryWeighting
from unskew.logs.methods.topn.signals import Signal
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_MIN_WEIGHT = 1e-6
"""A floor on `unobserved` and `penalty`, which keeps every system positive definite."""


class AlsSettings(ListSettings):
    """The settings of `als`."""

    rank: int | None = Field(None, ge=1)
    """The length of each vector. By default it grows with the log."""
    penalty: Searched = None
    """On a vector's squared length, for a typical user or item. It grows with their rows."""
    unobserved: Searched = None
    """The weight of a pair with no row, where a usual row has 1."""
    sweeps: int = Field(8, ge=1)
    """How often each side's vectors are solved for. A warm start takes half as many."""


class AlsLearner(ListLearner):
    """Fits the item vectors of implicit ALS."""

    def __init__(self, problem: LogProblem, settings: AlsSettings) -> None:
        super().__init__(problem, settings)
        self._item_factors = SolutionCache()
        self._start: np.ndarray | None = None

    def start_from(self, predictor: IndexedScorer) -> None:
        signal = self.signal_of(predictor)
        if signal and signal.loss:
            self._start = signal.right

    def method_guesses(self) -> dict[str, Guess]:
        _, n_items, n_rows = self.sizes
        penalty = float(np.clip(0.05 * n_rows / n_items, 0.5, 4))
        return {"penalty": Guess(round(penalty, 1), 2.5), "unobserved": Guess(0.07, 3)}

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of users, of items and of rows."""
        return len(self.histories), self.histories.n_items, len(self.histories.items)

    def confidence_shards(self, weighting: HistoryWeighting) -> tuple[Shards, Shards]:
        """Return the confidence weights in shards of users, and in shards of items."""
        return self.cached_solution(
            lambda confidence: shard_both_ways(self.histories.matrix(confidence)), weighting
        )

    def fit_signal(self, settings: AlsSettings, base: Signal, progress: Progress) -> Signal:
        n_users, n_items, n_rows = self.sizes
        unobserved = max(settings.unobserved or 0, _MIN_WEIGHT)
        # The setting is λ · w for a typical vector, so that its best value varies little by log.
        mean_side = (n_users * n_items) ** 0.5
        typical_weight = unobserved * mean_side + n_rows / mean_side
        loss = AlsLoss(unobserved, max(settings.penalty or 0, _MIN_WEIGHT) / typical_weight)
        rank = settings.rank or _default_rank((n_users, n_items), n_rows)

        def solve() -> np.ndarray:
            shards = self.confidence_shards(base.weighting)
            start = None
            n_sweeps = settings.sweeps
            if self._start is not None and self._start.shape[1] == rank:
                start = self._start
                n_sweeps = math.ceil(n_sweeps / 2)
            return factorise(shards, loss, rank, n_sweeps, self.problem, progress, start)

        key = base.weighting.disliked, base.weighting.emphasis, loss
        return replace(base, right=self._item_factors.get(key, solve), loss=loss)

    @classmethod
    def cost(cls, problem: LogProblem, settings: AlsSettings) -> Cost:
        n_users, n_items = problem.shape
        n_rows = len(problem.log)
        rank = settings.rank or _default_rank(problem.shape, n_rows)
        per_sweep = rank * (1e-9 * n_rows + 1.2e-10 * rank * (n_users + n_items))
        return Cost(
            training=settings.sweeps * per_sweep,
            per_user=1e-5 + 1.5e-9 * rank * n_rows / n_users,
        )


def _default_rank(shape: tuple[int, int], n_rows: int) -> int:
    return affordable_rank(min(192, 0.25 * n_rows**0.5), shape)


ALS = list_method("als", AlsSettings, AlsLearner, simple=True, defaults=AS_PUBLISHED)
