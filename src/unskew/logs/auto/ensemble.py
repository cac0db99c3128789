"""Which members a log can support, and how their scores are weighed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unskew.core.auto import AutoSettings, Ensemble, Weighing
from unskew.core.fitting import Fit
from unskew.core.method import Access, Method
from unskew.core.searching import Job
from unskew.io.ids import as_ids
from unskew.logs.auto.members import LogMember, LogMethod, for_debiasing, for_rating, hurried
from unskew.logs.data.observations import Feedback
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.fitting import LogFitter
from unskew.logs.learner import Scoring
from unskew.logs.problem import LogProblem
from unskew.logs.scorers.blend import BlendedScorer, WeightedScorer
from unskew.stats.blending import blend_weights
from unskew.stats.calibration import platt

FOR_RATING: LogMethod = Method("auto", AutoSettings, None)
FOR_DEBIASING: LogMethod = Method(
    "auto", AutoSettings, None, access=lambda settings: Access.LOG_AND_ANY_RANDOM
)

_FEWEST_TO_WEIGH = 20
_FEWEST_ROWS_PER_ID = 2
_LEAST_WEIGHT = 0.03
"""A member with less is not worth its time and space."""
_WORTH_OF_BAYES = 200
"""In calibrating another member, the probabilities of `bayes` count as this many rows."""

_Calibration = tuple[float, float] | None
_Bags = Sequence[Sequence[Fit[LogProblem, Scoring]]]


class LogEnsemble(Ensemble[LogProblem, Scoring]):
    def __init__(self, fitter: LogFitter) -> None:
        super().__init__(LogFitter(fitter.training, fitter.profile, crossed=False))
        self._training = fitter.training

    def members(self, settings: AutoSettings, job: Job) -> tuple[Sequence[LogMember], list[str]]:
        problem, rows = self.folds[0].problem(FOR_DEBIASING.candidate({}), job), self._training
        listed = list((for_debiasing if rows.validation.positive else for_rating)(problem))
        if listed[0].seconds > settings.budget:
            only, reason = hurried(listed[0].candidate, problem, settings.budget)
            return [only], [reason]
        if len(rows.validation) < _FEWEST_TO_WEIGH:
            return listed[:1], ["Too few rows are held out to weigh other methods."]
        if len(rows.log) < _FEWEST_ROWS_PER_ID * min(problem.shape):
            return listed[:1], ["Users and items have too few rows for other methods to learn."]
        return listed, []

    def stands_alone(self) -> bool:
        return True

    def weigh(self, bags: _Bags) -> Weighing[LogProblem, Scoring]:
        training, rows = self._training, self._training.validation
        sampled = training.context.kind is Feedback.POSITIVES and not training.random
        columns: list[np.ndarray] = []
        calibrations: list[_Calibration] = []
        for (fit,) in bags:
            calibration = None
            # bayes calibrates itself, unless its negatives were sampled.
            if rows.positive and (columns or sampled):
                trust = _WORTH_OF_BAYES / (_WORTH_OF_BAYES + len(rows)) if columns else 0
                targets = (1 - trust) * rows.targets + trust * (columns[0] if columns else 0)
                calibration = platt(fit.predictor.logits(rows), targets)
            columns.append(_adjusted(fit.predictor, calibration).scores(rows))
            calibrations.append(calibration)
        # On a pair that is also logged, a member would gain weight by remembering its label.
        fresh = ~pd.Series(rows.pair_keys()).isin(training.log.pair_keys()).to_numpy()
        fresh |= not fresh.any()
        scores, probabilities = np.column_stack(columns)[fresh], rows.positive is not None
        weights = blend_weights(scores, rows.targets[fresh], probabilities)
        # bayes always stays, for intervals and new users.
        weights[1:] *= weights[1:] >= _LEAST_WEIGHT
        weights /= weights.sum()

        def blend(kept: _Bags) -> Scoring:
            shares = zip(kept, np.flatnonzero(weights), strict=True)
            members = [_adjusted(fit.predictor, calibrations[at]) for (fit,), at in shares]
            return _blend(members, weights[weights > 0], kept[0][0].problem)

        return Weighing(weights, blend, len(rows))


def _adjusted(scoring: Scoring, calibration: _Calibration) -> Scoring:
    return scoring.calibrated(*calibration) if calibration else scoring


def _blend(members: Sequence[Scoring], weights: np.ndarray, problem: LogProblem) -> Scoring:
    first = members[0]
    if len(members) == 1:
        return first
    users, items = as_ids(first.users.ids), as_ids(first.items.ids)
    weighted = [
        WeightedScorer(
            member.adjustable,
            float(weight),
            np.append(member.users.encode(users), np.int32(UNKNOWN)),
            np.append(member.items.encode(items), np.int32(UNKNOWN)),
        )
        for member, weight in zip(members, weights, strict=True)
    ]
    return Scoring(BlendedScorer(weighted, problem.shape), first.users, first.items)
