"""Fit one model on all of a user's rows."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unskew.errors import ConfigError
from unskew.models.debiasing.methods import methods_of
from unskew.models.debiasing.recipe import Recipe
from unskew.models.method import Method
from unskew.models.model import Model
from unskew.models.pairs.model import PairModel
from unskew.models.searching import Job
from unskew.progress import Progress
from unskew.readers.tables import Table
from unskew.tasks.known import TASKS, check_servable, method_of
from unskew.tasks.task import Task
from unskew.training.hardware import resolve_device
from unskew.training.tuning import Tuning


def job_of(
    seed: int,
    device: str,
    progress: Progress,
    trials: int | None = None,
    journal: str | os.PathLike[str] | None = None,
) -> Job:
    if not 0 <= seed < 2**63:
        raise ConfigError(f"The seed is {seed}. Give a whole number from 0 to 2**63 - 1.")
    if (trials is not None or journal) and (trials or 0) < 1:
        raise ConfigError("Tuning needs at least one trial. Give their number, as in --trials 30.")
    tuning = Tuning(trials, Path(journal) if journal else None) if trials else None
    return Job(seed, resolve_device(device), refit=True, tuning=tuning, progress=progress)


def fit_one(
    data: Any,
    tables: Sequence[Table],
    method: str | Recipe | None,
    settings: Mapping[str, Any],
    job: Job,
) -> Model:
    task = TASKS[data.task]
    if method is None:
        chosen = _default(task, data, settings)
    elif isinstance(method, str):
        chosen = method_of(task, method)
    elif task.name == "debiasing":
        chosen = next(methods_of(method))
    else:
        raise ConfigError(f"A recipe is for when {TASKS['debiasing'].arises_when}.")
    arm = chosen.arm(settings)
    check_servable(task, arm, data)
    training = task.hold_out(data, job.seed)
    model = task.fit(arm, training, task.profile(training), job)
    if isinstance(model, PairModel):
        model._name_columns(tables[0].columns)
    return model


def _default(task: Task, data: Any, settings: Mapping[str, Any]) -> Method:
    """Settings that `auto` does not have were meant for a single method."""
    methods = [method_of(task, name) for name in task.servable(task.preferred, data)]
    keys = {key.partition(".")[0] for key in settings}
    return next((m for m in methods if keys <= m.settings.model_fields.keys()), methods[0])
