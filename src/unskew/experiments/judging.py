"""From an experiment's predictions to its metrics and its verdict."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from unskew.core.comparison import Comparison, Gain, score_column
from unskew.core.data import Split
from unskew.core.method import Candidate
from unskew.experiments.experiment import Experiment
from unskew.io.ids import as_ids
from unskew.stats.bootstrap import Resampled, everyone_once, resample, simultaneous
from unskew.stats.curves import Means, Point
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import Metric, measure
from unskew.stats.scored import Scored
from unskew.stats.verdict import FEWEST_USERS, Verdict

_CHOOSING_SPLITS = 3
"""How many splits' validation rows choose the verdict's pair. Each costs it some test rows."""


def compare(experiment: Experiment, predictions: pd.DataFrame, first: Split) -> Comparison:
    """Measure every method, and judge the most promising. `first` is the first seed's split."""
    task, candidates, units = (
        experiment.its_task,
        experiment.candidates,
        as_ids(predictions["unit"]),
    )
    rows = predictions.assign(unit=units.codes.astype(np.int64))
    test, draws = rows[rows["part"] == "test"], resample(len(units.categories))
    metric, metrics = experiment.verdict_metric(first), task.usual_metrics(experiment, first)

    def by_seed(
        rows: pd.DataFrame, candidate: Candidate[Any, Any]
    ) -> dict[int, dict[str, Resampled]]:
        scored, probabilities = (
            scored_by_seed(rows, candidate.label, len(draws)),
            not task.ranks_only(candidate, first),
        )
        return {seed: measure(s, metrics, draws, probabilities) for seed, s in scored.items()}

    measured = {candidate.label: by_seed(test, candidate) for candidate in candidates}
    unseen = test[~test["also_logged"]] if "also_logged" in test else test
    overlaps = 0 < len(unseen) < len(test)
    judged = [
        a for a in candidates if not (metric.needs_probabilities and task.ranks_only(a, first))
    ]
    overall = {
        candidate.label: Resampled.mean(
            [split[metric.name] for split in measured[candidate.label].values()]
        )
        for candidate in judged
    }
    twins = [(name, name.removesuffix("-sn")) for name in overall if name.endswith("-sn")]
    verdict, gains = _judge(experiment, judged, metric, rows, draws)
    featured = [label for label in (verdict.method, verdict.baseline) if label] or [
        candidates[0].label
    ]
    return Comparison(
        metrics={
            label: _estimates(splits.values(), task.unit) for label, splits in measured.items()
        },
        without_overlap={
            a.label: _estimates(by_seed(unseen, a).values(), task.unit)
            for a in candidates
            if overlaps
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
                candidate.label
                for candidate in candidates
                if candidate.label in featured and not task.ranks_only(candidate, first)
            ],
        ),
        remarks=list(
            dict.fromkeys(filter(None, (getattr(a.settings, "remark", "") for a in candidates)))
        ),
    )


def _judge(
    experiment: Experiment,
    candidates: list[Candidate[Any, Any]],
    metric: Metric,
    rows: pd.DataFrame,
    draws: np.ndarray,
) -> tuple[Verdict, list[Gain]]:
    """Choose the contender and the baselines on validation rows, then test on the others."""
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
        fair = (
            a for a in candidates if a.method.simple and (sees_random or not a.access.uses_random)
        )
        return max((candidate.label for candidate in fair), key=merit, default=None)

    baselines = {
        a.label: best_baseline(a.access.uses_random) for a in candidates if not a.method.simple
    }
    pairs = {label: baseline for label, baseline in baselines.items() if baseline}
    contender = max(pairs or baselines, key=merit, default=None)
    if contender not in pairs:
        lacking = "a simple baseline with the same data" if contender else "more than baselines"
        reason = f"among the methods that {metric.title} can score, a verdict needs {lacking}"
        return Verdict.untold(contender, None, metric.name, reason), []
    if untouched.empty:
        reason = "no test row is left to judge them on"
        return Verdict.untold(contender, pairs[contender], metric.name, reason), []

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
    return Verdict.between(contender, pairs[contender], metric, figures, unit), gains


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
