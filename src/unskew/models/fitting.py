"""Fit any method: choose its open settings on validation rows, train, and wrap the result."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from unskew.data.profile import Profile
from unskew.data.splits import Training
from unskew.errors import ConfigError
from unskew.models.method import Learner, Method
from unskew.models.model import Model, Record
from unskew.models.problem import Problem
from unskew.models.scorer import Scorer
from unskew.progress import Progress, prefixed, silent
from unskew.stats.metrics import log_losses
from unskew.training.cpu import tuned_cpu
from unskew.training.hardware import require_memory
from unskew.training.loop import History, Schedule, train
from unskew.training.search import climb

_SEARCHED = "penalty", "offset_penalty"


@dataclass(frozen=True)
class _Trained:
    settings: Schedule
    scorer: Scorer
    extras: dict[str, np.ndarray]
    history: History


def fit_method(
    method: Method,
    settings: Schedule,
    training: Training,
    profile: Profile,
    *,
    seed: int,
    device: torch.device,
    refit: bool = False,
    progress: Progress = silent,
) -> Model:
    """With `refit`, the chosen settings are trained once more, on the validation rows too."""
    started = time.perf_counter()
    check_access(method, has_random=training.random is not None)
    random = training.random if method.access.uses_random else None
    problem = Problem(training.log, random, training.validation, profile, seed, device)
    trained = None
    with tuned_cpu(method.bytes_needed(problem, settings)):
        if not refit or settings.patience or _open_settings(settings):
            trained = _search(_learner(method, problem, settings), problem, settings, progress)
            settings = trained.settings
        if refit:
            data = training.with_validation_rows()
            random = data.random if method.access.uses_random else None
            problem = Problem(data.log, random, None, Profile.of(data.log), seed, device)
            stop_at = trained.history.kept if trained else None
            trained = None  # frees its weights
            learner = _learner(method, problem, settings)
            trained = _train(learner, settings, prefixed(progress, "final fit"), stop_at)
    assert trained
    record = Record(
        method=method.name,
        task="rating" if training.log.positive is None else "debiasing",
        settings=settings.model_dump(mode="json"),
        seed=seed,
        positive=training.log.positive and str(training.log.positive),
        profile=problem.profile,
        data_digest=training.digest,
        curves=trained.history.curves,
        seconds=time.perf_counter() - started,
    )
    return Model(record, problem.users, problem.items, trained.scorer, problem.seen, trained.extras)


def check_access(method: Method, has_random: bool) -> None:
    if method.access.needs_random and not has_random:
        raise ConfigError(
            f"{method.name} needs a sample of randomly exposed pairs. Give one (--random FILE or "
            "--random-flag COLUMN), or use a method that needs none: naive, ips or dr."
        )


def _open_settings(settings: Schedule) -> list[str]:
    return [name for name in _SEARCHED if getattr(settings, name, 0) is None]


def _learner(method: Method, problem: Problem, settings: Schedule) -> Learner:
    users, items = problem.shape
    job = f"{method.name} on {len(problem.log):,} rows, {users:,} users and {items:,} items"
    remedy = f"Lower {method.shrink_with}, or use fewer rows."
    require_memory(method.bytes_needed(problem, settings), problem.device, job, remedy)
    return method.learner(problem, settings)


def _search(learner: Learner, problem: Problem, settings: Schedule, progress: Progress) -> _Trained:
    rows = problem.validation
    assert rows
    users, items = problem.users.encode(rows.users), problem.items.encode(rows.items)

    def trial(values: dict[str, float]) -> tuple[_Trained, np.ndarray]:
        label = ", ".join(f"{name} {value:g}" for name, value in values.items()) or "fit"
        trained = _train(learner, settings.model_copy(update=values), prefixed(progress, label))
        scores = trained.scorer(users, items)
        if rows.positive is None:
            return trained, (scores - rows.targets) ** 2
        return trained, log_losses(rows.targets, scores)

    guesses = learner.guesses()
    return climb({name: guesses[name] for name in _open_settings(settings)}, trial)


def _train(
    learner: Learner, settings: Schedule, progress: Progress, stop_at: int | None = None
) -> _Trained:
    attempt = learner.attempt(settings)
    validate = partial(attempt.watched_loss, learner.validation) if learner.validation else None
    history = train(attempt.network, attempt.steps, settings, validate, stop_at, progress)
    return _Trained(settings, attempt.scorer(), attempt.extras(), history)
