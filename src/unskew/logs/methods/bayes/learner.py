"""`bayes` on a log that is in memory, where slots and propensities may inform it."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from unskew.core.learner import Learner, Trained
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.tally import Tally
from unskew.logs.methods.bayes.propensity_residuals import Selection
from unskew.logs.methods.bayes.response_scale import ResponseScale
from unskew.logs.methods.bayes.sampling import sample
from unskew.logs.methods.bayes.settings import BayesSettings, negatives_for
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.progress import Progress


class BayesLearner(Learner[IndexedScorer]):
    def __init__(self, problem: LogProblem, settings: BayesSettings, jointly: bool = False) -> None:
        """Fitted `jointly`, exposure is a second outcome of the factors, and informs no prior."""
        self._problem, self._jointly = _with_unexamined(problem, settings), jointly

    def train(
        self, settings: BayesSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[IndexedScorer]:
        problem, log, selection = self._problem, self._problem.log, None
        columns = {name: column for name, column in log.extras.items() if name == "examination"}
        chances = _propensities(log)
        if (strengths := _strengths(log, chances)) is not None:
            columns["strength"] = strengths * (problem.seen.nnz / strengths.sum())
        # A random sample would set the level itself, and sampled negatives have no propensity.
        if chances is not None and not (problem.random or negatives_for(problem, settings)):
            ids = problem.users.encode(log.users), problem.items.encode(log.items)
            selection = Selection.of(*ids, chances, problem.shape)
            columns["favour"] = selection.favour
        return sample(problem.sharded(columns), settings, progress, self._jointly, selection)


def _with_unexamined(problem: LogProblem, settings: BayesSettings) -> LogProblem:
    """For plain clicks the sampler decides itself, in each sweep, which rows were looked at."""
    log, missed = problem.log, problem.context.unexamined
    if not missed:
        return problem
    scale = ResponseScale.of(Tally.of(log.labels, log.positive), log.positive, settings.likelihood)
    if scale.name == "binary":
        read = "examination", "prominence", "propensity"
        return replace(problem, log=_with_only(log, read) + _with_only(missed, read))
    return replace(problem, log=_with_only(log, log.extras.keys() - {"examination"}))


def _with_only(rows: Interactions, extras: Container[str]) -> Interactions:
    return replace(rows, extras={name: own for name, own in rows.extras.items() if name in extras})


def _propensities(rows: Interactions) -> np.ndarray | None:
    """Of being shown, whether looked at or not."""
    chances = rows.extras.get("propensity")
    if chances is None or np.isnan(chances).any():
        return None
    return chances / rows.extras.get("prominence", 1)


def _strengths(rows: Interactions, chances: np.ndarray | None) -> np.ndarray | None:
    """In the exposure sets. A better slot, or else a higher propensity, tells what the logger
    knew, and so counts for more.
    """
    if "prominence" in rows.extras or chances is None or chances.max() <= 1.001 * chances.min():
        return rows.extras.get("prominence")
    logs = np.log(chances)
    return 1 + (logs - logs.mean()) / logs.std()
