"""The fitter of methods that are judged by a loss on labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from unskew.core.fitting import Fit, Fitter, train_once
from unskew.core.method import Access, Calibratable
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.logs.data.baskets import without_steps
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback, LogMetadata
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.repeats import merge_repeats
from unskew.logs.data.splits import LogTraining
from unskew.logs.fit.cross_fitting import (
    CALIBRATION,
    Fold,
    HeldOutFold,
    cross_fitted_extras,
    further_folds,
)
from unskew.logs.methods.learner import IndexedScorer, LogCandidate, ranks_only
from unskew.logs.methods.problem import LogProblem
from unskew.logs.serving.parts import DEFAULT_COLUMNS, RecommenderParts, RecommenderRecord
from unskew.logs.serving.ranking import Ranking
from unskew.stats.calibration import intercept_for, platt
from unskew.stats.metrics import log_losses

LogFit: TypeAlias = Fit[LogProblem, IndexedScorer]
_Adjustment: TypeAlias = Callable[[IndexedScorer], IndexedScorer]

_ENOUGH_HELD_OUT = 1000
"""With this many rows to calibrate and blend on, cross-fitting is only worth it for a verdict."""


class LogFitter(Fitter[LogProblem, IndexedScorer]):
    """A log's training part, with its validation loss and its Platt calibration."""

    def __init__(self, training: LogTraining, profile: LogProfile, crossed: bool = True) -> None:
        """Unless `crossed`, only the validation rows get held-out scores."""
        self.training = training
        self.profile = profile
        self.digest = training.digest
        self._cross_fits = crossed

    def with_data_defaults(self, candidate: LogCandidate) -> LogCandidate:
        """Calibrate by default where random rows validate and the scores are probabilities."""
        settings = candidate.settings
        undecided = isinstance(settings, Calibratable) and settings.calibrate is None
        if not undecided or candidate.method.calibrates_itself:
            return candidate
        calibrate = self.training.validated_on == "random" and not self._ranks_only(candidate)
        return candidate.with_settings({"calibrate": calibrate})

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        if final:
            data = self.training.with_validation_rows()
            log = data.log
            random = data.random
            validation = None
            profile = LogProfile.of(log)
        else:
            log = self.training.log
            random = self.training.random
            validation = self._validation_rows(candidate)
            profile = self.profile
        if not candidate.access.uses_random:
            random = None
        if random and candidate.access is Access.POOLED:
            log = log + random
            if not self.training.context.levels:
                log = merge_repeats(log, "last")
            random = None
            profile = LogProfile.of(log)
        if self.training.context.funnel:
            log = without_steps(log)
            profile = LogProfile.of(log)
        return LogProblem(
            log=log,
            random=random,
            validation=validation,
            profile=profile,
            seed=job.seed,
            device=job.device_for(len(log)),
            context=self._context(),
            checkpoints=job.checkpoints,
        )

    def _context(self) -> LogMetadata:
        """Only the top-N methods learn from words, which would swamp the other features here."""
        context = self.training.context
        if context.item_features and context.item_features.words():
            return replace(context, item_features=context.item_features.words(False) or None)
        return context

    def refit_adds_rows(self, candidate: LogCandidate) -> bool:
        return self.training.validated_on == "log" or candidate.access.uses_random

    def folds(self, job: Job) -> list[Fold]:
        """Return the further fits that cross-fitting takes, for a method that uses random rows."""
        has_enough = job.refit and len(self.training.validation) >= _ENOUGH_HELD_OUT
        if has_enough or not self._cross_fits:
            return []
        return further_folds(self.training)

    def losses(self, predictor: IndexedScorer, problem: LogProblem) -> np.ndarray:
        rows = problem.validation or self.training.validation
        scores = predictor.scores(rows)
        if rows.positive:
            return log_losses(rows.targets, scores)
        return (scores - rows.targets) ** 2

    def fit_calibration(self, candidate: LogCandidate, predictor: IndexedScorer) -> _Adjustment:
        """Scores that only rank are calibrated too, so that a search can compare their losses."""
        rows = self._validation_rows(candidate)
        if not (rows.positive and (candidate.calibrated or self._ranks_only(candidate))):
            return super().fit_calibration(candidate, predictor)
        slope, intercept = platt(predictor.logits(rows), rows.targets, self._has_logits(candidate))
        return partial(IndexedScorer.calibrated, slope=slope, intercept=intercept)

    def fit_postprocessor(self, best: LogFit, job: Job) -> _Adjustment:
        """Calibrate on every non-test random row, and keep the scores that a verdict needs."""
        candidate = best.candidate
        validation = self.training.validation
        if self.training.validated_on == "log" or (job.refit and not candidate.calibrated):
            return super().fit_postprocessor(best, job)
        folds = self._cross_fit(best, job)
        if not (candidate.calibrated and validation.positive):
            return lambda predictor: predictor.with_extras(cross_fitted_extras(folds))

        logits = [best.predictor.logits(validation)]
        targets = [validation.targets]
        for fold in folds:
            logits.append(fold.predictor.logits(fold.rows))
            targets.append(fold.rows.targets)
        slope, intercept = platt(
            np.concatenate(logits),
            np.concatenate(targets),
            are_logits=self._has_logits(candidate),
        )
        calibrate = partial(IndexedScorer.calibrated, slope=slope, intercept=intercept)
        if not job.refit:
            extras = cross_fitted_extras(folds, calibrate)
            extras[CALIBRATION] = np.array([slope, intercept])
            return lambda predictor: calibrate(predictor).with_extras(extras)

        # More random rows move a model's level, so the mean score carries over to the final fit,
        # and not the intercept. It is taken on shuffled pairs, which neither fit has trained on.
        shuffle = np.random.default_rng(0).permutation(len(validation))
        unseen_pairs = replace(validation, items=validation.items[shuffle])
        mean_score = calibrate(best.predictor).scores(unseen_pairs).mean()

        def calibrate_to_mean(predictor: IndexedScorer) -> IndexedScorer:
            level = intercept_for(mean_score, slope * predictor.logits(unseen_pairs))
            return predictor.calibrated(slope, level)

        return calibrate_to_mean

    def parts(self, record: Record, fit: LogFit) -> RecommenderParts:
        """Wrap a trained scorer with its ids, its seen items and its record."""
        problem = fit.problem
        predictor = fit.predictor
        n_users = len(predictor.users)
        n_items = len(predictor.items)
        trained = len(problem.users), len(problem.items)
        seen = problem.seen
        if (n_users, n_items) != trained:  # some ids are known by their features alone
            seen = seen.copy()
            seen.resize(n_users + 1, n_items)
        scores = Ranking(predictor.users, predictor.items, predictor.scorer, seen, trained)
        if (liked := problem.liked) is not None:
            scores = replace(scores, liked=scores.pairs_of(liked))
        if problem.context.funnel:
            scores = scores.owning(problem.log)

        rule = self.training.validation.positive
        record = RecommenderRecord(
            **dict(record),
            kind=problem.context.kind,
            positive=str(rule) if rule else None,
            columns=dict(problem.context.columns or DEFAULT_COLUMNS),
            profile=problem.profile,
            described=scores.described,
            offers_again=problem.context.comes_back,
        )
        return RecommenderParts(record, scores, predictor.extras)

    def _cross_fit(self, best: LogFit, job: Job) -> list[HeldOutFold]:
        """Give every random training row a predictor that has not trained on it."""
        candidate = best.candidate
        random = self.training.random
        if not random:
            return []
        if not candidate.access.uses_random:
            return [HeldOutFold(best.predictor, random, np.arange(len(random)))]
        progress = job.for_step("cross-fit").progress
        held_out = []
        for fold in self.folds(job):
            problem = LogFitter(fold.training, self.profile).problem(candidate, job)
            fit = train_once(candidate, problem, progress, stop_at=best.trained.best_iteration)
            held_out.append(HeldOutFold(fit.predictor, fold.training.validation, fold.indices))
        return held_out

    def _validation_rows(self, candidate: LogCandidate) -> Interactions:
        """A calibrated method that trains on the log alone validates on every random row."""
        random = self.training.random
        if random and candidate.calibrated and not candidate.access.uses_random:
            return self.training.validation + random
        return self.training.validation

    def _has_logits(self, candidate: LogCandidate) -> bool:
        """Whether it trains on the label's log odds. Sampled negatives give those of exposure."""
        return not (candidate.method.ranks_only or self.training.context.kind is Feedback.POSITIVES)

    def _ranks_only(self, candidate: LogCandidate) -> bool:
        return ranks_only(candidate, self.training)
