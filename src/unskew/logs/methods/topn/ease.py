"""EASE: a ridge regression of each item on all the others.

Steck (2019), "Embarrassingly Shallow Autoencoders for Sparse Data". With X the users × items matrix
of confidence weights, the item-item weights B solve

    min ‖X − XB‖² + λ‖B‖²  subject to diag(B) = 0,

which gives B_ij = −P_ij / P_jj for i ≠ j, where P = (XᵀX + λI)⁻¹. A history x scores xB.

`ridge` solves this exactly for a small catalogue, and in blocks of related items for a large one.
"""

from dataclasses import replace

import numpy as np
from pydantic import Field
from scipy import sparse

from unskew.core.method import Searched
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn import ridge
from unskew.logs.methods.topn.base import (
    AS_PUBLISHED,
    MAX_NEIGHBOURS,
    Cost,
    ListLearner,
    ListSettings,
    count_cooccurrences,
    list_method,
    neighbour_scoring_seconds,
)
from unskew.logs.methods.topn.signals import Signal
from unskew.progress import Progress
from unskew.training.coordinate_search import Guess


class RidgeSettings(ListSettings):
    """The settings of `ease` and `next-item`."""

    penalty: Searched = None
    """The ridge penalty, λ."""
    scaling: Searched = None
    """Training divides each user's rows by this power of their number."""
    most_weights: int = Field(50_000_000, ge=1)
    """The most weights between items to keep. The largest stay."""
    inputs: int = Field(ridge.MAX_INPUTS, ge=8)
    """In a large catalogue, how many items each block of related ones is regressed on."""


class EaseLearner(ListLearner):
    """Fits the item-item weights of EASE."""

    def method_guesses(self) -> dict[str, Guess]:
        mean_length = len(self.histories.items) / np.count_nonzero(self.histories.counts)
        return {"penalty": Guess(round(20 * mean_length**0.5), 2.5), "scaling": Guess(0.25, 1.6)}

    def fit_signal(self, settings: RidgeSettings, base: Signal, progress: Progress) -> Signal:
        def solve(confidence: np.ndarray) -> sparse.csr_array:
            interactions = self.histories.matrix(confidence * self.user_normalisation(settings))
            penalties = np.full(self.histories.n_items, settings.penalty)
            return self.regress(interactions, interactions, penalties, settings)

        weights = self.cached_solution(solve, base.weighting, settings.penalty, settings.scaling)
        return replace(base, links=weights)

    def user_normalisation(self, settings: RidgeSettings) -> np.ndarray:
        """Return a factor for each row that weighs long histories down."""
        lengths = self.histories.counts[self.histories.users]
        factors = lengths ** -float(settings.scaling or 0)
        # A mean square of 1 keeps the best penalty about the same under any scaling.
        return factors / np.sqrt(np.mean(factors**2))

    def regress(
        self,
        inputs: sparse.csr_array,
        targets: sparse.csr_array,
        penalties: np.ndarray,
        settings: RidgeSettings,
    ) -> sparse.csr_array:
        """Solve for the item-item weights, in one block if the catalogue is small enough."""
        inputs.eliminate_zeros()
        n_items = self.histories.n_items
        weights_per_item = max(1, settings.most_weights // n_items)
        n_inputs = ridge.inputs_per_block(n_items, settings.inputs)
        if n_inputs == n_items:
            blocks = [np.arange(n_items)]
        else:
            blocks = self.feedback.item_blocks(n_inputs)
            weights_per_item = min(weights_per_item, MAX_NEIGHBOURS)
        return ridge.regress(
            inputs, targets, penalties, blocks, n_inputs, weights_per_item, self.device
        )

    @classmethod
    def cost(cls, problem: LogProblem, settings: RidgeSettings) -> Cost:
        n_items = problem.shape[1]
        gram_seconds = 3e-9 * count_cooccurrences(problem) + 6e-7 * len(problem.log)
        return Cost(
            training=ridge.solving_seconds(n_items, settings.inputs) + gram_seconds,
            per_user=neighbour_scoring_seconds(problem),
        )


EASE = list_method(
    "ease", RidgeSettings, EaseLearner, simple=True, defaults=AS_PUBLISHED | {"scaling": 0}
)
