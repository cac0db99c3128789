"""An experiment's report: one HTML page that needs no network and holds no one's rows."""

import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from unskew.config import flattened
from unskew.core.audit import Audit
from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.core.model import Record
from unskew.experiments.experiment import Experiment
from unskew.kinds.source import DataSource
from unskew.report.advice import Advice, advise
from unskew.report.commands import on_model, on_own_files
from unskew.report.glossary import method_line
from unskew.report.plots import MOST_LINES, Plots
from unskew.report.templates import fill, heading
from unskew.report.text import as_csv, as_latex, columns
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import Metric
from unskew.stats.verdict import in_words


class _SweepPoint(NamedTuple):
    name: str
    value: str
    comparison: Comparison
    diagnostics: Diagnostics
    advice: Advice


def render(
    experiment: Experiment,
    comparison: Comparison,
    diagnostics: Diagnostics,
    split: Any,
    records: Mapping[str, Record],
    model: str | None = None,
) -> str:
    """`split` and `records` are the first seed's.

    `model` is the folder of the chosen method, refitted on all rows. Without it, the page points to
    the first seed's model in the workspace.
    """
    metric, table = experiment.metrics[comparison.verdict.metric], comparison.metrics
    watched = [label for label, record in records.items() if record.curves.get("validation")]
    shown = sorted(watched, key=lambda label: label not in comparison.featured)[:MOST_LINES]
    return fill(
        experiment.its_task.template,
        experiment.methods,
        experiment=experiment,
        comparison=comparison,
        diagnostics=diagnostics,
        verdict=comparison.verdict,
        split=split,
        records=records,
        about=_about(experiment),
        metric=metric,
        metrics=sorted(columns(experiment, table), key=lambda other: other.name != metric.name),
        figures=_figures(comparison, metric),
        gains={pair.method: pair.gain for pair in comparison.gains},
        in_words=in_words,
        advice=advise(experiment, comparison, diagnostics, model),
        refitted=bool(model),
        command=partial(on_own_files, experiment),
        on_model=partial(on_model, experiment),
        curves={label: records[label].curves["validation"] for label in watched if label in shown},
        chosen={label: _chosen(record) for label, record in records.items()},
        notes=_notes(records),
        exports={"csv": as_csv(table), "tex": as_latex(experiment, table)},
    )


def render_sweep(
    experiment: Experiment, points: Sequence[Comparison], diagnostics: Sequence[Diagnostics]
) -> str:
    """Each of the sweep's values has a comparison in `points`, and its diagnostics."""
    assert experiment.sweep
    sweep, metrics = experiment.sweep, columns(experiment, points[0].metrics)
    runs = sweep.experiments(experiment.name, experiment.model_dump())
    swept = [
        _SweepPoint(name, str(value), point, found, advise(Experiment(**runs[name]), point, found))
        for name, value, point, found in zip(runs, sweep.values, points, diagnostics, strict=True)
    ]
    named, plots = any(isinstance(value, str) for value in sweep.values), Plots(experiment.methods)
    return fill(
        "sweep.html",
        experiment.methods,
        experiment=experiment,
        points=swept,
        about=_about(experiment),
        credits={name: DataSource(**run["source"]).credit for name, run in runs.items()},
        metrics=metrics,
        overview=_apart(plots, experiment, swept)
        if named
        else _trends(plots, sweep.key, swept, metrics),
    )


def render_audit(method: str, audit: Audit, model: str = "MODEL", data: str = "DATA") -> str:
    """`model` and `data` are the paths that were audited."""
    step = ["check", data] if audit.flagged else ["predict", model, data, "--out", "scores.csv"]
    return fill(
        "lone_audit.html",
        [method],
        name=method,
        audit=audit,
        about={method: method_line(method)},
        commands=[shlex.join(["unskew", *step])],
        repeat=shlex.join(["unskew", "audit", model, data, "--out", "audit.html"]),
    )


def _about(experiment: Experiment) -> dict[str, str]:
    """Each method's line. A variant's says what it is a variant of."""
    names = {candidate.label: candidate.method.name for candidate in experiment.candidates}
    return {
        label: f"a variant of {name}: " * (label != name) + method_line(name)
        for label, name in names.items()
    }


def _figures(comparison: Comparison, metric: Metric) -> dict[str, Estimate]:
    rows = comparison.metrics.items()
    return {label: row[metric.name] for label, row in rows if metric.name in row}


def _apart(plots: Plots, experiment: Experiment, points: Sequence[_SweepPoint]) -> dict[str, str]:
    """Names have no order, so no line joins them: each gets a plot of the verdict's metric."""
    images = {}
    for _, value, comparison, *_ in points:
        metric = experiment.metrics[comparison.verdict.metric]
        title = f"{value}: {heading(metric)}"
        images[title] = plots.intervals(_figures(comparison, metric), title)
    return images


def _trends(
    plots: Plots, key: str, points: Sequence[_SweepPoint], metrics: Sequence[Metric]
) -> dict[str, str]:
    tables, values, images = [p.comparison.metrics for p in points], [p.value for p in points], {}
    for metric in metrics:
        lines = {
            label: [table[label][metric.name] for table in tables]
            for label in tables[0]
            if all(metric.name in table.get(label, {}) for table in tables)
        }
        images[f"{heading(metric)}, by {key}"] = plots.trends(lines, values, key, heading(metric))
    return images


def _notes(records: Mapping[str, Record]) -> dict[str, list[str]]:
    """Each thing that training noted, once, with the methods that it concerns."""
    concerned: dict[str, list[str]] = {}
    for label, record in records.items():
        for note in record.notes:
            concerned.setdefault(note, []).append(label)
    together: dict[tuple[str, ...], list[str]] = {}
    for note, labels in concerned.items():
        together.setdefault(tuple(labels), []).append(note)
    return {" ".join(notes): list(labels) for labels, notes in together.items()}


def _chosen(record: Record) -> str:
    searched = {key for trial in record.trials for key in trial}
    values = flattened(record.settings).items()
    return ", ".join(f"{key} {value:.3g}" for key, value in values if key in searched - {"loss"})
