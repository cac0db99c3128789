"""The promotion gate: choose rows that neither model has seen, and compare the two on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.chronology import may_train, partition_by_time
from unskew.core.data import Dataset, Split
from unskew.core.hash_split import hash_partitions
from unskew.core.model import Model, record_of
from unskew.core.retrainable import AnyRetrainable
from unskew.core.split_config import SplitConfig
from unskew.core.task import AnyCandidate
from unskew.experiments.experiment import Experiment
from unskew.kinds.tasks import method_of
from unskew.stats.bootstrap import resample
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.metrics import Metric
from unskew.stats.verdict import can_judge

_SEED_OFFSET = 1_000_003
"""So that the gate's draw owes nothing to that of the experiment's test rows."""
_SHARE_OF_NEW_ROWS = 0.5
"""The challenger learns the others, or the gate could not show what they do to it."""


@dataclass(frozen=True)
class Gate:
    """The result of comparing a challenger with the champion by one metric."""

    passed: bool
    metric: str
    champion: float | None
    challenger: float | None
    gain: Estimate | None
    """Positive when the challenger is better."""
    sentence: str


def split_of_new_rows(
    experiment: Experiment, kind: AnyRetrainable, data: Dataset, rows: pd.DataFrame
) -> Split | None:
    """Return a split whose test rows are all new, or None if those are too few for an interval."""
    seed = experiment.seeds[0] + _SEED_OFFSET
    known = rows[~rows["is_new"]]
    unseen = rows[rows["is_new"] & rows["judged"]]
    if kind.keeps_units_whole:
        unseen = unseen[~unseen["unit"].isin(known["unit"])]
    most_rows = experiment.retrain.gate * rows["judged"].sum()
    size = int(min(_SHARE_OF_NEW_ROWS * len(unseen), most_rows))
    if size < FEWEST_USERS:
        return None

    training = rows
    last_known_time = known["time"].fillna(-np.inf).to_numpy().max(initial=-np.inf)
    later = unseen[unseen["time"] >= last_known_time]
    if len(later) > size:
        later = later.sample(frac=1, random_state=0)  # ties may be sorted by label
        gate = later[partition_by_time(later["time"].to_numpy(), [size]) == 1]
        is_early = may_train(rows["time"].to_numpy(), gate["time"].to_numpy())
        training = rows[is_early | rows["time"].isna()]
    else:  # there are no times, or the new rows fill in the past
        keys = unseen["unit" if kind.keeps_units_whole else "key"].to_numpy()
        gate = unseen[hash_partitions(keys, [size / len(unseen)], seed) == 0]
    training = training.drop(gate.index, errors="ignore")
    if kind.keeps_units_whole:
        training = training[~training["unit"].isin(gate["unit"])]
    if gate["unit"].nunique() < FEWEST_USERS:
        return None
    training_data = kind.select(data, np.sort(training.index))
    gate_data = kind.select(data, np.sort(gate.index))
    return kind.split_of(training_data, gate_data, seed)


def split_of_all_rows(experiment: Experiment, data: Dataset) -> Split:
    """Split all rows by the experiment's strategy, for two models that are both trained afresh."""
    by = "random" if experiment.split.by == "published" else experiment.split.by
    share = experiment.retrain.gate
    shares = SplitConfig(by=by, test=share, validation=0.1 * (1 - share))
    return experiment.task_definition.split(data, shares, experiment.seeds[0] + _SEED_OFFSET)


def judge(
    experiment: Experiment, split: Split, challenger: Model, champion: Model, same_method: bool
) -> Gate:
    """Compare the models. The same method passes unless it shows harm; another must rule it out."""
    task = experiment.task_definition
    kind = task.retrainable()
    margin = experiment.retrain.margin
    if experiment.retrain.lift:
        gain, earned = kind.lift(split, challenger, champion)
        return _decide("value", "value", gain, earned, earned + gain.value, margin, same_method)

    candidates = [candidate_behind(experiment, model) for model in (challenger, champion)]
    are_estimates = not any(task.ranks_only(candidate, split) for candidate in candidates)
    deciding = experiment.verdict_metric(split, candidates)
    if deciding.needs_probabilities and not are_estimates:
        sentence = f"One of the two only ranks, so {deciding.title} cannot compare them."
        return Gate(False, deciding.name, None, None, None, sentence)
    models = challenger, champion
    result = _measure(experiment, split, models, deciding, lenient=same_method)
    if not result.passed:
        return result
    for metric in kind.guard_metrics(champion, split):
        if metric.name != deciding.name and (are_estimates or not metric.needs_probabilities):
            guard = _measure(experiment, split, models, metric, lenient=True)
            if not guard.passed:
                return guard
    return result


def candidate_behind(experiment: Experiment, model: Model) -> AnyCandidate:
    """Return the model's method, with every setting as it was chosen."""
    method = method_of(experiment.task_definition, model.method)
    return method.candidate({}, record_of(model).label).with_fixed_settings(model.settings)


def _measure(
    experiment: Experiment, split: Any, models: tuple[Model, Model], metric: Metric, lenient: bool
) -> Gate:
    task = experiment.task_definition
    scored = [task.retrainable().scored(model, split, experiment, metric) for model in models]
    draws = resample(scored[0].n_users)
    new, old = (metric.measure(rows, draws) for rows in scored)
    paired = new.gain_over(old, metric.higher_is_better)
    if not can_judge(paired):
        sentence = f"The gate has too few {task.unit} for an interval of {metric.title}."
        if not lenient:
            sentence += " Raise retrain.gate."
        return Gate(lenient, metric.name, None, None, None, sentence)
    gain = paired.estimate(task.unit)
    margin = experiment.retrain.margin
    result = _decide(metric.name, metric.title, gain, old.value, new.value, margin, lenient)
    remark = task.retrainable().remark(split, metric, *scored)
    return replace(result, sentence=f"{result.sentence} {remark}".strip())


def _decide(
    name: str, title: str, gain: Estimate, old: float, new: float, margin: float, lenient: bool
) -> Gate:
    tolerated = margin * abs(old)
    passed, finding = _read_interval(gain, tolerated, lenient)
    sentence = (
        f"The challenger's {title} is {new:.4f} and the champion's {old:.4f}: a gain of "
        f"{gain.value:+.4f} (95% interval {gain.low:+.4f} to {gain.high:+.4f}), which {finding}."
    )
    return Gate(passed, name, champion=old, challenger=new, gain=gain, sentence=sentence)


def _read_interval(gain: Estimate, tolerated: float, lenient: bool) -> tuple[bool, str]:
    """Return whether the challenger passes, and what the interval shows."""
    if lenient:
        if gain.high < -tolerated:
            return False, f"shows a loss of over {tolerated:.4f}"
        if gain.low < -tolerated:
            return True, "neither shows a loss nor rules one out, so the newer model passes"
        return True, "shows no harm"
    if gain.high < 0:
        return False, "shows a loss"
    if gain.low < -tolerated:
        return False, f"does not rule out a loss of over {tolerated:.4f}"
    return True, f"rules out a loss of over {tolerated:.4f}"
