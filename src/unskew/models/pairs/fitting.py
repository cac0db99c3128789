"""Fit a recommender: choose its open settings on validation rows, train, and wrap the result."""

import time
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import expit

from unskew.config import Config
from unskew.data.profile import Profile
from unskew.data.splits import Training
from unskew.data.vocabulary import Vocabulary
from unskew.models.method import Arm
from unskew.models.pairs.learner import Attempt, Learner
from unskew.models.pairs.model import PairModel, PairRecord
from unskew.models.pairs.problem import Problem
from unskew.models.scorers import Adjustable, Scorer
from unskew.models.searching import Job, Trials, open_settings, search
from unskew.progress import Progress, prefixed
from unskew.stats.calibration import platt
from unskew.stats.metrics import log_losses
from unskew.training.cpu import tuned_cpu
from unskew.training.loop import History, Schedule, train


@dataclass(frozen=True)
class _Trained:
    settings: Config
    scorer: Scorer
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    history: History = field(default_factory=History)
    calibration: tuple[float, float] = 1, 0
    notes: list[str] = field(default_factory=list)
    ids: tuple[Vocabulary, Vocabulary] | None = None


def fit_arm(arm: Arm, training: Training, profile: Profile, job: Job) -> PairModel:
    started, seed, device = time.perf_counter(), job.seed, job.device
    random = training.random if arm.access.uses_random else None
    problem = Problem(
        training.log, random, training.validation, profile, seed, device, training.context
    )
    settings, stop_at, calibration = arm.settings, None, (1.0, 0.0)
    trials: Trials = []
    with tuned_cpu(arm.method.bytes_needed(problem, settings)):
        if not job.refit or job.tuning or _needs_validation(arm):
            trained, trials = _search(arm, problem, training.digest, job)
            settings, calibration = trained.settings, trained.calibration
            stop_at = trained.history.kept
        if job.refit:
            trained = None  # type: ignore[assignment]  # frees its weights
            data = training.with_validation_rows()
            random = data.random if arm.access.uses_random else None
            profile = Profile.of(data.log)
            problem = Problem(data.log, random, None, profile, seed, device, training.context)
            watch = prefixed(job.progress, "final fit")
            trained = _train(_learner(arm, problem), settings, watch, stop_at)
    scorer = trained.scorer
    if arm.calibrated:
        assert isinstance(scorer, Adjustable)
        scorer = scorer.calibrated(*calibration)
    positive = training.validation.positive
    users, items = trained.ids or (problem.users, problem.items)
    record = PairRecord(
        method=arm.method.name,
        label=arm.label,
        task="debiasing" if positive else "rating",
        kind=training.context.kind,
        settings=settings.model_dump(mode="json"),
        seed=seed,
        positive=positive and str(positive),
        profile=profile,
        data_digest=training.digest,
        curves=trained.history.curves,
        trials=trials,
        seconds=time.perf_counter() - started,
        notes=trained.notes,
        described=(len(users) - len(problem.users), len(items) - len(problem.items)),
    )
    seen = problem.seen
    if any(record.described):
        seen = seen.copy()
        seen.resize(len(users) + 1, len(items))
    return PairModel(record, users, items, scorer, seen, trained.extras)


def with_guesses(arm: Arm, problem: Problem) -> Arm:
    """The arm with each open setting where its search would start."""
    if not (left_open := open_settings(arm.settings)):
        return arm
    guesses = _learner(arm, problem).guesses()
    starts = {name: float(f"{guesses[name].start:.3g}") for name in left_open if name in guesses}
    return replace(arm, settings=arm.settings.updated(starts))


def _needs_validation(arm: Arm) -> bool:
    stops_early = isinstance(arm.settings, Schedule) and arm.settings.patience
    return bool(stops_early or arm.calibrated or open_settings(arm.settings))


def _learner(arm: Arm, problem: Problem) -> Learner:
    users, items = problem.shape
    job = f"{arm.label} on {len(problem.log):,} rows, {users:,} users and {items:,} items"
    return arm.method.start(problem, arm.settings, job)


def _search(arm: Arm, problem: Problem, digest: str, job: Job) -> tuple[_Trained, Trials]:
    learner, rows = _learner(arm, problem), problem.validation
    assert rows

    def attempt(settings: Config, progress: Progress) -> tuple[_Trained, np.ndarray]:
        trained = _train(learner, settings, progress)
        users, items = trained.ids or (problem.users, problem.items)
        pairs = users.encode(rows.users), items.encode(rows.items)
        if rows.positive is None:
            losses = (trained.scorer(*pairs) - rows.targets) ** 2
        elif arm.calibrated or arm.ranks_only(problem.context.kind):
            assert isinstance(trained.scorer, Adjustable)
            raw = trained.scorer.logits(*pairs)
            slope, intercept = platt(raw, rows.targets)
            trained = replace(trained, calibration=(slope, intercept))
            losses = log_losses(rows.targets, expit(slope * raw + intercept))
        else:
            losses = log_losses(rows.targets, trained.scorer(*pairs))
        return trained, losses

    return search(arm, learner.guesses(), attempt, digest, job)


def _train(
    learner: Learner, settings: Config, progress: Progress, stop_at: int | None = None
) -> _Trained:
    attempt = learner.attempt(settings)
    if isinstance(attempt, Scorer):
        return _Trained(settings, attempt)
    if not isinstance(attempt, Attempt):
        done = attempt(progress)
        return _Trained(
            settings, done.scorer, {}, History(done.curves), notes=done.notes, ids=done.ids
        )
    assert isinstance(settings, Schedule)
    validate = partial(attempt.watched_loss, learner.validation) if learner.validation else None
    history = train(attempt.network, attempt.steps, settings, validate, stop_at, progress)
    return _Trained(settings, attempt.scorer(), attempt.extras(), history)
