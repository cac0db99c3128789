"""A linear next-item model: a ridge regression of each row's item on the rows just before it.

It is EASE (Steck, 2019) with one example for each logged row. Row r of Y marks that row's item, and
row r of X has the user's preceding items, with weights that halve every two steps back:

    min ‖Y − XB‖² + Σ_i λ (1 + popularity_i)^0.3 ‖B_i‖²  subject to diag(B) = 0
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn import ridge
from unskew.logs.methods.topn.base import Cost, list_method, neighbour_scoring_seconds
from unskew.logs.methods.topn.ease import EaseLearner, RidgeSettings
from unskew.logs.methods.topn.histories import HistoryWeighting
from unskew.logs.methods.topn.signals import Signal
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess

_TRAINING_MEMORY = 2
"""Fixed, so that a search over `memory`, which applies at query time, needs no new solution."""
_MIN_WINDOW = 2
_MAX_WINDOW = 10
_MAX_INPUT_ENTRIES = 40_000_000
"""The window of preceding rows shrinks until X has about this many entries."""
_POPULARITY_POWER = 0.3


class NextItemLearner(EaseLearner):
    """Fits weights from a user's latest items to the next one."""

    def method_guesses(self) -> dict[str, Guess]:
        return {
            "penalty": Guess(20, 2.5),
            "scaling": Guess(0.1, 2),
            "memory": Guess(1.5, 2.5),
            "discount": Guess(0.15, 0.5),
        }

    def fit_signal(self, settings: RidgeSettings, base: Signal, progress: Progress) -> Signal:
        histories = self.histories

        def solve(confidence: np.ndarray) -> sparse.csr_array:
            normalisation = self.user_normalisation(settings).astype(np.float32)
            inputs = self._preceding_items(base.weighting, confidence, normalisation)
            one_per_row = np.arange(len(histories.items) + 1)
            targets = sparse.csr_array(
                (confidence * normalisation, histories.items, one_per_row), inputs.shape
            )
            penalties = (settings.penalty or 0) * (histories.popularity + 1) ** _POPULARITY_POWER
            return self.regress(inputs, targets, penalties, settings)

        weights = self.cached_solution(solve, base.weighting, settings.penalty, settings.scaling)
        return replace(base, links=weights)

    def _preceding_items(
        self, weighting: HistoryWeighting, confidence: np.ndarray, normalisation: np.ndarray
    ) -> sparse.csr_array:
        """Build X, of shape logged rows × items."""
        histories = self.histories
        n_rows = len(histories.items)
        window = np.clip(_MAX_INPUT_ENTRIES // n_rows, _MIN_WINDOW, _MAX_WINDOW)
        lengths = np.minimum(histories.positions, window)
        starts = np.append(0, lengths.cumsum())

        target_rows = np.arange(n_rows).repeat(lengths)
        steps_back = np.arange(len(target_rows)) - starts[target_rows]
        source_rows = target_rows - 1 - steps_back
        elapsed = histories.times[target_rows - 1] - histories.times[source_rows]

        values = replace(weighting, memory=_TRAINING_MEMORY).recency_decay(steps_back, elapsed)
        values *= confidence[source_rows] * normalisation[target_rows]
        shape = n_rows, histories.n_items
        return sparse.csr_array((values, histories.items[source_rows], starts), shape)

    @classmethod
    def cost(cls, problem: LogProblem, settings: RidgeSettings) -> Cost:
        solving_seconds = ridge.solving_seconds(problem.shape[1], settings.inputs)
        return Cost(
            training=1.3 * solving_seconds + 2e-6 * len(problem.log),
            per_user=neighbour_scoring_seconds(problem),
        )


NEXT_ITEM = list_method("next-item", RidgeSettings, NextItemLearner)
