"""Choose the settings that a user left open, on validation rows, for any task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import TypeAlias, TypeVar

import numpy as np
import torch

from unskew import __version__
from unskew.config import Config, flattened
from unskew.models.method import Arm
from unskew.progress import Progress, prefixed, silent
from unskew.training.search import Guess, climb
from unskew.training.tuning import Tuning

Result = TypeVar("Result")
Trials: TypeAlias = list[dict[str, float]]

_SEARCHED = "penalty", "offset_penalty", "weights."


@dataclass(frozen=True)
class Job:
    """How to go about one fit."""

    seed: int
    device: torch.device
    refit: bool = False
    """Whether to train the chosen settings once more, on the validation rows too."""
    tuning: Tuning | None = None
    progress: Progress = silent


def open_settings(settings: Config) -> list[str]:
    values = flattened(settings.model_dump())
    return [key for key, value in values.items() if value is None and key.startswith(_SEARCHED)]


def search(
    arm: Arm,
    guesses: Mapping[str, Guess],
    attempt: Callable[[Config, Progress], tuple[Result, np.ndarray]],
    digest: str,
    job: Job,
) -> tuple[Result, Trials]:
    """The best attempt, and all that were made. Each gives its loss on every validation row."""
    trials: Trials = []

    def trial(values: dict[str, float]) -> tuple[Result, np.ndarray]:
        watch = prefixed(job.progress, f"trial {len(trials) + 1}")
        result, losses = attempt(arm.settings.updated(values), watch)
        trials.append(values | {"loss": float(losses.mean())})
        return result, losses

    free = {name: guess for name, guess in guesses.items() if name not in arm.fixed}
    if not (job.tuning and free):
        left_open = {name: guesses[name] for name in open_settings(arm.settings) if name in guesses}
        return climb(left_open, trial), trials
    # Other rows, settings or code make another study, so a stale trial is never reused.
    facts = f"{digest} {arm.method.name} {arm.settings!r} {free} {__version__}"
    study = f"{arm.label} seed {job.seed} {sha256(facts.encode()).hexdigest()[:12]}"
    tried = job.tuning.search(study, free, lambda values: float(trial(values)[1].mean()), job.seed)
    best = min(tried, key=lambda values: values["loss"])
    return trial({name: best[name] for name in free})[0], tried
