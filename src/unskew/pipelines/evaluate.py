"""Predictions, estimates, the verdict and the report."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
from kedro.pipeline import Node, Pipeline

from unskew.data.splits import Split
from unskew.models.model import Model, record_of
from unskew.tasks.comparison import Comparison, compare
from unskew.tasks.experiment import Experiment
from unskew.tasks.predictions import predict_held_out


def judge(
    experiment: Experiment, predictions: pd.DataFrame, splits: Mapping[int, Split]
) -> tuple[Comparison, dict[str, Any], dict[str, Any]]:
    has_random = splits[experiment.seeds[0]].training.random is not None
    comparison = compare(experiment, predictions, has_random)
    return comparison, comparison.metrics_json(), comparison.verdict_json()


def report(
    experiment: Experiment,
    comparison: Comparison,
    splits: Mapping[int, Split],
    models: Callable[[str, int], Model],
) -> str:
    from unskew.report.page import render  # Matplotlib is slow to import

    seed = experiment.seeds[0]
    records = {method: record_of(models(method, seed)) for method in experiment.methods}
    return render(experiment, comparison, splits[seed], records)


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
        Node(report, [_EXPERIMENT, "comparison", "splits", "models"], "report", name="report"),
    ]
)
