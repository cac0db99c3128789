"""`given`: the scores of the user's own model, calibrated on the random sample."""

import numpy as np
from scipy.stats import mannwhitneyu

from unskew.config import Config
from unskew.core.learner import Learner, Trained
from unskew.core.method import Access, Method
from unskew.logs.data.interactions import GIVEN, Interactions
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.given import GivenScorer
from unskew.logs.scorers.product import FactorScorer
from unskew.progress import Progress
from unskew.stats.score_curve import ScoreCurve


class GivenLearner(Learner[IndexedScorer]):
    """Fits a rising curve from score to probability, which keeps the scores' order."""

    def __init__(self, problem: LogProblem, settings: Config) -> None:
        self._problem = problem

    def train(
        self, settings: Config, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        rows = self._problem.random
        assert rows
        n_users, n_items = self._problem.shape
        no_residual = FactorScorer.of_known_ids(
            np.zeros((n_users, 0)), np.zeros((n_items, 0)), np.zeros(n_users), np.zeros(n_items)
        )
        scorer = GivenScorer(no_residual, ScoreCurve.fit(rows.extras[GIVEN], rows.targets))
        notes = []
        if _falls_with_score(rows):
            notes.append(
                "Random rows with higher scores are less often positive, and given keeps the "
                "scores' order. If lower is better in your model, negate the column."
            )
        return Trained(IndexedScorer.of(self._problem, scorer), notes=notes)


def _falls_with_score(rows: Interactions) -> bool:
    scores = rows.extras[GIVEN]
    is_positive = rows.targets == 1
    if is_positive.all() or not is_positive.any():
        return False
    test = mannwhitneyu(scores[is_positive], scores[~is_positive], alternative="less")
    return bool(test.pvalue < 0.01)


GIVEN_METHOD = Method(
    name="given",
    settings=Config,
    learner=GivenLearner,
    bytes_needed=lambda problem, _: 64 * len(problem.log),
    access=lambda settings: Access.RANDOM,
    is_baseline=True,
    is_incumbent=True,
    calibrates_itself=True,
)
