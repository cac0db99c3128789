"""Turn an experiment's held-out predictions into its metrics and its verdict.

This module decides which two methods are compared, and on which rows. Whether one beats the other
is decided by `unskew.stats.verdict`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from unskew.core.comparison import Comparison, Gain, Variant, score_column
from unskew.core.data import Split
from unskew.core.task import AnyCandidate
from unskew.experiments.contenders import select_best, selection_rows
from unskew.experiments.experiment import Experiment
from unskew.io.ids import as_ids
from unskew.stats.bootstrap import Resampled, resample, simultaneous_intervals
from unskew.stats.curves import BootstrapMeans, Point
from unskew.stats.estimate import Estimate, Table
from unskew.stats.metrics import Metric, measure
from unskew.stats.scored import CASE_WEIGHT, Scored
from unskew.stats.verdict import Verdict, can_judge

_Measurements: TypeAlias = dict[str, dict[int, dict[str, Resampled]]]
"""Bootstrapped metrics, by method, then by seed, then by metric."""

_CALIBRATION_BINS = 10


def compare(experiment: Experiment, predictions: pd.DataFrame, first_split: Split) -> Comparison:
    """Measure every method on the test rows, and test the most promising against a baseline."""
    task = experiment.task_definition
    candidates = experiment.candidates
    metric = experiment.verdict_metric(first_split)
    ranking_only = {c.label for c in candidates if task.ranks_only(c, first_split)}

    # Every figure uses the same bootstrap draws, so that differences between methods are paired.
    units = as_ids(predictions["unit"])
    rows = predictions.assign(unit=units.codes.astype(np.int64))
    draws = resample(len(units.categories))

    test = rows[rows["part"] == "test"]
    measured = _measure(experiment, first_split, test, draws)
    unlogged = test
    if "also_logged" in test:
        unlogged = test[~test["also_logged"]]
    without_overlap: Table = {}
    if 0 < len(unlogged) < len(test):
        without_overlap = _table(_measure(experiment, first_split, unlogged, draws), task.unit)

    eligible = candidates
    if metric.needs_probabilities:
        eligible = [c for c in candidates if c.label not in ranking_only]
    verdict, chosen, gains = _judge(experiment, eligible, metric, rows, draws)
    featured = [label for label in (verdict.method, verdict.baseline) if label]
    if not featured:
        featured = [candidates[0].label]

    calibrated = [c.label for c in candidates if c.label in set(featured) - ranking_only]
    remarks = [getattr(candidate.settings, "remark", "") for candidate in candidates]
    return Comparison(
        metrics=_table(measured, task.unit),
        without_overlap=without_overlap,
        by_seed={
            label: {seed: _finite_values(figures) for seed, figures in by_seed.items()}
            for label, by_seed in measured.items()
        },
        verdict=verdict,
        chosen=chosen or featured[0],
        gains=gains,
        normalisation=_normalisation_verdicts(measured, eligible, metric, task.unit),
        overlap=1 - len(unlogged) / len(test),
        biased=task.is_biased(first_split),
        featured=featured,
        calibration=_calibration_curves(test[test["seed"] == experiment.seeds[0]], calibrated),
        recalibrated=[c.label for c in candidates if score_column(c.label, "uncalibrated") in rows],
        remarks=list(dict.fromkeys(remark for remark in remarks if remark)),
    )


def scored_by_seed(
    rows: pd.DataFrame, label: str, n_users: int, variant: Variant = "score"
) -> dict[int, Scored]:
    """Extract one method's scores from a table of predictions, for each seed."""
    scores = score_column(label, variant)
    suffix = f".{label}"
    method_columns = [column for column in rows.columns if column.endswith(suffix)]
    details = {column.removesuffix(suffix): column for column in method_columns if column != scores}

    scored = {}
    needed = rows.filter(["unit", "target", "truth", CASE_WEIGHT, *method_columns])
    for seed, split in needed.groupby(rows["seed"]):
        scored[int(seed)] = Scored(
            split["unit"].to_numpy(),
            n_users,
            split["target"].to_numpy(),
            split[scores].to_numpy(),
            split["truth"].to_numpy() if "truth" in split else None,
            {name: split[column].to_numpy() for name, column in details.items()},
            split[CASE_WEIGHT].to_numpy() if CASE_WEIGHT in split else None,
        )
    return scored


# Metrics


def _measure(
    experiment: Experiment, first_split: Split, rows: pd.DataFrame, draws: np.ndarray
) -> _Measurements:
    task = experiment.task_definition
    metrics = task.available_metrics(experiment, first_split)
    measured: _Measurements = {}
    for candidate in experiment.candidates:
        are_probabilities = not task.ranks_only(candidate, first_split)
        measured[candidate.label] = {
            seed: measure(scored, metrics, draws, are_probabilities)
            for seed, scored in scored_by_seed(rows, candidate.label, len(draws)).items()
        }
    return measured


def _table(measured: _Measurements, unit: str) -> Table:
    return {label: _mean_estimates(by_seed.values(), unit) for label, by_seed in measured.items()}


def _mean_estimates(splits: Iterable[dict[str, Resampled]], unit: str) -> dict[str, Estimate]:
    """Average each metric over the splits. Undefined metrics are left out."""
    splits = list(splits)
    means = {name: Resampled.mean([split[name] for split in splits]) for name in splits[0]}
    return {name: mean.estimate(unit) for name, mean in means.items() if np.isfinite(mean.value)}


def _finite_values(figures: Mapping[str, Resampled]) -> dict[str, float]:
    return {name: figure.value for name, figure in figures.items() if np.isfinite(figure.value)}


def _calibration_curves(rows: pd.DataFrame, labels: Sequence[str]) -> dict[str, list[Point]]:
    """Return each method's mean target by bins of its score."""
    targets = rows["target"].to_numpy()
    if not labels or np.isnan(targets).any():
        return {}

    means = BootstrapMeans(rows["unit"].to_numpy(), np.asarray(rows.get(CASE_WEIGHT, 1.0)))
    curves = {
        label: means.curve(targets, rows[score_column(label)].to_numpy(), bins=_CALIBRATION_BINS)
        for label in labels
    }
    return {label: curve for label, curve in curves.items() if curve}


def _normalisation_verdicts(
    measured: _Measurements, candidates: Sequence[AnyCandidate], metric: Metric, unit: str
) -> list[Verdict]:
    """Test each `-sn` method against the same method without Sparsity Normalization."""
    figures = {}
    for candidate in candidates:
        splits = measured[candidate.label].values()
        figures[candidate.label] = Resampled.mean([split[metric.name] for split in splits])
    return [
        Verdict.between(label, label.removesuffix("-sn"), metric, figures, unit)
        for label in figures
        if label.endswith("-sn") and label.removesuffix("-sn") in figures
    ]


# The verdict


class _Judgement(NamedTuple):
    verdict: Verdict
    chosen: str | None
    gains: list[Gain]


class _Figures:
    """One metric on one set of rows, bootstrapped on demand and averaged over the seeds."""

    def __init__(
        self, rows: pd.DataFrame, metric: Metric, draws: np.ndarray, simple: Sequence[str]
    ) -> None:
        self._rows = rows
        self._metric = metric
        self._draws = draws
        self._simple = simple
        self.rows_per_split = len(rows) // max(1, rows["seed"].nunique())
        self._cache: dict[tuple[str, Variant], Resampled] = {}

    def judged(self, label: str) -> Resampled:
        """Return the figure that a method is judged by.

        A simple method is recalibrated first, so that no other wins by calibration alone.
        """
        if label in self._simple:
            return self._figure(label, "recalibrated")
        return self._figure(label, "score")

    def gain(self, label: str, baseline: str) -> Resampled:
        return self._difference(self.judged(label), self.judged(baseline))

    def level_and_order(self, label: str, baseline: str) -> dict[str, Resampled]:
        """Split the gain over the uncalibrated baseline into two parts.

        `order` is what remains when both methods are recalibrated, and `level` is the rest. The
        result is empty if calibration does not apply to the baseline.
        """
        if not (self._has(baseline, "uncalibrated") or self._has(baseline, "recalibrated")):
            return {}
        order = self._difference(
            self._figure(label, "recalibrated"), self._figure(baseline, "recalibrated")
        )
        total = self._difference(self.judged(label), self._figure(baseline, "uncalibrated"))
        return {"level": total.gain_over(order, higher_is_better=True), "order": order}

    def _difference(self, figure: Resampled, baseline: Resampled) -> Resampled:
        return figure.gain_over(baseline, self._metric.higher_is_better)

    def _has(self, label: str, variant: Variant) -> bool:
        # Calibration keeps the order, so a ranking metric has no use for a variant.
        return self._metric.needs_probabilities and score_column(label, variant) in self._rows

    def _figure(self, label: str, variant: Variant) -> Resampled:
        if not self._has(label, variant):
            variant = "score"
        if (label, variant) not in self._cache:
            splits = scored_by_seed(self._rows, label, len(self._draws), variant).values()
            figures = [self._metric.measure(split, self._draws) for split in splits]
            self._cache[label, variant] = Resampled.mean(figures)
        return self._cache[label, variant]


def _judge(
    experiment: Experiment,
    candidates: Sequence[AnyCandidate],
    metric: Metric,
    rows: pd.DataFrame,
    draws: np.ndarray,
) -> _Judgement:
    """Select a contender and a baseline without the test rows, and then test that one pair."""
    task = experiment.task_definition
    labels = [c.label for c in candidates]
    simple = [c.label for c in candidates if c.method.is_baseline]
    default = next((c.label for c in candidates if c.method.name == task.default_method), None)
    selection, test = selection_rows(rows, experiment.seeds, labels)
    on_selection = _Figures(selection, metric, draws, simple)

    def best_of(labels: Sequence[str]) -> str | None:
        return select_best(labels, on_selection.judged, metric, default)

    baselines = [c.label for c in candidates if c.method.is_incumbent] or simple
    challengers = [label for label in labels if label not in baselines]
    if baselines and challengers:
        contender = best_of(challengers)
        baseline = best_of(baselines)
    else:
        # All methods are simple, or none is. The best then faces the runner-up.
        contender = best_of(labels)
        baseline = best_of([label for label in labels if label != contender])
        challengers = [label for label in labels if label != baseline]
    chosen = best_of([label for label in (contender, baseline) if label])

    if not (contender and baseline):
        reason = f"a verdict needs two methods that {metric.title} can score"
        return _Judgement(Verdict.inconclusive(contender, None, metric.name, reason), chosen, [])
    if test.empty:
        reason = "no test row is left to judge them on"
        verdict = Verdict.inconclusive(contender, baseline, metric.name, reason)
        return _Judgement(verdict, chosen, [])

    on_test = _Figures(test, metric, draws, simple)
    verdict = _test_pair(on_test, contender, baseline, metric, task.unit)
    if verdict.outcome == "gain":
        chosen = contender
    elif verdict.outcome == "no gain":
        chosen = baseline
    gains = _gains(on_test, challengers, baseline, task.unit)
    return _Judgement(verdict, chosen, [_as_in_verdict(gain, verdict) for gain in gains])


def _as_in_verdict(gain: Gain, verdict: Verdict) -> Gain:
    """Give the verdict's own pair its one interval, which needs no correction."""
    if gain.method != verdict.method or verdict.gain is None:
        return gain
    return replace(gain, gain=verdict.gain, level=verdict.level, order=verdict.order)


def _test_pair(
    on_test: _Figures, contender: str, baseline: str, metric: Metric, unit: str
) -> Verdict:
    figures = {label: on_test.judged(label) for label in (contender, baseline)}
    verdict = Verdict.between(
        contender, baseline, metric, figures, unit, rows=on_test.rows_per_split
    )
    if verdict.gain is None:
        return verdict

    parts = on_test.level_and_order(contender, baseline)
    if not parts:
        return verdict
    return replace(
        verdict, level=parts["level"].estimate(unit), order=parts["order"].estimate(unit)
    )


def _gains(on_test: _Figures, labels: Sequence[str], baseline: str, unit: str) -> list[Gain]:
    """Return each method's gain over the baseline, with intervals that hold simultaneously."""
    parts_by_label = {}
    for label in labels:
        gain = on_test.gain(label, baseline)
        if can_judge(gain):
            parts_by_label[label] = {"gain": gain} | on_test.level_and_order(label, baseline)

    # The baseline decides which parts there are, so every method has the same ones.
    part_names = next(iter(parts_by_label.values()), {})
    estimates = {
        name: simultaneous_intervals([parts[name] for parts in parts_by_label.values()], unit)
        for name in part_names
    }
    return [
        Gain(label, baseline, **{name: estimates[name][index] for name in part_names})
        for index, label in enumerate(parts_by_label)
    ]
