"""What fitting needs to know about a log."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from unskew.core.fitting import Fit, Fitter, train_once
from unskew.core.method import Calibratable
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogTraining
from unskew.logs.fit.cross_fitting import CALIBRATION, HeldOutFold, kept_scores, other_folds
from unskew.logs.methods.learner import IndexedScorer, LogCandidate, ranks_only
from unskew.logs.methods.problem import LogProblem
from unskew.logs.model import Recommender, RecommenderRecord
from unskew.stats.calibration import intercept_for, platt
from unskew.stats.metrics import log_losses

_ENOUGH_HELD_OUT = 1000
"""With this many rows to calibrate and blend on, cross-fitting is only worth it for a verdict."""


class LogFitter(Fitter[LogProblem, IndexedScorer]):
    def __init__(self, training: LogTraining, profile: LogProfile, crossed: bool = True) -> None:
        """Unless `crossed`, only the validation rows get scores that they had no part in."""
        self.training, self.profile, self.digest = training, profile, training.digest
        self._crossed = crossed

    def settled(self, candidate: LogCandidate) -> LogCandidate:
        settings, training = candidate.settings, self.training
        undecided = isinstance(settings, Calibratable) and settings.calibrate is None
        if not undecided or candidate.method.calibrates_itself:
            return candidate
        wanted = training.validated_on == "random" and not self._ranks_only(candidate)
        return candidate.with_settings({"calibrate": wanted})

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        rows = self.training.with_validation_rows() if final else self.training
        return LogProblem(
            rows.log,
            rows.random if candidate.access.uses_random else None,
            None if final else self._validation(candidate),
            LogProfile.of(rows.log) if final else self.profile,
            job.seed,
            job.device_for(len(rows.log)),
            rows.context,
            job.checkpoints,
        )

    def refit_adds_rows(self, candidate: LogCandidate) -> bool:
        return self.training.validated_on == "log" or candidate.access.uses_random

    def folds(self, job: Job) -> list[tuple[np.ndarray, LogTraining]]:
        """The further fits that cross-fitting takes, for a method that trains on random rows."""
        enough = job.refit and len(self.training.validation) >= _ENOUGH_HELD_OUT
        return other_folds(self.training) if self._crossed and not enough else []

    def losses(self, predictor: IndexedScorer, problem: LogProblem) -> np.ndarray:
        rows = problem.validation or self.training.validation
        scores = predictor.scores(rows)
        return log_losses(rows.targets, scores) if rows.positive else (scores - rows.targets) ** 2

    def calibration(
        self, candidate: LogCandidate, predictor: IndexedScorer
    ) -> Callable[[IndexedScorer], IndexedScorer]:
        """Scores that only rank are calibrated too, if only so that a search can compare them."""
        rows = self._validation(candidate)
        if not (rows.positive and (candidate.calibrated or self._ranks_only(candidate))):
            return super().calibration(candidate, predictor)
        are_logits = not (candidate.method.ranks_only or self._ranks_only(candidate))
        slope, intercept = platt(predictor.logits(rows), rows.targets, are_logits)
        return partial(IndexedScorer.calibrated, slope=slope, intercept=intercept)

    def finishing(
        self, found: Fit[LogProblem, IndexedScorer], job: Job
    ) -> Callable[[IndexedScorer], IndexedScorer]:
        """Calibrate on every non-test random row, and keep what a verdict will ask for."""
        candidate, rows = found.candidate, self.training.validation
        if self.training.validated_on == "log" or (job.refit and not candidate.calibrated):
            return super().finishing(found, job)
        crossed = self._cross_fitted(found, job)
        if not (candidate.calibrated and rows.positive):
            return lambda own: own.keeping(kept_scores(crossed))
        parts = [(found.predictor, rows), *((fold.predictor, fold.rows) for fold in crossed)]
        slope, intercept = platt(
            np.concatenate([own.logits(held) for own, held in parts]),
            np.concatenate([held.targets for _, held in parts]),
            are_logits=not candidate.method.ranks_only,
        )
        calibrated = partial(IndexedScorer.calibrated, slope=slope, intercept=intercept)
        if not job.refit:
            extras = kept_scores(crossed, calibrated) | {CALIBRATION: np.array([slope, intercept])}
            return lambda own: calibrated(own).keeping(extras)
        # More random rows move a model's level, so the mean score carries over to the final fit,
        # and not the intercept. It is taken on pairs that neither fit has trained on.
        fresh = replace(rows, items=rows.items[np.random.default_rng(0).permutation(len(rows))])
        mean = calibrated(found.predictor).scores(fresh).mean()
        return lambda own: own.calibrated(slope, intercept_for(mean, slope * own.logits(fresh)))

    def _cross_fitted(self, found: Fit[LogProblem, IndexedScorer], job: Job) -> list[HeldOutFold]:
        candidate, random = found.candidate, self.training.random
        if not candidate.access.uses_random:
            return [HeldOutFold(found.predictor, random, np.arange(len(random)))] if random else []
        crossed, progress = [], job.within("cross-fit").progress
        for places, fold in self.folds(job):
            problem = LogFitter(fold, self.profile).problem(candidate, job)
            again = train_once(candidate, problem, progress, stop_at=found.trained.kept)
            crossed.append(HeldOutFold(again.predictor, fold.validation, places))
        return crossed

    def _validation(self, candidate: LogCandidate) -> Interactions:
        """A method that is calibrated, and trains on the log alone, has every random row for it."""
        rows, random = self.training.validation, self.training.random
        spare = candidate.calibrated and not candidate.access.uses_random
        return rows + random if random and spare else rows

    def _ranks_only(self, candidate: LogCandidate) -> bool:
        return ranks_only(candidate, self.training.context.kind)

    def model(self, record: Record, fit: Fit[LogProblem, IndexedScorer]) -> Recommender:
        problem, scoring, positive = fit.problem, fit.predictor, self.training.validation.positive
        users, items, seen = scoring.users, scoring.items, problem.seen
        record = RecommenderRecord(
            **dict(record),
            kind=problem.context.kind,
            positive=positive and str(positive),
            columns=dict(problem.context.columns or {"user": "user", "item": "item"}),
            profile=problem.profile,
            described=(len(users) - len(problem.users), len(items) - len(problem.items)),
        )
        if any(record.described):
            seen = seen.copy()
            seen.resize(len(users) + 1, len(items))
        return Recommender(record, users, items, scoring.scorer, seen, scoring.extras)
