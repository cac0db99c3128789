"""From an experiment's predictions to its metrics and its verdict."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unskew.data.interactions import as_ids
from unskew.stats.bootstrap import Resampled, everyone_once, resample
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import METRICS, measure
from unskew.stats.scored import Scored
from unskew.stats.verdict import Verdict
from unskew.tasks.experiment import Experiment

Table: TypeAlias = dict[str, dict[str, Estimate]]
"""By method, then by metric."""

_CHOOSING_SPLITS = 3
"""How many splits' validation rows choose the verdict's pair. Each costs it some test rows."""


@dataclass(frozen=True)
class Comparison:
    metrics: Table
    without_overlap: Table
    """The same without test pairs that are also in the log. Empty if there are none."""
    by_seed: dict[str, dict[int, dict[str, float]]]
    verdict: Verdict
    normalisation: list[Verdict]
    """Each `-sn` method against the same method without it."""
    overlap: float
    biased: bool
    """Whether a debiasing task had to be tested on logged rows."""

    def metrics_json(self) -> dict[str, Any]:
        return {
            method: {name: estimate.interval() for name, estimate in row.items()}
            for method, row in self.metrics.items()
        }

    def verdict_json(self) -> dict[str, Any]:
        return asdict(self.verdict) | {
            "biased_test_rows": self.biased,
            "sparsity_normalization": [asdict(verdict) for verdict in self.normalisation],
        }


def compare(experiment: Experiment, predictions: pd.DataFrame, has_random: bool) -> Comparison:
    users = as_ids(predictions["user"])
    rows = predictions.assign(user=users.codes.astype(np.int64))
    test, draws = rows[rows["part"] == "test"], resample(len(users.categories))
    metric, methods = experiment.verdict_metric, experiment.methods

    def by_seed(rows: pd.DataFrame, method: str) -> dict[int, dict[str, Resampled]]:
        scored = _scored(rows, method, len(draws))
        return {seed: measure(split, experiment.task, draws) for seed, split in scored.items()}

    measured = {method: by_seed(test, method) for method in methods}
    unseen = test[~test["also_logged"]]
    overlaps = 0 < len(unseen) < len(test)
    overall = {
        method: Resampled.mean([m[metric] for m in measured[method].values()]) for method in methods
    }
    twins = [(name, name.removesuffix("-sn")) for name in methods if name.endswith("-sn")]
    return Comparison(
        metrics={method: _estimates(measured[method].values()) for method in methods},
        without_overlap={m: _estimates(by_seed(unseen, m).values()) for m in methods if overlaps},
        by_seed={
            method: {seed: _values(split) for seed, split in measured[method].items()}
            for method in methods
        },
        verdict=_verdict(experiment, rows, draws),
        normalisation=[
            Verdict.between(*pair, metric, overall) for pair in twins if pair[1] in methods
        ],
        overlap=1 - len(unseen) / len(test),
        biased=experiment.task == "debiasing" and not has_random,
    )


def _verdict(experiment: Experiment, rows: pd.DataFrame, draws: np.ndarray) -> Verdict:
    """Choose a candidate and a baseline on validation rows, then test just that pair."""
    metric, name = METRICS[experiment.verdict_metric], experiment.verdict_metric
    choosing = rows[
        (rows["part"] == "validation") & rows["seed"].isin(experiment.seeds[:_CHOOSING_SPLITS])
    ]
    # One split's validation rows are other splits' test rows, and must not judge their own choice.
    untouched = rows[(rows["part"] == "test") & ~rows["pair"].isin(choosing["pair"])]

    def figure(rows: pd.DataFrame, method: str, draws: np.ndarray) -> Resampled:
        scored = _scored(rows, method, len(draws))
        return Resampled.mean([metric.measure(split, draws) for split in scored.values()])

    def merit(method: str) -> float:
        value = figure(choosing, method, everyone_once(len(draws))).value
        return -np.inf if np.isnan(value) else value if metric.higher_is_better else -value

    methods = {method.name: method for method, _ in experiment.configured()}
    candidate = max((m for m in methods if not methods[m].simple), key=merit, default=None)
    sees_random = candidate is None or methods[candidate].access.uses_random
    fair = (m for m in methods.values() if m.simple and (sees_random or not m.access.uses_random))
    baseline = max((method.name for method in fair), key=merit, default=None)
    if candidate is None or baseline is None:
        lacking = "a simple baseline with the same data" if candidate else "more than baselines"
        return Verdict.untold(candidate, baseline, name, f"the experiment needs {lacking}")
    if untouched.empty:
        return Verdict.untold(candidate, baseline, name, "no test row is left to judge them on")
    figures = {method: figure(untouched, method, draws) for method in (candidate, baseline)}
    return Verdict.between(candidate, baseline, name, figures)


def _scored(rows: pd.DataFrame, method: str, n_users: int) -> dict[int, Scored]:
    return {
        int(seed): Scored(
            split["user"].to_numpy(),
            n_users,
            split["target"].to_numpy(),
            split[method].to_numpy(),
            split["truth"].to_numpy() if "truth" in split else None,
        )
        for seed, split in rows.groupby("seed")
    }


def _estimates(splits: Iterable[dict[str, Resampled]]) -> dict[str, Estimate]:
    splits = list(splits)
    means = {name: Resampled.mean([split[name] for split in splits]) for name in splits[0]}
    return {name: mean.estimate() for name, mean in means.items() if np.isfinite(mean.value)}


def _values(split: dict[str, Resampled]) -> dict[str, float]:
    return {name: figure.value for name, figure in split.items() if np.isfinite(figure.value)}
