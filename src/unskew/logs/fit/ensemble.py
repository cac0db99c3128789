"""`auto` for labels: choose the members that a log supports, calibrate them, and blend them."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from unskew.core.auto import AutoSettings, BlendWeights, Ensemble, plan_budget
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
    RacedBayes,
    debiasing_members,
    lone_bayes,
    rating_members,
    shrink_to_budget,
)
from unskew.logs.fit.fitter import LogFitter
from unskew.logs.methods.correction.corrected import CORRECTED
from unskew.logs.methods.learner import IndexedScorer, LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.plan import has_given_scores
from unskew.logs.scorers.blend import BlendedScorer, WeightedScorer
from unskew.stats.blending import blend_weights
from unskew.stats.calibration import logits_of, platt

AUTO_FOR_LOGS: LogMethod = Method(
    "auto", AutoSettings, None, access=lambda settings: Access.LOG_AND_ANY_RANDOM
)

_MIN_VALIDATION_ROWS = 20
_MIN_ROWS_PER_ID = 2
_MIN_WEIGHT = 0.03
"""A member with less is not worth its time and space."""
_BAYES_PSEUDO_ROWS = 200
"""In calibrating another member, the probabilities of `bayes` count as this many labels."""

_Calibration: TypeAlias = tuple[float, float]
_Fit: TypeAlias = Fit[LogProblem, IndexedScorer]
_Bags: TypeAlias = Sequence[Sequence[_Fit]]
"""Each member's fits. Members are not bagged here, so each has one."""


class LogEnsemble(Ensemble[LogProblem, IndexedScorer]):
    """A weighted mean of calibrated members, of which the first is always `bayes`."""

    def __init__(self, fitter: LogFitter) -> None:
        super().__init__(LogFitter(fitter.training, fitter.profile, crossed=False))
        self._cross_fitter = fitter
        self._training = fitter.training
        self._raced: dict[str, RacedBayes] = {}
        self._weights: dict[str, float] = {}

    def members(self, settings: AutoSettings, job: Job) -> tuple[Sequence[LogMember], list[str]]:
        """List the members, and turn cross-fitting on if the budget allows it for all of them."""
        training = self._training
        problem = self.folds[0].problem(AUTO_FOR_LOGS.candidate({}), job)
        if training.validation.positive:
            members = debiasing_members(problem)
        else:
            members = rating_members(problem)
        self._raced = {
            member.candidate.label: member for member in members if isinstance(member, RacedBayes)
        }
        bayes = lone_bayes(members[0], problem)
        # No other member reads the user's score, so where only one can run, it is this one.
        alone = bayes
        if has_given_scores(training):
            alone = next(member for member in members if member.candidate.method is CORRECTED)
            if members[0].cost(job) + alone.cost(job) > settings.budget:
                return [alone], [f"The budget of {settings.budget:g} s allows no other method."]

        reasons = _reasons_for_one_member(training, problem)
        if not reasons:
            affordable, _, reasons = plan_budget(members, self.folds, settings.budget, job)
            if len(affordable) > 1:
                self._cross_fit_if_affordable(members, settings.budget, job)
                return members, []
        if alone is bayes and bayes.seconds > settings.budget:
            smaller_bayes, note = shrink_to_budget(bayes.candidate, problem, settings.budget)
            return [smaller_bayes], [note]
        self._cross_fit_if_affordable([alone], settings.budget, job)
        return [alone], reasons

    def _cross_fit_if_affordable(
        self, members: Sequence[LogMember], budget: float, job: Job
    ) -> None:
        n_folds = len(self._cross_fitter.folds(job))
        seconds_per_fold = sum(
            member.seconds for member in members if member.candidate.access.uses_random
        )
        seconds = n_folds * seconds_per_fold + sum(member.cost(job) for member in members)
        if n_folds and seconds <= budget:
            self.folds = [self._cross_fitter]

    def skips_blend_of_one(self) -> bool:
        return True

    def fit_weights(self, bags: _Bags) -> BlendWeights[LogProblem, IndexedScorer]:
        training = self._training
        fits = [fit for (fit,) in bags]
        rows, raw_scores = _score_held_out_rows(fits, training)
        calibrations, scores = _calibrate(fits, raw_scores, rows, training)
        weights = _fit_weights(fits, scores, rows, training)
        self._weights = {
            fit.candidate.label: weight for fit, weight in zip(fits, weights, strict=True)
        }
        cross_fitted_scores = (scores @ weights)[len(training.validation) :]

        def blend(final_bags: _Bags) -> IndexedScorer:
            predictors = []
            for (fit,), index in zip(final_bags, np.flatnonzero(weights).tolist(), strict=True):
                predictor = fit.predictor
                if index in calibrations:
                    predictor = predictor.calibrated(*calibrations[index])
                predictors.append(predictor)

            problem = final_bags[0][0].problem
            blended = _blend(predictors, weights[weights > 0], problem)
            # A model that has not trained on the validation rows keeps these for a verdict.
            if cross_fitted_scores.size and problem.validation is not None:
                return blended.with_extras({CROSS_FITTED: cross_fitted_scores})
            return blended

        return BlendWeights(weights, blend, len(rows))

    def final_candidates(self, fits: Sequence[_Fit]) -> list[LogCandidate]:
        candidates = []
        for fit in fits:
            label = fit.candidate.label
            if label in self._raced:
                candidates.append(self._raced[label].final_candidate(self._weights[label]))
            else:
                candidates.append(fit.candidate)
        return candidates


def _reasons_for_one_member(training: LogTraining, problem: LogProblem) -> list[str]:
    if len(training.validation) < _MIN_VALIDATION_ROWS:
        return ["Too few rows are held out to weigh other methods."]
    if len(training.log) < _MIN_ROWS_PER_ID * min(problem.shape):
        return ["Users and items have too few rows for other methods to learn."]
    return []


def _score_held_out_rows(
    fits: Sequence[_Fit], training: LogTraining
) -> tuple[Interactions, list[np.ndarray]]:
    """Return the validation rows and any cross-fitted random rows, with each member's scores."""
    predictors = [fit.predictor for fit in fits]
    scores = [predictor.scores(training.validation) for predictor in predictors]
    if not training.random or any(CROSS_FITTED not in member.extras for member in predictors):
        return training.validation, scores
    scores = [
        np.append(validation_scores, predictor.extras[CROSS_FITTED])
        for validation_scores, predictor in zip(scores, predictors, strict=True)
    ]
    return training.validation + training.random, scores


def _calibrate(
    fits: Sequence[_Fit], raw_scores: list[np.ndarray], rows: Interactions, training: LogTraining
) -> tuple[dict[int, _Calibration], np.ndarray]:
    """Fit Platt scaling for the members that need it.

    Returns the calibrations by member index, and calibrated scores of shape rows × members.
    """
    if not rows.positive:
        return {}, np.column_stack(raw_scores)

    # The other members' targets are shrunk towards the probabilities of bayes.
    shrinkage = _BAYES_PSEUDO_ROWS / (_BAYES_PSEUDO_ROWS + len(rows))
    if training.validated_on == "log" and "propensity" in rows.extras:
        shrinkage = 1  # logged labels would bring back the bias that bayes has removed
    has_sampled_negatives = training.context.kind is Feedback.POSITIVES and not training.random

    calibrations = {}
    scores = list(raw_scores)
    for index, fit in enumerate(fits):
        if fit.candidate.method is CORRECTED:
            continue  # it has learnt its level from random rows alone
        if index > 0:
            targets = (1 - shrinkage) * rows.targets + shrinkage * scores[0]
        elif has_sampled_negatives:
            targets = rows.targets
        else:
            continue  # bayes has calibrated itself
        logits = scores[index]
        if not fit.candidate.method.ranks_only:
            logits = logits_of(logits)
        slope, intercept = platt(logits, targets)
        calibrations[index] = slope, intercept
        scores[index] = expit(slope * logits + intercept)
    return calibrations, np.column_stack(scores)


def _fit_weights(
    fits: Sequence[_Fit], scores: np.ndarray, rows: Interactions, training: LogTraining
) -> np.ndarray:
    """Weigh the members by their held-out loss, and drop those with little weight."""
    # On a pair that is also logged, a member would gain weight by remembering its label.
    is_used = ~pd.Series(rows.pair_keys()).isin(training.log.pair_keys()).to_numpy()
    if training.context.anonymous or not is_used.any():
        is_used[:] = True
    weights = blend_weights(scores[is_used], rows.targets[is_used], rows.positive is not None)

    reads_given = np.array([fit.predictor.scorer.reads_given for fit in fits])
    is_dropped = (weights < _MIN_WEIGHT) & ~reads_given  # a model's inputs must not hang on luck
    is_dropped[0] = False  # bayes always stays, for intervals and new users
    weights[is_dropped] = 0
    return weights / weights.sum()


def _blend(
    members: Sequence[IndexedScorer], weights: np.ndarray, problem: LogProblem
) -> IndexedScorer:
    leading = members[0]
    if len(members) == 1:
        return leading
    user_ids = as_ids(leading.users.ids)
    item_ids = as_ids(leading.items.ids)
    weighted = [
        WeightedScorer(
            scorer=member.adjustable,
            weight=float(weight),
            users=np.append(member.users.encode(user_ids), np.int32(UNKNOWN)),
            items=np.append(member.items.encode(item_ids), np.int32(UNKNOWN)),
        )
        for member, weight in zip(members, weights, strict=True)
    ]
    return IndexedScorer(BlendedScorer(weighted, problem.shape), leading.users, leading.items)
