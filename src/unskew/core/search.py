"""Choose the settings that a user left open, on validation rows, for any task."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import torch

from unskew import __version__
from unskew.config import Config
from unskew.core.method import Candidate, P, Q, open_settings
from unskew.core.search_memory import SearchMemory
from unskew.errors import ConfigError
from unskew.progress import Progress, prefixed, silent
from unskew.training.checkpoints import Checkpoints
from unskew.training.coordinate_search import MAX_TRIALS, Guess, coordinate_search
from unskew.training.hardware import CPU, choose_device, resolve_device
from unskew.training.tuning import Tuning
from unskew.training.workers import Workers

Result = TypeVar("Result")
Trials: TypeAlias = list[dict[str, float]]
"""The settings of each trial, with its mean validation `loss`."""


@dataclass(frozen=True)
class Job:
    """The options of one fit that are not a method's settings."""

    seed: int
    device: torch.device
    """The type of device. A fit asks `device_for`, in the process that it runs in."""
    refit: bool = False
    """Whether to train the chosen settings once more, on the validation rows too."""
    tuning: Tuning | None = None
    progress: Progress = silent
    trust_guesses: bool = False
    """Whether open settings stay where their search would start."""
    workers: Workers | None = None
    """Other processes, to share the trials."""
    checkpoints: Checkpoints | None = None
    auto_device: bool = False
    """Whether a large fit goes to a GPU instead, if there is one."""
    start: Any = None
    """An earlier predictor of the same method. Only a fit that holds no rows out starts from it."""
    memory: SearchMemory = field(default_factory=SearchMemory)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the job for a worker, without the parts that belong to this process."""
        portable = replace(self, progress=silent, workers=None, checkpoints=None, start=None)
        return Job, tuple(vars(portable).values())

    def device_for(self, n_values: int) -> torch.device:
        """Choose among this machine's devices, for a fit on this many values."""
        if self.auto_device:
            return choose_device("auto", n_values)
        return resolve_device(self.device.type)

    @classmethod
    def on(cls, device: str, seed: int) -> Self:
        """Make a job for the device that a user names, and refuse one that this machine lacks."""
        if device == "auto":
            return cls(seed, CPU, auto_device=True)
        resolve_device(device)
        return cls(seed, torch.device(device))

    @classmethod
    def final(
        cls,
        seed: int,
        device: str,
        progress: Progress = silent,
        trials: int | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Validate a user's options, and make the job of a fit that ends on all rows."""
        if not 0 <= seed < 2**63:
            raise ConfigError(f"The seed is {seed}. Give a whole number from 0 to 2**63 - 1.")
        if (trials is not None or journal) and (trials or 0) < 1:
            raise ConfigError("Tuning needs at least one trial. Give their number: --trials 30.")

        tuning = None
        if trials:
            tuning = Tuning(trials, Path(journal) if journal else None)
        return replace(cls.on(device, seed), refit=True, tuning=tuning, progress=progress)

    def for_step(self, step: str) -> Self:
        """Return the same job, with its progress shown under the name of a step."""
        return replace(self, progress=prefixed(self.progress, step))


def search(
    candidate: Candidate[Q, P],
    guesses: Mapping[str, Guess],
    train: Callable[[Config, Progress], tuple[Result, np.ndarray]],
    digest: str,
    job: Job,
) -> tuple[Result, Trials]:
    """Search by coordinates or, if the job says so, with Optuna. Return the best and all trials.

    `train` takes settings, and returns its result with the loss of each validation row. `digest` is
    a hash of the rows.
    """
    settings = candidate.settings
    trials: Trials = []
    guesses = job.memory.recall(candidate.label, guesses)

    def run_trial(values: dict[str, float]) -> tuple[Result, np.ndarray]:
        progress = prefixed(job.progress, f"trial {len(trials) + 1}")
        result, losses = train(settings.updated(values), progress)
        trials.append(values | {"loss": float(losses.mean())})
        return result, losses

    # Optuna varies every setting that the user has not fixed, and the quick search only open ones.
    tunable = {name: guess for name, guess in guesses.items() if name not in candidate.fixed}
    if not (job.tuning and tunable):
        open_guesses = {name: guesses[name] for name in open_settings(settings) if name in guesses}
        max_trials = MAX_TRIALS
        if job.trust_guesses or job.memory.settles(candidate.label, open_guesses):
            max_trials = 1
        return coordinate_search(open_guesses, run_trial, most=max_trials), trials

    def loss_in_process(values: dict[str, float]) -> float:
        _, losses = run_trial(values)
        return float(losses.mean())

    def loss_on_worker(values: dict[str, float]) -> float:
        _, losses = train(settings.updated(values), silent)
        return float(losses.mean())

    objective = loss_in_process if job.workers is None else loss_on_worker
    study = _study_name(candidate, tunable, digest, job.seed)
    tuned = job.tuning.search(study, tunable, objective, job.seed, job.workers, job.progress)

    # The trials kept only their losses, so the best one is trained again.
    best = min(tuned, key=lambda values: values["loss"])
    result, _ = run_trial({name: best[name] for name in tunable})
    return result, tuned


def _study_name(
    candidate: Candidate[Q, P], tunable: dict[str, Guess], digest: str, seed: int
) -> str:
    """Name an Optuna study by its rows, settings and code, so that no stale trial is reused."""
    identity = f"{digest} {candidate.method.name} {candidate.settings!r} {tunable} {__version__}"
    return f"{candidate.label} seed {seed} {sha256(identity.encode()).hexdigest()[:12]}"
