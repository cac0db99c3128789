"""Which members a log can support, and how their scores are weighed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from unskew.core.auto import AutoSettings, BlendWeights, Ensemble
from unskew.core.fitting import Fit
from unskew.core.method import Access, Method
from unskew.core.search import Job
from unskew.io.ids import as_ids
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.splits import LogTraining
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.fit.cross_fitting import CROSS_FITTED
from unskew.logs.fit.ensemble_members import (
    LogMember,
    LogMethod,
    for_debiasing,
    for_rating,
    shrink_to_budget,
)
from unskew.logs.fit.fitter import LogFitter
from unskew.logs.methods.learner import IndexedScorer
from unskew.logs.methods.problem import LogProblem
from unskew.logs.scorers.blend import BlendedScorer, WeightedScorer
from unskew.stats.blending import blend_weights
from unskew.stats.calibration import logits_of, platt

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
_Fit = Fit[LogProblem, IndexedScorer]
_Bags = Sequence[Sequence[_Fit]]


class LogEnsemble(Ensemble[LogProblem, IndexedScorer]):
    def __init__(self, fitter: LogFitter) -> None:
        super().__init__(LogFitter(fitter.training, fitter.profile, crossed=False))
        self._fitter, self._training = fitter, fitter.training

    def members(self, settings: AutoSettings, job: Job) -> tuple[Sequence[LogMember], list[str]]:
        """They are cross-fitted too, if the budget allows that for all of them."""
        problem, rows = self.folds[0].problem(FOR_DEBIASING.candidate({}), job), self._training
        listed = list((for_debiasing if rows.validation.positive else for_rating)(problem))
        if listed[0].seconds > settings.budget:
            only, reason = shrink_to_budget(listed[0].candidate, problem, settings.budget)
            return [only], [reason]
        folds = len(self._fitter.folds(job))
        again = folds * sum(m.seconds for m in listed if m.candidate.access.uses_random)
        if folds and again + sum(member.cost(job) for member in listed) <= settings.budget:
            self.folds = [self._fitter]
        if len(rows.validation) < _FEWEST_TO_WEIGH:
            return listed[:1], ["Too few rows are held out to weigh other methods."]
        if len(rows.log) < _FEWEST_ROWS_PER_ID * min(problem.shape):
            return listed[:1], ["Users and items have too few rows for other methods to learn."]
        return listed, []

    def stands_alone(self) -> bool:
        return True

    def weigh(self, bags: _Bags) -> BlendWeights[LogProblem, IndexedScorer]:
        training, fits = self._training, [fit for (fit,) in bags]
        rows, columns = _held_out(fits, training)
        calibrations = _calibrate(fits, columns, rows, training)
        scores = np.column_stack(columns)
        # On a pair that is also logged, a member would gain weight by remembering its label.
        fresh = ~pd.Series(rows.pair_keys()).isin(training.log.pair_keys()).to_numpy()
        fresh |= training.context.anonymous or not fresh.any()
        weights = blend_weights(scores[fresh], rows.targets[fresh], rows.positive is not None)
        # bayes always stays, for intervals and new users.
        weights[1:] *= weights[1:] >= _LEAST_WEIGHT
        weights /= weights.sum()
        crossed = (scores @ weights)[len(training.validation) :]

        def blend(kept: _Bags) -> IndexedScorer:
            shares, problem = zip(kept, np.flatnonzero(weights), strict=True), kept[0][0].problem
            members = [_adjusted(fit.predictor, calibrations[at]) for (fit,), at in shares]
            blended = _blend(members, weights[weights > 0], problem)
            for_a_verdict = crossed.size and problem.validation is not None
            return blended.keeping({CROSS_FITTED: crossed} if for_a_verdict else {})

        return BlendWeights(weights, blend, len(rows))


def _held_out(fits: Sequence[_Fit], training: LogTraining) -> tuple[Interactions, list[np.ndarray]]:
    """The validation rows and then any cross-fitted ones, with each member's scores for them."""
    rows, predictors = training.validation, [fit.predictor for fit in fits]
    if training.random and all(CROSS_FITTED in own.extras for own in predictors):
        columns = [np.append(own.scores(rows), own.extras[CROSS_FITTED]) for own in predictors]
        return rows + training.random, columns
    return rows, [own.scores(rows) for own in predictors]


def _calibrate(
    fits: Sequence[_Fit], columns: list[np.ndarray], rows: Interactions, training: LogTraining
) -> list[_Calibration]:
    """Each member's calibration, which is applied to its column of scores in place."""
    # bayes calibrates itself, unless its negatives were sampled.
    sampled = training.context.kind is Feedback.POSITIVES and not training.random
    trust = _WORTH_OF_BAYES / (_WORTH_OF_BAYES + len(rows))
    if training.validated_on == "log" and "propensity" in rows.extras:
        trust = 1  # logged rows would pull the others back to the level that bayes has left
    calibrations: list[_Calibration] = [None] * len(fits)
    for at in range(not sampled, len(fits)) if rows.positive else ():
        logits = columns[at] if fits[at].candidate.method.ranks_only else logits_of(columns[at])
        targets = (1 - trust) * rows.targets + trust * columns[0] if at else rows.targets
        slope, intercept = calibrations[at] = platt(logits, targets)
        columns[at] = expit(slope * logits + intercept)
    return calibrations


def _adjusted(scoring: IndexedScorer, calibration: _Calibration) -> IndexedScorer:
    return scoring.calibrated(*calibration) if calibration else scoring


def _blend(
    members: Sequence[IndexedScorer], weights: np.ndarray, problem: LogProblem
) -> IndexedScorer:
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
    return IndexedScorer(BlendedScorer(weighted, problem.shape), first.users, first.items)
