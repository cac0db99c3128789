"""Predictions, estimates, the verdict and the report."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd
from kedro.pipeline import Node, Pipeline

from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.model import Model, record_of
from unskew.experiments.experiment import Experiment
from unskew.experiments.judging import compare
from unskew.experiments.predictions import predict_held_out
from unskew.report.text import as_csv, as_latex
from unskew.stats.estimate import intervals


def judge(
    experiment: Experiment, predictions: pd.DataFrame, splits: Mapping[int, Any]
) -> tuple[Comparison, dict[str, Any], dict[str, Any]]:
    comparison = compare(experiment, predictions, splits[experiment.seeds[0]])
    return comparison, intervals(comparison.metrics), comparison.verdict_json()


def export(experiment: Experiment, comparison: Comparison) -> tuple[str, str]:
    return as_csv(comparison.metrics), as_latex(experiment, comparison.metrics)


def diagnose(
    experiment: Experiment,
    comparison: Comparison,
    predictions: pd.DataFrame,
    splits: Mapping[int, Any],
    models: Callable[[str, int], Model],
) -> tuple[Diagnostics, dict[str, Any]]:
    task, seed = experiment.its_task, experiment.seeds[0]
    first = {label: models(label, seed) for label in experiment.methods}
    diagnostics = task.diagnose(Run(experiment, splits[seed], first, predictions, comparison))
    return diagnostics, diagnostics.json(comparison)


def report(
    experiment: Experiment,
    comparison: Comparison,
    diagnostics: Diagnostics,
    splits: Mapping[int, Any],
    models: Callable[[str, int], Model],
) -> str:
    from unskew.report.page import render  # Matplotlib is slow to import

    seed = experiment.seeds[0]
    records = {label: record_of(models(label, seed)) for label in experiment.methods}
    return render(experiment, comparison, diagnostics, splits[seed], records)


def summarise(experiment: Experiment, *points: Comparison) -> tuple[dict[str, Any], str]:
    from unskew.report.page import render_sweep

    assert experiment.sweep
    by_value = dict(zip(map(str, experiment.sweep.values), points, strict=True))
    metrics = {value: intervals(comparison.metrics) for value, comparison in by_value.items()}
    return {"key": experiment.sweep.key, "metrics": metrics}, render_sweep(experiment, points)


def summary_of(sweep: str, points: Iterable[str]) -> Pipeline:
    inputs = [f"params:{sweep}", *(f"{point}.comparison" for point in points)]
    outputs = [f"{sweep}.sweep", f"{sweep}.report"]
    return Pipeline([Node(summarise, inputs, outputs, name="summarise", namespace=sweep)])


_EXPERIMENT = "params:experiment"
PIPELINE = Pipeline(
    [
        Node(predict_held_out, [_EXPERIMENT, "splits", "models"], "predictions", name="predict"),
        Node(
            judge,
            [_EXPERIMENT, "predictions", "splits"],
            ["comparison", "metrics", "verdict"],
            name="judge",
        ),
        Node(export, [_EXPERIMENT, "comparison"], ["table", "latex"], name="export"),
        Node(
            diagnose,
            [_EXPERIMENT, "comparison", "predictions", "splits", "models"],
            ["findings", "evidence"],
            name="diagnose",
        ),
        Node(
            report,
            [_EXPERIMENT, "comparison", "findings", "splits", "models"],
            "report",
            name="report",
        ),
    ]
)
