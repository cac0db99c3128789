"""What fitting needs to know about a log."""

from collections.abc import Callable
from functools import partial

import numpy as np

from unskew.core.fitting import Fit, Fitter
from unskew.core.model import Record
from unskew.core.searching import Job
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogTraining
from unskew.logs.learner import LogCandidate, Scoring, ranks_only
from unskew.logs.model import Recommender, RecommenderRecord
from unskew.logs.problem import LogProblem
from unskew.stats.calibration import platt
from unskew.stats.metrics import log_losses


class LogFitter(Fitter[LogProblem, Scoring]):
    def __init__(self, training: LogTraining, profile: LogProfile) -> None:
        self.training, self.profile, self.digest = training, profile, training.digest

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        rows = self.training.with_validation_rows() if final else self.training
        return LogProblem(
            rows.log,
            rows.random if candidate.access.uses_random else None,
            None if final else self.training.validation,
            LogProfile.of(rows.log) if final else self.profile,
            job.seed,
            job.device,
            rows.context,
        )

    def losses(self, predictor: Scoring, problem: LogProblem) -> np.ndarray:
        rows = self.training.validation
        scores = predictor.scores(rows)
        return log_losses(rows.targets, scores) if rows.positive else (scores - rows.targets) ** 2

    def calibration(
        self, candidate: LogCandidate, predictor: Scoring
    ) -> Callable[[Scoring], Scoring]:
        """Scores that only rank are calibrated too, if only so that a search can compare them."""
        rows, kind = self.training.validation, self.training.context.kind
        if not (rows.positive and (candidate.calibrated or ranks_only(candidate, kind))):
            return super().calibration(candidate, predictor)
        slope, intercept = platt(predictor.logits(rows), rows.targets)
        return partial(Scoring.calibrated, slope=slope, intercept=intercept)

    def model(self, record: Record, fit: Fit[LogProblem, Scoring]) -> Recommender:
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
