"""Fit a method to any kind of data: search, stop early, calibrate and refit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic

import numpy as np

from unskew.config import Config, flattened
from unskew.core.learner import Learner, Trained, WarmStarting
from unskew.core.method import Candidate, P, Q, open_settings
from unskew.core.search import Job, Trials, search
from unskew.progress import Progress
from unskew.training.cpu import tuned_cpu


@dataclass(frozen=True, eq=False)
class Fit(Generic[Q, P]):
    """A trained candidate, with the problem that it was trained on."""

    candidate: Candidate[Q, P]
    """The candidate, with the settings that were chosen."""
    problem: Q
    trained: Trained[P]
    trials: Trials = field(default_factory=list)

    @property
    def predictor(self) -> P:
        return self.trained.predictor


class Fitter(ABC, Generic[Q, P]):
    """One training part, and what fitting needs to know about its kind of data."""

    digest: str
    """A hash of the rows."""

    def with_data_defaults(self, candidate: Candidate[Q, P]) -> Candidate[Q, P]:
        """Return the candidate with the defaults that depend on the rows filled in."""
        return candidate

    @abstractmethod
    def problem(self, candidate: Candidate[Q, P], job: Job, final: bool = False) -> Q:
        """Return the rows that the candidate may see. If `final`, validation rows train too."""

    def refit_adds_rows(self, candidate: Candidate[Q, P]) -> bool:
        """Whether the candidate may train on rows such as those that validate."""
        return True

    @abstractmethod
    def losses(self, predictor: P, problem: Q) -> np.ndarray:
        """Return the loss of each validation row."""

    def fit_calibration(self, candidate: Candidate[Q, P], predictor: P) -> Callable[[P], P]:
        """Learn, on validation rows, a step that makes a predictor's scores estimate the label."""
        return lambda predictor: predictor

    def fit_postprocessor(self, selected: Fit[Q, P], job: Job) -> Callable[[P], P]:
        """Learn, from the fit that the search selected, a step to apply to the final predictor."""
        if selected.candidate.calibrated:
            return self.fit_calibration(selected.candidate, selected.predictor)
        return lambda predictor: predictor


def fit(candidate: Candidate[Q, P], fitter: Fitter[Q, P], job: Job) -> Fit[Q, P]:
    """Choose the open settings on validation rows and, if the job says so, train on those too."""
    candidate = fitter.with_data_defaults(candidate)
    if job.refit and not (job.tuning or _needs_validation(candidate)):
        problem = fitter.problem(candidate, job, final=True)
        return train_once(candidate, problem, job.progress, start=job.start)

    fitted = _search(candidate, fitter, job)
    finish = fitter.fit_postprocessor(fitted, job)

    if job.refit and fitter.refit_adds_rows(candidate):
        settings = fitted.candidate.settings
        trials = fitted.trials
        stop_at = fitted.trained.best_iteration
        start = fitted.predictor
        del fitted  # the final fit needs its problem's memory

        problem = fitter.problem(candidate, job, final=True)
        progress = job.for_step("final fit").progress
        fitted = train_once(candidate, problem, progress, settings, stop_at, start)
        fitted = replace(fitted, trials=trials)
    return replace(fitted, trained=replace(fitted.trained, predictor=finish(fitted.predictor)))


def train_once(
    candidate: Candidate[Q, P],
    problem: Q,
    progress: Progress,
    settings: Config | None = None,
    stop_at: int | None = None,
    start: P | None = None,
) -> Fit[Q, P]:
    """Train without a search, with `settings` or else with the candidate's."""
    settings = settings or candidate.settings
    with tuned_cpu(candidate.bytes_needed(problem)):
        learner = candidate.learner(problem)
        if start is not None and isinstance(learner, WarmStarting):
            learner.start_from(start)
        trained = learner.train(settings, progress, stop_at)
    return Fit(replace(candidate, settings=settings), problem, trained)


def _needs_validation(candidate: Candidate[Q, P]) -> bool:
    stops_early = getattr(candidate.settings, "patience", None)
    undecided = set(open_settings(candidate.settings)) - candidate.fixed
    return bool(stops_early or candidate.calibrated or undecided)


def _search(candidate: Candidate[Q, P], fitter: Fitter[Q, P], job: Job) -> Fit[Q, P]:
    problem = fitter.problem(candidate, job)
    with tuned_cpu(candidate.bytes_needed(problem)):
        trial = _Trial(candidate, fitter, problem, job)
        guesses = trial.learner.guesses()
        best, trials = search(candidate, guesses, trial, fitter.digest, job)

    values = flattened(best.candidate.settings.model_dump())
    chosen = {name: values[name] for name in open_settings(candidate.settings) if name in guesses}
    job.memory.remember(candidate.label, chosen, len(trials))

    # What is still open has no effect on these rows, so it is no reason to validate again.
    fixed = candidate.fixed.union(open_settings(best.candidate.settings))
    return replace(best, candidate=replace(best.candidate, fixed=fixed), trials=trials)


@dataclass(eq=False)
class _Trial(Generic[Q, P]):
    """Trains with any settings, and returns the fit with the loss of each validation row."""

    candidate: Candidate[Q, P]
    fitter: Fitter[Q, P]
    problem: Q
    job: Job

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it for a worker without the learner, whose tensors are on this machine's GPU."""
        return _Trial, (self.candidate, self.fitter, self.problem, self.job)

    @cached_property
    def learner(self) -> Learner[P]:
        """The learner, on a device of the machine that first asks for it."""
        problem: Any = self.problem
        device = self.job.device_for(problem.n_values)
        if device != problem.device:
            self.problem = replace(problem, device=device)
        return self.candidate.learner(self.problem)

    def __call__(self, settings: Config, progress: Progress) -> tuple[Fit[Q, P], np.ndarray]:
        trained = self.learner.train(settings, progress)
        calibrate = self.fitter.fit_calibration(self.candidate, trained.predictor)
        losses = self.fitter.losses(calibrate(trained.predictor), self.problem)
        return Fit(replace(self.candidate, settings=settings), self.problem, trained), losses
