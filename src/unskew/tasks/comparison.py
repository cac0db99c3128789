"""From an experiment's predictions to its metrics and its verdict."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from unskew.data.interactions import as_ids
from unskew.models.method import Arm
from unskew.stats.bootstrap import Resampled, everyone_once, resample, simultaneous
from unskew.stats.curves import Means, Point
from unskew.stats.estimate import Estimate, Table
from unskew.stats.metrics import Metric, measure
from unskew.stats.scored import Scored
from unskew.stats.verdict import FEWEST_USERS, Verdict
from unskew.tasks.experiment import Experiment
from unskew.tasks.task import score_column

_CHOOSING_SPLITS = 3
"""How many splits' validation rows choose the verdict's pair. Each costs it some test rows."""


@dataclass(frozen=True)
class Gain:
    method: str
    baseline: str
    gain: Estimate


@dataclass(frozen=True)
class Comparison:
    metrics: Table
    without_overlap: Table
    """The same without test pairs that are also in the log. Empty if there are none."""
    by_seed: dict[str, dict[int, dict[str, float]]]
    verdict: Verdict
    gains: list[Gain]
    """Every method against its baseline, in the verdict's metric, corrected for their number."""
    normalisation: list[Verdict]
    """Each `-sn` method against the same method without it."""
    overlap: float
    biased: bool
    """Whether a debiasing task had to be tested on logged rows."""
    featured: list[str]
    """The verdict's methods, or without any, the first."""
    calibration: dict[str, list[Point]]
    """For those, the mean target by bins of the score, in the first split's test rows."""
    remarks: list[str]
    """What the methods' settings imply, where that helps to read the results."""

    def verdict_json(self) -> dict[str, Any]:
        return asdict(self.verdict) | {
            "biased_test_rows": self.biased,
            "sparsity_normalization": [asdict(verdict) for verdict in self.normalisation],
        }


def compare(experiment: Experiment, predictions: pd.DataFrame, first: Any) -> Comparison:
    """`first` is the first seed's split."""
    task, arms, units = experiment.its_task, experiment.arms, as_ids(predictions["unit"])
    rows = predictions.assign(unit=units.codes.astype(np.int64))
    test, draws = rows[rows["part"] == "test"], resample(len(units.categories))
    metric, metrics = experiment.verdict_metric(first), task.usual_metrics(experiment, first)

    def by_seed(rows: pd.DataFrame, arm: Arm) -> dict[int, dict[str, Resampled]]:
        scored, probabilities = (
            scored_by_seed(rows, arm.label, len(draws)),
            not task.ranks_only(arm, first),
        )
        return {seed: measure(s, metrics, draws, probabilities) for seed, s in scored.items()}

    measured = {arm.label: by_seed(test, arm) for arm in arms}
    unseen = test[~test["also_logged"]] if "also_logged" in test else test
    overlaps = 0 < len(unseen) < len(test)
    judged = [a for a in arms if not (metric.needs_probabilities and task.ranks_only(a, first))]
    overall = {
        arm.label: Resampled.mean([split[metric.name] for split in measured[arm.label].values()])
        for arm in judged
    }
    twins = [(name, name.removesuffix("-sn")) for name in overall if name.endswith("-sn")]
    verdict, gains = _judge(experiment, judged, metric, rows, draws)
    featured = [label for label in (verdict.method, verdict.baseline) if label] or [arms[0].label]
    return Comparison(
        metrics={
            label: _estimates(splits.values(), task.unit) for label, splits in measured.items()
        },
        without_overlap={
            a.label: _estimates(by_seed(unseen, a).values(), task.unit) for a in arms if overlaps
        },
        by_seed={
            label: {seed: _values(split) for seed, split in splits.items()}
            for label, splits in measured.items()
        },
        verdict=verdict,
        gains=gains,
        normalisation=[
            Verdict.between(*p, metric, overall, task.unit) for p in twins if p[1] in overall
        ],
        overlap=1 - len(unseen) / len(test),
        biased=task.is_biased(first),
        featured=featured,
        calibration=_calibration(
            test[test["seed"] == experiment.seeds[0]],
            [
                arm.label
                for arm in arms
                if arm.label in featured and not task.ranks_only(arm, first)
            ],
        ),
        remarks=list(
            dict.fromkeys(filter(None, (getattr(a.settings, "remark", "") for a in arms)))
        ),
    )


def _judge(
    experiment: Experiment, arms: list[Arm], metric: Metric, rows: pd.DataFrame, draws: np.ndarray
) -> tuple[Verdict, list[Gain]]:
    """Choose the candidate and the baselines on validation rows, then test on the others."""
    choosing = rows[
        (rows["part"] == "validation") & rows["seed"].isin(experiment.seeds[:_CHOOSING_SPLITS])
    ]
    # One split's validation rows are other splits' test rows, and must not judge their own choice.
    untouched = rows[(rows["part"] == "test") & ~rows["key"].isin(choosing["key"])]

    def figure(rows: pd.DataFrame, label: str, draws: np.ndarray) -> Resampled:
        scored = scored_by_seed(rows, label, len(draws))
        return Resampled.mean([metric.measure(split, draws) for split in scored.values()])

    @cache
    def merit(label: str) -> float:
        value = figure(choosing, label, everyone_once(len(draws))).value
        return -np.inf if np.isnan(value) else value if metric.higher_is_better else -value

    def best_baseline(sees_random: bool) -> str | None:
        fair = (a for a in arms if a.method.simple and (sees_random or not a.access.uses_random))
        return max((arm.label for arm in fair), key=merit, default=None)

    baselines = {a.label: best_baseline(a.access.uses_random) for a in arms if not a.method.simple}
    pairs = {label: baseline for label, baseline in baselines.items() if baseline}
    candidate = max(pairs or baselines, key=merit, default=None)
    if candidate not in pairs:
        lacking = "a simple baseline with the same data" if candidate else "more than baselines"
        reason = f"among the methods that {metric.title} can score, a verdict needs {lacking}"
        return Verdict.untold(candidate, None, metric.name, reason), []
    if untouched.empty:
        reason = "no test row is left to judge them on"
        return Verdict.untold(candidate, pairs[candidate], metric.name, reason), []

    figures = {label: figure(untouched, label, draws) for label in {*pairs, *pairs.values()}}
    paired = {
        (label, baseline): gain
        for label, baseline in pairs.items()
        for gain in [figures[label].gain_over(figures[baseline], metric.higher_is_better)]
        if np.isfinite(gain.value) and gain.users.sum() >= FEWEST_USERS
    }
    unit = experiment.its_task.unit
    corrected = zip(paired, simultaneous(list(paired.values()), unit), strict=True)
    gains = [Gain(*pair, gain) for pair, gain in corrected]
    return Verdict.between(candidate, pairs[candidate], metric, figures, unit), gains


def _calibration(rows: pd.DataFrame, labels: list[str]) -> dict[str, list[Point]]:
    targets = rows["target"].to_numpy()
    if not labels or np.isnan(targets).any():
        return {}
    means = Means(rows["unit"].to_numpy())
    curves = {m: means.curve(targets, rows[score_column(m)].to_numpy(), bins=10) for m in labels}
    return {label: curve for label, curve in curves.items() if curve}


def scored_by_seed(rows: pd.DataFrame, label: str, n_users: int) -> dict[int, Scored]:
    wanted = rows.filter(["unit", "target", score_column(label), "truth"])
    return {
        int(seed): Scored(
            split["unit"].to_numpy(),
            n_users,
            split["target"].to_numpy(),
            split[score_column(label)].to_numpy(),
            split["truth"].to_numpy() if "truth" in split else None,
        )
        for seed, split in wanted.groupby(rows["seed"])
    }


def _estimates(splits: Iterable[dict[str, Resampled]], unit: str) -> dict[str, Estimate]:
    splits = list(splits)
    means = {name: Resampled.mean([split[name] for split in splits]) for name in splits[0]}
    return {name: mean.estimate(unit) for name, mean in means.items() if np.isfinite(mean.value)}


def _values(split: dict[str, Resampled]) -> dict[str, float]:
    return {name: figure.value for name, figure in split.items() if np.isfinite(figure.value)}
