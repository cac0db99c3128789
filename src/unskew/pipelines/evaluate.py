"""Predictions, estimates, the verdict, the report, and the chosen method refitted on all rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from kedro.pipeline import Node, Pipeline

from unskew.core.comparison import Comparison
from unskew.core.data import Dataset, Split
from unskew.core.diagnostics import Diagnostics, Run
from unskew.core.model import Model, record_of
from unskew.experiments.experiment import Experiment
from unskew.experiments.failure import Failure, error_for
from unskew.experiments.predictions import predict_held_out
from unskew.experiments.verdict import compare
from unskew.pipelines.watching import watched
from unskew.progress import prefixed
from unskew.report.text import as_csv, as_latex, summary, sweep_summary
from unskew.stats.estimate import intervals


@dataclass(frozen=True)
class Finished:
    """The methods that were trained, which are all that the later nodes know of."""

    experiment: Experiment
    models: Mapping[str, Mapping[int, Model]]
    failures: list[Failure]

    def model(self, label: str, seed: int) -> Model:
        return self.models[label][seed]


@dataclass(frozen=True)
class Results:
    """What a run hands to its caller, and to MLflow."""

    finished: Finished
    comparison: Comparison
    diagnostics: Diagnostics
    page: str

    def __str__(self) -> str:
        return summary(self.finished.experiment, self.comparison, self.diagnostics)


def gather(experiment: Experiment, *trained: Mapping[int, Model] | Failure) -> Finished:
    failures = [found for found in trained if isinstance(found, Failure)]
    by_label = zip(experiment.methods, trained, strict=True)
    models = {label: found for label, found in by_label if not isinstance(found, Failure)}
    if not models:
        raise error_for(failures)
    return Finished(experiment.model_copy(update={"methods": list(models)}), models, failures)


def predict(finished: Finished, splits: Mapping[int, Split]) -> pd.DataFrame:
    return predict_held_out(finished.experiment, splits, finished.model)


def judge(
    finished: Finished, predictions: pd.DataFrame, splits: Mapping[int, Split]
) -> tuple[Comparison, dict[str, Any]]:
    comparison = compare(finished.experiment, predictions, splits[finished.experiment.seeds[0]])
    return comparison, comparison.verdict_json()


def export(experiment: Experiment, comparison: Comparison) -> tuple[dict[str, Any], str, str]:
    table = comparison.metrics
    return intervals(table), as_csv(table), as_latex(experiment, table)


def diagnose(
    finished: Finished,
    comparison: Comparison,
    predictions: pd.DataFrame,
    splits: Mapping[int, Split],
) -> tuple[Diagnostics, dict[str, Any]]:
    experiment, seed = finished.experiment, finished.experiment.seeds[0]
    first = {label: finished.model(label, seed) for label in experiment.methods}
    found = experiment.its_task.diagnose(
        Run(experiment, splits[seed], first, predictions, comparison)
    )
    found = replace(found, warnings=[*(f.sentence for f in finished.failures), *found.warnings])
    return found, found.json(comparison)


def report(
    finished: Finished,
    comparison: Comparison,
    diagnostics: Diagnostics,
    splits: Mapping[int, Split],
    model_path: str | None = None,
) -> tuple[str, Results]:
    from unskew.report.page import render  # Matplotlib is slow to import

    experiment, seed = finished.experiment, finished.experiment.seeds[0]
    records = {label: record_of(finished.model(label, seed)) for label in experiment.methods}
    page = render(experiment, comparison, diagnostics, splits[seed], records, model_path)
    return page, Results(finished, comparison, diagnostics, page)


def refit(experiment: Experiment, comparison: Comparison, data: Dataset, report: str) -> Model:
    """It waits for the report, so that a failure here cannot cost the comparison."""
    with watched() as progress:
        watch = prefixed(progress, f"{comparison.chosen} on all rows")
        return experiment.fit_all(comparison.chosen, data, watch)


def summarise(experiment: Experiment, *judged: Any) -> tuple[dict[str, Any], str, str]:
    """`judged` is each point's comparison, followed by its diagnostics."""
    from unskew.report.page import render_sweep

    assert experiment.sweep
    points, diagnostics = judged[::2], judged[1::2]
    by_value = zip(map(str, experiment.sweep.values), points, strict=True)
    metrics = {value: intervals(comparison.metrics) for value, comparison in by_value}
    document = {"key": experiment.sweep.key, "metrics": metrics}
    return (
        document,
        render_sweep(experiment, points, diagnostics),
        sweep_summary(experiment, points),
    )


def create_pipeline(methods: Sequence[str] = ("auto",), refitting: bool = False) -> Pipeline:
    experiment, trained = "params:experiment", [f"{label}_models" for label in methods]
    nodes = [
        Node(gather, [experiment, *trained], "finished", name="gather"),
        Node(predict, ["finished", "splits"], "predictions", name="predict"),
        Node(judge, ["finished", "predictions", "splits"], ["comparison", "verdict"], name="judge"),
        Node(export, [experiment, "comparison"], ["metrics", "table", "latex"], name="export"),
        Node(
            diagnose,
            ["finished", "comparison", "predictions", "splits"],
            ["diagnostics", "evidence"],
            name="diagnose",
        ),
        Node(
            report,
            ["finished", "comparison", "diagnostics", "splits", *["model_path"] * refitting],
            ["report", "results"],
            name="report",
        ),
    ]
    last = Node(refit, [experiment, "comparison", "observations", "report"], "model", name="refit")
    return Pipeline([*nodes, *[last] * refitting])


def summary_of(sweep: str, points: Iterable[str]) -> Pipeline:
    judged = (f"{point}.{name}" for point in points for name in ("comparison", "diagnostics"))
    inputs = [f"params:{sweep}", *judged]
    outputs = [f"{sweep}.{name}" for name in ("sweep", "report", "results")]
    return Pipeline([Node(summarise, inputs, outputs, name="summarise", namespace=sweep)])
