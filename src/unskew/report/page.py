"""Render an experiment's report: one HTML page that needs no network and shows no one's rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

from unskew.config import flattened
from unskew.core.audit import Audit
from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.core.model import Record
from unskew.experiments.experiment import Experiment
from unskew.kinds.source import DataSource
from unskew.report.answer import Answer, answer, describe
from unskew.report.commands import as_typed, command_line
from unskew.report.experiment_commands import command_on_files, command_on_model
from unskew.report.glossary import method_line
from unskew.report.plots import MAX_LINES, Plots
from unskew.report.templates import heading, render_template
from unskew.report.text import as_csv, as_latex, reported_metrics
from unskew.safeguards.uploads import without_credentials
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import Metric


class _SweepPoint(NamedTuple):
    """The results for one value of a sweep."""

    name: str
    value: str
    comparison: Comparison
    diagnostics: Diagnostics
    answer: Answer


def render(
    experiment: Experiment,
    comparison: Comparison,
    diagnostics: Diagnostics,
    split: Any,
    records: Mapping[str, Record],
    model: str | None = None,
) -> str:
    """Render a comparison's report. `split` and `records` are the first seed's.

    `model` is the folder of the chosen method, refitted on all rows. Without it, the page points to
    the first seed's model in the workspace.
    """
    table = comparison.metrics
    metric = experiment.metrics[comparison.verdict.metric]
    # The verdict's metric comes first.
    metrics = sorted(reported_metrics(experiment, table), key=lambda m: m.name != metric.name)
    return render_template(
        experiment.task_definition.template,
        experiment.methods,
        experiment=experiment,
        comparison=comparison,
        diagnostics=diagnostics,
        verdict=comparison.verdict,
        split=split,
        records=records,
        about=_method_descriptions(experiment, comparison),
        metric=metric,
        metrics=metrics,
        figures=_estimates_of(metric, comparison),
        gains={pair.method: pair.gain for pair in comparison.gains},
        answer=answer(experiment, comparison, diagnostics, model),
        subject=_subject(experiment),
        refitted=bool(model),
        command=partial(command_on_files, experiment),
        on_model=partial(command_on_model, experiment),
        curves=_validation_curves(records, comparison.featured),
        chosen={label: _searched_settings(record) for label, record in records.items()},
        notes=_grouped_notes(records),
        exports={"csv": as_csv(table), "tex": as_latex(experiment, table)},
    )


def render_sweep(
    experiment: Experiment, comparisons: Sequence[Comparison], diagnostics: Sequence[Diagnostics]
) -> str:
    """Render a sweep's summary, from a comparison and its diagnostics for each of its values."""
    sweep = experiment.sweep
    assert sweep
    runs = sweep.experiments(experiment.name, experiment.model_dump())
    points = []
    for name, value, comparison, findings in zip(
        runs, sweep.values, comparisons, diagnostics, strict=True
    ):
        found = answer(Experiment(**runs[name]), comparison, findings)
        points.append(_SweepPoint(name, str(value), comparison, findings, found))

    metrics = reported_metrics(experiment, comparisons[0].metrics)
    plots = Plots(experiment.methods)
    if any(isinstance(value, str) for value in sweep.values):
        # Names have no order, so no line should join them.
        overview = _plot_each_point(plots, experiment, points)
    else:
        overview = _plot_trends(plots, sweep.key, points, metrics)
    return render_template(
        "sweep.html",
        experiment.methods,
        experiment=experiment,
        points=points,
        about=_method_descriptions(experiment, comparisons[0]),
        credits={name: DataSource(**run["source"]).credit for name, run in runs.items()},
        metrics=metrics,
        overview=overview,
    )


def render_audit(
    method: str, audit: Audit, model: str = "MODEL", data: str = "DATA", task: str = ""
) -> str:
    """Render the page of `unskew audit`. `model` and `data` are the paths that were audited."""
    commands = []
    if not audit.flagged:
        commands.append(command_line("predict", model, data, out="scores.csv"))
    return render_template(
        "lone_audit.html",
        [method],
        name=method,
        model=as_typed(model),
        audit=audit,
        about={method: method_line(method, task)},
        commands=commands,
        can_validate=task in ("table", "series"),
        repeat=command_line("audit", model, data, out="audit.html"),
    )


def _subject(experiment: Experiment) -> str:
    """Name what was compared on: the user's file, or else the experiment."""
    source = experiment.source
    if source.own_files:
        return PurePath(without_credentials(source.own_files[0])).name
    if source.was_in_memory:
        return "these rows"
    return experiment.name


def _method_descriptions(experiment: Experiment, comparison: Comparison) -> dict[str, str]:
    return {label: describe(experiment, comparison, label) for label in experiment.methods}


def _estimates_of(metric: Metric, comparison: Comparison) -> dict[str, Estimate]:
    rows = comparison.metrics.items()
    return {label: row[metric.name] for label, row in rows if metric.name in row}


def _validation_curves(
    records: Mapping[str, Record], featured: Sequence[str]
) -> dict[str, list[float]]:
    """Return as many curves as one plot can hold, preferring those of the featured methods."""
    labels = [label for label, record in records.items() if record.curves.get("validation")]
    shown = sorted(labels, key=lambda label: label not in featured)[:MAX_LINES]
    return {label: records[label].curves["validation"] for label in labels if label in shown}


def _plot_each_point(
    plots: Plots, experiment: Experiment, points: Sequence[_SweepPoint]
) -> dict[str, str]:
    """Plot the verdict's metric for each value of a sweep. The images are keyed by title."""
    images = {}
    for point in points:
        metric = experiment.metrics[point.comparison.verdict.metric]
        title = f"{point.value}: {heading(metric)}"
        images[title] = plots.intervals(_estimates_of(metric, point.comparison), title)
    return images


def _plot_trends(
    plots: Plots, key: str, points: Sequence[_SweepPoint], metrics: Sequence[Metric]
) -> dict[str, str]:
    """Plot each metric against the swept values. The images are keyed by title."""
    tables = [point.comparison.metrics for point in points]
    values = [point.value for point in points]
    images = {}
    for metric in metrics:
        lines = {
            label: [table[label][metric.name] for table in tables]
            for label in tables[0]
            if all(metric.name in table.get(label, {}) for table in tables)
        }
        images[f"{heading(metric)}, by {key}"] = plots.trends(lines, values, key, heading(metric))
    return images


def _grouped_notes(records: Mapping[str, Record]) -> dict[str, list[str]]:
    """Map the training notes to the methods that made them. Notes of the same methods merge."""
    labels_by_note: dict[str, list[str]] = {}
    for label, record in records.items():
        for note in record.notes:
            labels_by_note.setdefault(note, []).append(label)

    notes_by_labels: dict[tuple[str, ...], list[str]] = {}
    for note, labels in labels_by_note.items():
        notes_by_labels.setdefault(tuple(labels), []).append(note)
    return {" ".join(notes): list(labels) for labels, notes in notes_by_labels.items()}


def _searched_settings(record: Record) -> str:
    """List the settings that a search chose, with their values."""
    searched = {key for trial in record.trials for key in trial} - {"loss"}
    settings = flattened(record.settings)
    return ", ".join(f"{key} {value:.3g}" for key, value in settings.items() if key in searched)
