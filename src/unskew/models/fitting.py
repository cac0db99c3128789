"""Fit any method: choose its open settings on validation rows, train, and wrap the result."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256

import numpy as np
import torch
from scipy.special import expit

from unskew import __version__
from unskew.config import Config, flattened
from unskew.data.profile import Profile
from unskew.data.splits import Training
from unskew.errors import ConfigError
from unskew.models.method import Arm, Learner
from unskew.models.model import Model, Record
from unskew.models.problem import Problem
from unskew.models.scorer import Scorer
from unskew.progress import Progress, prefixed, silent
from unskew.stats.calibration import platt
from unskew.stats.metrics import log_losses
from unskew.training.cpu import tuned_cpu
from unskew.training.hardware import require_memory
from unskew.training.loop import History, Schedule, train
from unskew.training.search import climb
from unskew.training.tuning import Tuning

_SEARCHED = "penalty", "offset_penalty", "weights."


@dataclass(frozen=True)
class _Trained:
    settings: Config
    scorer: Scorer
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    history: History = field(default_factory=History)
    calibration: tuple[float, float] = 1, 0


def fit_arm(
    arm: Arm,
    training: Training,
    profile: Profile,
    *,
    seed: int,
    device: torch.device,
    refit: bool = False,
    tuning: Tuning | None = None,
    progress: Progress = silent,
) -> Model:
    """With `refit`, the chosen settings are trained once more, on the validation rows too."""
    started = time.perf_counter()
    check_access(arm, has_random=training.random is not None)
    random = training.random if arm.access.uses_random else None
    problem = Problem(
        training.log, random, training.validation, profile, seed, device, training.context
    )
    settings, stop_at, calibration = arm.settings, None, (1.0, 0.0)
    trials: list[dict[str, float]] = []
    with tuned_cpu(arm.method.bytes_needed(problem, settings)):
        if not refit or tuning or _needs_validation(arm):
            trained, trials = _search(arm, problem, tuning, training.digest, progress)
            settings, calibration = trained.settings, trained.calibration
            stop_at = trained.history.kept
        if refit:
            trained = None  # type: ignore[assignment]  # frees its weights
            data = training.with_validation_rows()
            random = data.random if arm.access.uses_random else None
            profile = Profile.of(data.log)
            problem = Problem(data.log, random, None, profile, seed, device, training.context)
            watch = prefixed(progress, "final fit")
            trained = _train(_learner(arm, problem), settings, watch, stop_at)
    scorer = trained.scorer
    if arm.calibrated:
        scorer = replace(scorer.rescaled(*calibration), link="logistic")
    positive = training.validation.positive
    record = Record(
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
    )
    return Model(record, problem.users, problem.items, scorer, problem.seen, trained.extras)


def check_access(arm: Arm, has_random: bool) -> None:
    if arm.access.needs_random and not has_random:
        raise ConfigError(
            f"{arm.label}, with these settings, trains on a sample of randomly exposed pairs. Give "
            "one (--random FILE or --random-flag COLUMN; protocol B leaves none to train on), "
            "or use a method that needs none, such as naive, ips or dr."
        )


def _open_settings(settings: Config) -> list[str]:
    values = flattened(settings.model_dump())
    return [key for key, value in values.items() if value is None and key.startswith(_SEARCHED)]


def _needs_validation(arm: Arm) -> bool:
    stops_early = isinstance(arm.settings, Schedule) and arm.settings.patience
    return bool(stops_early or arm.calibrated or _open_settings(arm.settings))


def _learner(arm: Arm, problem: Problem) -> Learner:
    (users, items), method = problem.shape, arm.method
    job = f"{arm.label} on {len(problem.log):,} rows, {users:,} users and {items:,} items"
    remedy = f"Lower {method.shrink_with}, or use fewer rows."
    require_memory(method.bytes_needed(problem, arm.settings), problem.device, job, remedy)
    return method.learner(problem, arm.settings)


def _search(
    arm: Arm, problem: Problem, tuning: Tuning | None, digest: str, progress: Progress
) -> tuple[_Trained, list[dict[str, float]]]:
    learner, rows = _learner(arm, problem), problem.validation
    trials: list[dict[str, float]] = []
    assert rows
    pairs = problem.users.encode(rows.users), problem.items.encode(rows.items)

    def trial(values: dict[str, float]) -> tuple[_Trained, np.ndarray]:
        watch = prefixed(progress, f"trial {len(trials) + 1}")
        trained = _train(learner, arm.settings.updated(values), watch)
        if rows.positive is None:
            losses = (trained.scorer(*pairs) - rows.targets) ** 2
        elif arm.calibrated or arm.ranks_only(problem.context.kind):
            raw = trained.scorer.raw(*pairs)
            slope, intercept = platt(raw, rows.targets)
            trained = replace(trained, calibration=(slope, intercept))
            losses = log_losses(rows.targets, expit(slope * raw + intercept))
        else:
            losses = log_losses(rows.targets, trained.scorer(*pairs))
        trials.append(values | {"loss": float(losses.mean())})
        return trained, losses

    guesses = learner.guesses()
    free = {name: guess for name, guess in guesses.items() if name not in arm.fixed}
    if not (tuning and free):
        return climb(
            {n: guesses[n] for n in _open_settings(arm.settings) if n in guesses}, trial
        ), trials
    # Other rows, settings or code make another study, so a stale trial is never reused.
    facts = f"{digest} {arm.method.name} {arm.settings!r} {free} {__version__}"
    study = f"{arm.label} seed {problem.seed} {sha256(facts.encode()).hexdigest()[:12]}"
    tried = tuning.search(study, free, lambda values: float(trial(values)[1].mean()), problem.seed)
    best = min(tried, key=lambda values: values["loss"])
    return trial({name: best[name] for name in free})[0], tried


def _train(
    learner: Learner, settings: Config, progress: Progress, stop_at: int | None = None
) -> _Trained:
    attempt = learner.attempt(settings)
    if isinstance(attempt, Scorer):
        return _Trained(settings, attempt)
    assert isinstance(settings, Schedule)
    validate = partial(attempt.watched_loss, learner.validation) if learner.validation else None
    history = train(attempt.network, attempt.steps, settings, validate, stop_at, progress)
    return _Trained(settings, attempt.scorer(), attempt.extras(), history)
