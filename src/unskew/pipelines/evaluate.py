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
from unskew.pipelines.progress import node_progress
from unskew.progress import prefixed
from unskew.report.answer import Answer, answer
from unskew.report.text import as_csv, as_latex, summary, sweep_summary
from unskew.stats.estimate import intervals


@dataclass(frozen=True)
class TrainedMethods:
    """The methods that were trained, which are all that the later nodes know of."""

    experiment: Experiment
    models: Mapping[str, Mapping[int, Model]]
    failures: list[Failure]

    def model(self, label: str, seed: int) -> Model:
        return self.models[label][seed]


@dataclass(frozen=True)
class Results:
    """What a run hands to its caller, and to MLflow."""

    trained: TrainedMethods
    comparison: Comparison
    diagnostics: Diagnostics
    answer: Answer
    page: str

    def __str__(self) -> str:
        return summary(self.trained.experiment, self.comparison, self.diagnostics, self.answer)


def gather(experiment: Experiment, *outcomes: Mapping[int, Model] | Failure) -> TrainedMethods:
    """Separate the trained methods from the failed ones. Raise if all have failed."""
    models = {}
    failures = []
    for label, outcome in zip(experiment.methods, outcomes, strict=True):
        if isinstance(outcome, Failure):
            failures.append(outcome)
        else:
            models[label] = outcome
    if not models:
        raise error_for(failures)
    return TrainedMethods(experiment.model_copy(update={"methods": list(models)}), models, failures)


def predict(finished: TrainedMethods, splits: Mapping[int, Split]) -> pd.DataFrame:
    return predict_held_out(finished.experiment, splits, finished.model)


def judge(
    finished: TrainedMethods, predictions: pd.DataFrame, splits: Mapping[int, Split]
) -> tuple[Comparison, dict[str, Any]]:
    comparison = compare(finished.experiment, predictions, splits[finished.experiment.seeds[0]])
    return comparison, comparison.verdict_json()


def export(experiment: Experiment, comparison: Comparison) -> tuple[dict[str, Any], str, str]:
    table = comparison.metrics
    return intervals(table), as_csv(table), as_latex(experiment, table)


def diagnose(
    finished: TrainedMethods,
    comparison: Comparison,
    predictions: pd.DataFrame,
    splits: Mapping[int, Split],
) -> tuple[Diagnostics, dict[str, Any]]:
    """Run the task's diagnostics on the first seed's models, and warn of any failed method."""
    experiment = finished.experiment
    seed = experiment.seeds[0]
    models = {label: finished.model(label, seed) for label in experiment.methods}
    diagnostics = experiment.task_definition.diagnose(
        Run(experiment, splits[seed], models, predictions, comparison)
    )
    failures = [failure.sentence for failure in finished.failures]
    diagnostics = replace(diagnostics, warnings=[*failures, *diagnostics.warnings])
    return diagnostics, diagnostics.json(comparison)


def report(
    finished: TrainedMethods,
    comparison: Comparison,
    diagnostics: Diagnostics,
    splits: Mapping[int, Split],
    model_path: str | None = None,
) -> tuple[str, Results]:
    from unskew.report.page import render  # Matplotlib is slow to import

    experiment = finished.experiment
    seed = experiment.seeds[0]
    records = {label: record_of(finished.model(label, seed)) for label in experiment.methods}
    page = render(experiment, comparison, diagnostics, splits[seed], records, model_path)
    found = answer(experiment, comparison, diagnostics, model_path)
    return page, Results(finished, comparison, diagnostics, found, page)


def refit(experiment: Experiment, comparison: Comparison, data: Dataset, report: str) -> Model:
    """Fit the chosen method on all rows.

    The report is an input only so that it is saved first, and a failure here cannot cost it.
    """
    with node_progress() as progress:
        watch = prefixed(progress, f"{comparison.chosen} on all rows")
        return experiment.fit_all(comparison.chosen, data, watch)


def summarise(experiment: Experiment, *judged: Any) -> tuple[dict[str, Any], str, str]:
    """Summarise a sweep. `judged` holds each point's comparison, followed by its diagnostics."""
    from unskew.report.page import render_sweep

    assert experiment.sweep
    points = judged[::2]
    diagnostics = judged[1::2]
    by_value = zip(map(str, experiment.sweep.values), points, strict=True)
    metrics = {value: intervals(comparison.metrics) for value, comparison in by_value}
    document = {"key": experiment.sweep.key, "metrics": metrics}
    return (
        document,
        render_sweep(experiment, points, diagnostics),
        sweep_summary(experiment, points),
    )


def create_pipeline(methods: Sequence[str] = ("auto",), refitting: bool = False) -> Pipeline:
    experiment = "params:experiment"
    trained = [f"{label}_models" for label in methods]
    report_inputs = ["finished", "comparison", "diagnostics", "splits"]
    if refitting:
        report_inputs.append("model_path")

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
        Node(report, report_inputs, ["report", "results"], name="report"),
    ]
    if refitting:
        refit_inputs = [experiment, "comparison", "observations", "report"]
        nodes.append(Node(refit, refit_inputs, "model", name="refit"))
    return Pipeline(nodes)


def summary_of(sweep: str, points: Iterable[str]) -> Pipeline:
    """Return the node that summarises the points of a sweep."""
    judged = (f"{point}.{name}" for point in points for name in ("comparison", "diagnostics"))
    inputs = [f"params:{sweep}", *judged]
    outputs = [f"{sweep}.{name}" for name in ("sweep", "report", "results")]
    return Pipeline([Node(summarise, inputs, outputs, name="summarise", namespace=sweep)])
