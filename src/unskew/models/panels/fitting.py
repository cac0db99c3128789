"""Fit a panel method: choose its open settings on validation rows, train, and wrap the result."""

import time

import numpy as np

from unskew.config import Config
from unskew.data.panel_profile import PanelProfile
from unskew.data.panel_splits import PanelTraining
from unskew.models.method import Arm
from unskew.models.panels.auto import AutoSettings
from unskew.models.panels.model import PanelModel, PanelRecord
from unskew.models.panels.predictor import Fitted, Learner, Problem, losses
from unskew.models.searching import Job, Trials, search
from unskew.progress import Progress, prefixed
from unskew.training.cpu import tuned_cpu


def fit_arm(arm: Arm, training: PanelTraining, profile: PanelProfile, job: Job) -> PanelModel:
    started, trials = time.perf_counter(), Trials()
    problem = Problem(training.rows, training.validation, profile, job.seed, job.device)
    settings, stop_at = arm.settings, None
    with tuned_cpu(arm.method.bytes_needed(problem, settings)):
        if not (job.refit and isinstance(settings, AutoSettings)):  # that makes its own folds
            learner = _learner(arm, problem)

            def attempt(tried: Config, watch: Progress) -> tuple[tuple[Config, Fitted], np.ndarray]:
                fitted, rows = learner.attempt(tried, watch), training.validation
                return (tried, fitted), losses(rows, fitted.predictor(rows.values))

            (settings, fitted), trials = search(
                arm, learner.guesses(), attempt, training.digest, job
            )
            stop_at = fitted.kept
        if job.refit:
            rows = training.with_validation_rows()
            problem = Problem(rows, None, PanelProfile.of(rows), job.seed, job.device)
            watch = prefixed(job.progress, "final fit")
            fitted = _learner(arm, problem).attempt(settings, watch, stop_at)
    private = ["It stores training rows, so treat it as you would them."]
    record = PanelRecord(
        method=arm.method.name,
        label=arm.label,
        task=training.rows.task,
        settings=settings.model_dump(mode="json"),
        seed=job.seed,
        data_digest=training.digest,
        curves=fitted.curves,
        trials=trials,
        seconds=time.perf_counter() - started,
        notes=fitted.notes + private * fitted.predictor.holds_rows,
        layout=training.rows.layout,
        profile=problem.profile,
    )
    return PanelModel(record, fitted.predictor)


def _learner(arm: Arm, problem: Problem) -> Learner:
    job = f"{arm.label} on {len(problem.rows):,} rows of {len(problem.profile.owners):,} columns"
    return arm.method.start(problem, arm.settings, job)
