"""The baseline that ranks items by their logged positives."""

import numpy as np

from unskew.core.learner import Learner, Trained
from unskew.core.method import Calibratable, Method
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.product import FactorScorer
from unskew.progress import Progress


class PopularLearner(Learner[IndexedScorer]):
    """An item's score is the number of users who logged it as positive."""

    def __init__(self, problem: LogProblem, settings: Calibratable) -> None:
        self._problem = problem
        positives = problem.log[problem.log.targets == 1]
        # The matrix's last row is for unknown users.
        self._positives = problem.matrix(positives)[:-1].astype(np.float32)

    def train(
        self, settings: Calibratable, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        # A factorisation of rank 0, whose item offsets are the counts.
        n_users, n_items = self._positives.shape
        user_factors = np.zeros((n_users, 0))
        item_factors = np.zeros((n_items, 0))
        counts = self._positives.sum(0)
        scorer = FactorScorer.of_known_ids(
            user_factors, item_factors, np.zeros(n_users), counts, link="identity"
        )
        return Trained(IndexedScorer.of(self._problem, scorer))


POPULAR = Method(
    name="popular",
    settings=Calibratable,
    learner=PopularLearner,
    bytes_needed=lambda problem, _: 64 * len(problem.log),
    is_baseline=True,
    ranks_only=True,
)
