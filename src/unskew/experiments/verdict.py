"""From an experiment's predictions to its metrics and its verdict."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd

from unskew.core.comparison import Comparison, Gain, Variant, score_column
from unskew.core.data import Split
from unskew.core.task import AnyCandidate
from unskew.experiments.contenders import choosing_rows, favourite
from unskew.experiments.experiment import Experiment
from unskew.io.ids import as_ids
from unskew.stats.bootstrap import Resampled, resample, simultaneous
from unskew.stats.curves import Means, Point
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import Metric, measure
from unskew.stats.scored import Scored
from unskew.stats.verdict import FEWEST_USERS, Verdict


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

    def by_seed(rows: pd.DataFrame, candidate: AnyCandidate) -> dict[int, dict[str, Resampled]]:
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
    verdict, chosen, gains = _judge(experiment, judged, metric, rows, draws)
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
        chosen=chosen or featured[0],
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
    candidates: list[AnyCandidate],
    metric: Metric,
    rows: pd.DataFrame,
    draws: np.ndarray,
) -> tuple[Verdict, str | None, list[Gain]]:
    """Choose a contender and a baseline without the test rows, and then test that one pair."""
    task = experiment.its_task
    choosing, untouched = choosing_rows(rows, experiment.seeds, [c.label for c in candidates])
    simple = {c.label: c for c in candidates if c.method.simple}
    others = [c.label for c in candidates if c.label not in simple]
    default = next((c.label for c in candidates if c.method.name == task.default_method), None)

    def figures(rows: pd.DataFrame) -> Callable[[str, Variant], Resampled]:
        @cache
        def of_column(label: str, variant: Variant) -> Resampled:
            scored = scored_by_seed(rows, label, len(draws), variant)
            return Resampled.mean([metric.measure(split, draws) for split in scored.values()])

        return lambda label, variant: of_column(
            label, variant if _has(rows, label, variant, metric) else "score"
        )

    def judged_variant(label: str) -> Variant:
        return "recalibrated" if label in simple else "score"

    def as_judged(figure: Callable[[str, Variant], Resampled]) -> Callable[[str], Resampled]:
        return lambda label: figure(label, judged_variant(label))

    on_test = figures(untouched)
    pick = partial(favourite, figure=as_judged(figures(choosing)), by=metric, default=default)
    if simple and others:
        contender, baseline = pick(others), pick(list(simple))
    else:  # the methods are all of one sort, so the best faces the runner-up
        labels = [candidate.label for candidate in candidates]
        contender = pick(labels)
        baseline = pick([label for label in labels if label != contender])
        others = [label for label in labels if label != baseline]
    fallback = pick([label for label in (contender, baseline) if label])
    if not (contender and baseline):
        reason = f"a verdict needs two methods that {metric.title} can score"
        return Verdict.inconclusive(contender, None, metric.name, reason), fallback, []
    if untouched.empty:
        reason = "no test row is left to judge them on"
        return Verdict.inconclusive(contender, baseline, metric.name, reason), fallback, []

    def gain(label: str, own: Variant, baselines: Variant) -> Resampled:
        return on_test(label, own).gain_over(on_test(baseline, baselines), metric.higher_is_better)

    def level_and_order(label: str) -> dict[str, Resampled]:
        if not any(_has(rows, baseline, v, metric) for v in ("uncalibrated", "recalibrated")):
            return {}
        order = gain(label, "recalibrated", "recalibrated")
        return {
            "level": gain(label, judged_variant(label), "uncalibrated").gain_over(order, True),
            "order": order,
        }

    paired = {
        label: {"gain": whole} | level_and_order(label)
        for label in others
        for whole in [gain(label, judged_variant(label), judged_variant(baseline))]
        if np.isfinite(whole.value) and whole.users.sum() >= FEWEST_USERS
    }
    corrected = {
        part: simultaneous([parts[part] for parts in paired.values()], task.unit)
        for part in next(iter(paired.values()), {})
    }
    gains = [
        Gain(label, baseline, **{part: estimates[at] for part, estimates in corrected.items()})
        for at, label in enumerate(paired)
    ]
    pair = {label: as_judged(on_test)(label) for label in (contender, baseline)}
    verdict = Verdict.between(contender, baseline, metric, pair, task.unit)
    if parts := verdict.gain and level_and_order(contender):
        level, order = (part.estimate(task.unit) for part in parts.values())
        verdict = replace(verdict, level=level, order=order)
    return verdict, {"gain": contender, "no gain": baseline}.get(verdict.outcome, fallback), gains


def _has(rows: pd.DataFrame, label: str, variant: Variant, metric: Metric) -> bool:
    """Calibration keeps the order, so a ranking metric has no use for a variant."""
    return metric.needs_probabilities and score_column(label, variant) in rows


def _calibration(rows: pd.DataFrame, labels: list[str]) -> dict[str, list[Point]]:
    targets = rows["target"].to_numpy()
    if not labels or np.isnan(targets).any():
        return {}
    means = Means(rows["unit"].to_numpy())
    curves = {m: means.curve(targets, rows[score_column(m)].to_numpy(), bins=10) for m in labels}
    return {label: curve for label, curve in curves.items() if curve}


def scored_by_seed(
    rows: pd.DataFrame, label: str, n_users: int, variant: Variant = "score"
) -> dict[int, Scored]:
    column = score_column(label, variant)
    details = {c.removesuffix(f".{label}"): c for c in rows.columns if c.endswith(f".{label}")}
    wanted = rows.filter(["unit", "target", "truth", *details.values()])
    return {
        int(seed): Scored(
            split["unit"].to_numpy(),
            n_users,
            split["target"].to_numpy(),
            split[column].to_numpy(),
            split["truth"].to_numpy() if "truth" in split else None,
            {name: split[own].to_numpy() for name, own in details.items() if own != column},
        )
        for seed, split in wanted.groupby(rows["seed"])
    }


def _estimates(splits: Iterable[dict[str, Resampled]], unit: str) -> dict[str, Estimate]:
    splits = list(splits)
    means = {name: Resampled.mean([split[name] for split in splits]) for name in splits[0]}
    return {name: mean.estimate(unit) for name, mean in means.items() if np.isfinite(mean.value)}


def _values(split: dict[str, Resampled]) -> dict[str, float]:
    return {name: figure.value for name, figure in split.items() if np.isfinite(figure.value)}
