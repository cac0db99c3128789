"""Whether a newly trained model may take the place of the one that serves."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unskew.config import flattened
from unskew.data.shares import Shares
from unskew.errors import ConfigError
from unskew.models.method import Arm
from unskew.models.model import Model, record_of
from unskew.models.pairs.model import PairModel
from unskew.models.searching import Job
from unskew.progress import Progress
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import Estimate
from unskew.stats.scored import Scored
from unskew.stats.verdict import FEWEST_USERS
from unskew.tasks.experiment import Experiment
from unskew.tasks.known import check_servable
from unskew.training.hardware import resolve_device

_APART = 1_000_003
"""Added to the seed, so that the gate's draw owes nothing to the test rows'."""


@dataclass(frozen=True)
class Gate:
    passed: bool
    metric: str
    champion: float | None
    challenger: float | None
    gain: Estimate | None
    """Positive when the challenger is better."""
    sentence: str


def arm_of(experiment: Experiment) -> Arm:
    usual = "auto" if "auto" in experiment.methods else experiment.methods[-1]
    return experiment.arm(experiment.retrain.method or usual)


def divide(experiment: Experiment, data: Any) -> Any:
    """A split of all but the experiment's test rows. Its own test part is the gate."""
    task, seed, shares = experiment.its_task, experiment.seeds[0], experiment.shares
    if experiment.task in ("counts", "density") or experiment.sweep:
        raise ConfigError("Only a log, a table or a series can be retrained, and not as a sweep.")
    rest = task.split(data, shares.updated({"random_train": None, "logged_test": 0}), seed).training
    left = 1 - (shares.test or 0)
    within = {"validation": shares.validation / left, "test": experiment.retrain.gate / left}
    if sum(within.values()) >= 1:
        raise ConfigError(
            "retrain.gate leaves no rows to train on. "
            f"Set it below {left - shares.validation:.3g}, or lower split.test."
        )
    by = "random" if shares.by == "published" else shares.by
    return task.split(
        rest.with_validation_rows(), Shares(by=by, stable=True, **within), seed + _APART
    )


def train(experiment: Experiment, split: Any, settled: Model | None, progress: Progress) -> Model:
    """With the settings that `settled` chose, if it is given, and so without a search."""
    task, arm = experiment.its_task, arm_of(experiment)
    check_servable(task, arm, split.training)
    if settled:
        chosen = flattened(settled.settings)
        arm = replace(arm.method.arm(settled.settings, arm.label), fixed=frozenset(chosen))
    job = Job(experiment.seeds[0], resolve_device(experiment.device), progress=progress)
    model = task.fit(arm, split.training, task.profile(split.training), job)
    if isinstance(model, PairModel) and (files := experiment.source.files):
        model._name_columns(files.model_dump(exclude_none=True))
    return model


def judge(experiment: Experiment, split: Any, challenger: Model, champion: Model) -> Gate:
    task, metric = experiment.its_task, experiment.verdict_metric(split)
    if record_of(champion).task != task.name:
        return Gate(False, metric.name, None, None, None, "The champion is for another task.")
    rows = task.held_out(split)
    at_the_gate = (rows["part"] == "test").to_numpy()
    units, distinct = pd.factorize(rows["unit"][at_the_gate])
    targets, draws = rows["target"].to_numpy()[at_the_gate], resample(len(distinct))
    new, old = (
        metric.measure(Scored(units, len(distinct), targets, scores[at_the_gate]), draws)
        for scores in (task.scores(model, split, rows) for model in (challenger, champion))
    )
    paired = new.gain_over(old, metric.higher_is_better)
    if np.isnan(paired.value) or paired.users.sum() < FEWEST_USERS:
        reason = f"The gate has too few {task.unit} for an interval of {metric.title}."
        return Gate(False, metric.name, None, None, None, f"{reason} Raise retrain.gate.")
    gain, margin = paired.estimate(task.unit), experiment.retrain.margin * abs(old.value)
    sentence = (
        f"The challenger's gain in {metric.title} is {gain.value:+.4f} (95% interval "
        f"{gain.low:+.4f} to {gain.high:+.4f}), which "
        f"{'rules out' if gain.low >= -margin else 'allows'} a loss of over {margin:.4f}."
    )
    return Gate(gain.low >= -margin, metric.name, old.value, new.value, gain, sentence)
