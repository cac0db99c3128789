"""Choose the settings that a user left open, on validation rows, for any task."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import torch

from unskew import __version__
from unskew.config import Config
from unskew.core.method import Candidate, P, Q, open_settings
from unskew.errors import ConfigError
from unskew.progress import Progress, prefixed, silent
from unskew.training.checkpoints import Checkpoints
from unskew.training.coordinate_search import MOST_TRIALS, Guess, coordinate_search
from unskew.training.hardware import resolve_device
from unskew.training.tuning import Tuning
from unskew.training.workers import Workers

Result = TypeVar("Result")
Trials: TypeAlias = list[dict[str, float]]

_ROWS_FOR_A_GPU = 200_000


@dataclass(frozen=True)
class Job:
    """How to go about one fit."""

    seed: int
    device: torch.device
    refit: bool = False
    """Whether to train the chosen settings once more, on the validation rows too."""
    tuning: Tuning | None = None
    progress: Progress = silent
    trust_guesses: bool = False
    """Whether open settings stay where their search would start."""
    workers: Workers | None = None
    """Other processes, to share the trials."""
    checkpoints: Checkpoints | None = None
    insists: bool = False
    """Whether even a small job goes to the device."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets it without what belongs to this process."""
        here = replace(self, progress=silent, workers=None, checkpoints=None)
        return Job, tuple(vars(here).values())

    def device_for(self, rows: int) -> torch.device:
        """On a few rows, a GPU would spend its time waiting for the next kernel."""
        return self.device if self.insists or rows >= _ROWS_FOR_A_GPU else torch.device("cpu")

    @classmethod
    def final(
        cls,
        seed: int,
        device: str,
        progress: Progress = silent,
        trials: int | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> Self:
        """A fit that ends on all rows, from options as a user gives them."""
        if not 0 <= seed < 2**63:
            raise ConfigError(f"The seed is {seed}. Give a whole number from 0 to 2**63 - 1.")
        if (trials is not None or journal) and (trials or 0) < 1:
            raise ConfigError("Tuning needs at least one trial. Give their number: --trials 30.")
        tuning = Tuning(trials, Path(journal) if journal else None) if trials else None
        return cls(seed, resolve_device(device), True, tuning, progress, insists=device != "auto")

    def within(self, step: str) -> Self:
        """The same job, whose progress is shown under the name of a step."""
        return replace(self, progress=prefixed(self.progress, step))


def search(
    candidate: Candidate[Q, P],
    guesses: Mapping[str, Guess],
    attempt: Callable[[Config, Progress], tuple[Result, np.ndarray]],
    digest: str,
    job: Job,
) -> tuple[Result, Trials]:
    """The best attempt, and all that were made. Each gives its loss on every validation row."""
    trials: Trials = []

    def trial(values: dict[str, float]) -> tuple[Result, np.ndarray]:
        watch = prefixed(job.progress, f"trial {len(trials) + 1}")
        result, losses = attempt(candidate.settings.updated(values), watch)
        trials.append(values | {"loss": float(losses.mean())})
        return result, losses

    free = {name: guess for name, guess in guesses.items() if name not in candidate.fixed}
    if not (job.tuning and free):
        left_open = {
            name: guesses[name] for name in open_settings(candidate.settings) if name in guesses
        }
        return coordinate_search(
            left_open, trial, most=1 if job.trust_guesses else MOST_TRIALS
        ), trials
    # Other rows, settings or code make another study, so a stale trial is never reused.
    identity = f"{digest} {candidate.method.name} {candidate.settings!r} {free} {__version__}"
    study = f"{candidate.label} seed {job.seed} {sha256(identity.encode()).hexdigest()[:12]}"
    settings, here = candidate.settings, job.workers is None

    def loss_there(values: dict[str, float]) -> float:
        return float(attempt(settings.updated(values), silent)[1].mean())

    loss_of = (lambda values: float(trial(values)[1].mean())) if here else loss_there
    tried = job.tuning.search(study, free, loss_of, job.seed, job.workers, job.progress)
    best = min(tried, key=lambda values: values["loss"])
    return trial({name: best[name] for name in free})[0], tried
