"""Whether a newly trained model may take the place of the one that serves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from unskew.config import flattened
from unskew.core.data import Dataset, Split
from unskew.core.model import Model, record_of
from unskew.core.searching import Job
from unskew.core.shares import Shares
from unskew.core.task import AnyCandidate
from unskew.errors import ConfigError
from unskew.experiments.experiment import Experiment
from unskew.progress import Progress
from unskew.stats.bootstrap import Resampled, resample
from unskew.stats.estimate import Estimate
from unskew.stats.scored import Scored
from unskew.stats.verdict import FEWEST_USERS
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


class _WhenAsked(dict[str, np.ndarray]):
    """Details that are worked out only if the metric reads them, since lists take time."""

    def __init__(self, work_out: Callable[[], dict[str, np.ndarray]]) -> None:
        self._work_out = work_out

    def __missing__(self, name: str) -> np.ndarray:
        self.update(found := self._work_out())
        return found[name]


def candidate_of(experiment: Experiment) -> AnyCandidate:
    usual = "auto" if "auto" in experiment.methods else experiment.methods[-1]
    return experiment.candidate(experiment.retrain.method or usual)


def divide(experiment: Experiment, data: Dataset) -> Split:
    """A split of all but the experiment's test rows. Its own test part is the gate."""
    task, seed, shares = experiment.its_task, experiment.seeds[0], experiment.shares
    whole = task.split(data, shares.updated({"random_train": None, "logged_test": 0}), seed)
    rest = task.all_but_test(whole)
    if rest is None or experiment.sweep:
        raise ConfigError("Only a log, a table or a series can be retrained, and not as a sweep.")
    left = 1 - (shares.test or 0)
    within = {"validation": shares.validation / left, "test": experiment.retrain.gate / left}
    if sum(within.values()) >= 1:
        raise ConfigError(
            "retrain.gate leaves no rows to train on. "
            f"Set it below {left - shares.validation:.3g}, or lower split.test."
        )
    by = "random" if shares.by == "published" else shares.by
    return task.split(rest, Shares(by=by, stable=True, **within), seed + _APART)


def train(experiment: Experiment, split: Split, settled: Model | None, progress: Progress) -> Model:
    """With the settings that `settled` chose, if it is given, and so without a search."""
    task, candidate = experiment.its_task, candidate_of(experiment)
    task.check(candidate, split.training)
    if settled:
        chosen = flattened(settled.settings)
        candidate = replace(
            candidate.method.candidate(settled.settings, candidate.label), fixed=frozenset(chosen)
        )
    job = Job(experiment.seeds[0], resolve_device(experiment.device), progress=progress)
    return task.fit(candidate, split.training, task.profile(split.training), job)


def judge(experiment: Experiment, split: Split, challenger: Model, champion: Model) -> Gate:
    task, metric = experiment.its_task, experiment.verdict_metric(split)
    if record_of(champion).task != task.name:
        return Gate(False, metric.name, None, None, None, "The champion is for another task.")
    share = experiment.retrain.margin
    if experiment.retrain.lift:
        gain, earned = task.lift(split, challenger, champion)
        return _by_gain("value", "value", gain, earned, earned + gain.value, share)
    rows = task.held_out(split)
    at_the_gate = (rows["part"] == "test").to_numpy()
    units, distinct = pd.factorize(rows["unit"][at_the_gate])
    targets, draws = rows["target"].to_numpy()[at_the_gate], resample(len(distinct))

    def measured(model: Model) -> Resampled:
        scores = task.scores(model, split, rows)[at_the_gate]
        details = _WhenAsked(partial(task.details, model, split, rows[at_the_gate], experiment))
        return metric.measure(Scored(units, len(distinct), targets, scores, None, details), draws)

    new, old = measured(challenger), measured(champion)
    paired = new.gain_over(old, metric.higher_is_better)
    if np.isnan(paired.value) or paired.users.sum() < FEWEST_USERS:
        reason = f"The gate has too few {task.unit} for an interval of {metric.title}."
        return Gate(False, metric.name, None, None, None, f"{reason} Raise retrain.gate.")
    return _by_gain(
        metric.name, metric.title, paired.estimate(task.unit), old.value, new.value, share
    )


def _by_gain(name: str, title: str, gain: Estimate, old: float, new: float, share: float) -> Gate:
    margin = share * abs(old)
    sentence = (
        f"The challenger's gain in {title} is {gain.value:+.4f} (95% interval "
        f"{gain.low:+.4f} to {gain.high:+.4f}), which "
        f"{'rules out' if gain.low >= -margin else 'allows'} a loss of over {margin:.4f}."
    )
    return Gate(gain.low >= -margin, name, old, new, gain, sentence)
