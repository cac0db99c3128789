"""The one way to fit: search, stop early, calibrate and refit. It knows no kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic

import numpy as np

from unskew.config import Config
from unskew.core.learner import Trained
from unskew.core.method import Candidate, P, Q, open_settings
from unskew.core.search import Job, Trials, search
from unskew.progress import Progress
from unskew.training.cpu import tuned_cpu


@dataclass(frozen=True, eq=False)
class Fit(Generic[Q, P]):
    candidate: Candidate[Q, P]
    """With the settings that were chosen."""
    problem: Q
    trained: Trained[P]
    trials: Trials = field(default_factory=list)

    @property
    def predictor(self) -> P:
        return self.trained.predictor


class Fitter(ABC, Generic[Q, P]):
    """One training part, and what fitting needs to know about its kind of data."""

    digest: str
    """Stands for the rows."""

    def settled(self, candidate: Candidate[Q, P]) -> Candidate[Q, P]:
        """With the defaults that depend on the rows."""
        return candidate

    @abstractmethod
    def problem(self, candidate: Candidate[Q, P], job: Job, final: bool = False) -> Q:
        """The rows that the candidate may see. A `final` problem trains on validation rows too."""

    def refit_adds_rows(self, candidate: Candidate[Q, P]) -> bool:
        """Whether the candidate may train on rows such as those that validate."""
        return True

    @abstractmethod
    def losses(self, predictor: P, problem: Q) -> np.ndarray:
        """One for each validation row."""

    def calibration(self, candidate: Candidate[Q, P], predictor: P) -> Callable[[P], P]:
        """What makes a predictor's scores estimates of the label, learnt on validation rows."""
        return lambda predictor: predictor

    def finishing(self, found: Fit[Q, P], job: Job) -> Callable[[P], P]:
        """What is done to the final predictor, learnt from the fit that the search chose."""
        if found.candidate.calibrated:
            return self.calibration(found.candidate, found.predictor)
        return lambda predictor: predictor


def fit(candidate: Candidate[Q, P], fitter: Fitter[Q, P], job: Job) -> Fit[Q, P]:
    """Choose the open settings on validation rows and, if the job says so, train on those too."""
    candidate = fitter.settled(candidate)
    if job.refit and not (job.tuning or _needs_validation(candidate)):
        return train_once(candidate, fitter.problem(candidate, job, final=True), job.progress)
    found = _search(candidate, fitter, job)
    finish = fitter.finishing(found, job)
    if job.refit and fitter.refit_adds_rows(candidate):
        settings, trials, stop_at = found.candidate.settings, found.trials, found.trained.kept
        del found  # the final fit needs its memory
        problem, watch = fitter.problem(candidate, job, final=True), job.within("final fit")
        found = train_once(candidate, problem, watch.progress, settings, stop_at)
        found = replace(found, trials=trials)
    return replace(found, trained=replace(found.trained, predictor=finish(found.predictor)))


def train_once(
    candidate: Candidate[Q, P],
    problem: Q,
    progress: Progress,
    settings: Config | None = None,
    stop_at: int | None = None,
) -> Fit[Q, P]:
    """With no search: by the candidate's own settings, or by those that a search chose for it."""
    settings = settings or candidate.settings
    with tuned_cpu(candidate.bytes_needed(problem)):
        trained = candidate.learner(problem).train(settings, progress, stop_at)
    return Fit(replace(candidate, settings=settings), problem, trained)


def _needs_validation(candidate: Candidate[Q, P]) -> bool:
    stops_early = getattr(candidate.settings, "patience", None)
    return bool(stops_early or candidate.calibrated or open_settings(candidate.settings))


def _search(candidate: Candidate[Q, P], fitter: Fitter[Q, P], job: Job) -> Fit[Q, P]:
    problem = fitter.problem(candidate, job)
    with tuned_cpu(candidate.bytes_needed(problem)):
        learner = candidate.learner(problem)

        def trial(settings: Config, progress: Progress) -> tuple[Fit[Q, P], np.ndarray]:
            found = Fit(
                replace(candidate, settings=settings), problem, learner.train(settings, progress)
            )
            calibration = fitter.calibration(candidate, found.predictor)
            return found, fitter.losses(calibration(found.predictor), problem)

        best, trials = search(candidate, learner.guesses(), trial, fitter.digest, job)
    return replace(best, trials=trials)
