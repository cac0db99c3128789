"""An experiment's report: one HTML page that needs no network and holds no one's rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from unskew.config import flattened
from unskew.core.audit import Audit
from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.core.model import Record
from unskew.experiments.experiment import Experiment
from unskew.kinds.source import DataSource
from unskew.report.plots import MOST_LINES, Plots
from unskew.report.templates import fill
from unskew.report.text import as_csv, as_latex, columns
from unskew.stats.metrics import Metric


def render(
    experiment: Experiment,
    comparison: Comparison,
    diagnostics: Diagnostics,
    split: Any,
    records: Mapping[str, Record],
    model: str | None = None,
) -> str:
    """`split` and `records` are the first seed's."""
    verdict, table = comparison.verdict, comparison.metrics
    metrics, featured = columns(experiment, table), (verdict.method, verdict.baseline)
    intervals = {m.title: _intervals(comparison, m, _heading(m)) for m in metrics}
    gains = {f"{pair.method} over {pair.baseline}": pair.gain for pair in comparison.gains}
    title = f"Gain in {experiment.metrics[verdict.metric].title}"
    watched = [label for label, record in records.items() if "validation" in record.curves]
    shown = sorted(watched, key=lambda label: label not in featured)[:MOST_LINES]
    curves = {label: records[label].curves["validation"] for label in watched if label in shown}
    return fill(
        experiment.its_task.template,
        experiment.methods,
        experiment=experiment,
        comparison=comparison,
        diagnostics=diagnostics,
        verdict=verdict,
        metrics=metrics,
        intervals=intervals,
        gains=gains and Plots().intervals(gains, title, zero=True),
        curves=curves and Plots(records).curves(curves, "Validation loss"),
        split=split,
        exports={"csv": as_csv(table), "tex": as_latex(experiment, table)},
        records=records,
        chosen={label: _chosen(record) for label, record in records.items()},
    )


def render_sweep(experiment: Experiment, points: Sequence[Comparison]) -> str:
    assert experiment.sweep
    sweep, metrics = experiment.sweep, columns(experiment, points[0].metrics)
    by_value = dict(zip(map(str, sweep.values), points, strict=True))
    runs = sweep.experiments(experiment.name, experiment.model_dump())
    named = any(isinstance(value, str) for value in sweep.values)
    return fill(
        "sweep.html",
        experiment=experiment,
        points=list(zip(runs, by_value, points, strict=True)),
        credits={name: DataSource(**run["source"]).credit for name, run in runs.items()},
        metrics=metrics,
        overview=_apart(experiment, by_value) if named else _trends(sweep.key, by_value, metrics),
        named=named,
    )


def render_audit(method: str, audit: Audit) -> str:
    return fill("lone_audit.html", method=method, audit=audit)


def _apart(experiment: Experiment, by_value: Mapping[str, Comparison]) -> dict[str, str]:
    """Names have no order, so no line joins them: each gets a plot of the verdict's metric."""
    images = {}
    for value, point in by_value.items():
        metric = experiment.metrics[point.verdict.metric]
        title = _heading(metric)
        images[f"{value}: {title}"] = _intervals(point, metric, f"{value}\n{title}")
    return images


def _trends(
    key: str, by_value: Mapping[str, Comparison], metrics: Sequence[Metric]
) -> dict[str, str]:
    tables, images = [point.metrics for point in by_value.values()], {}
    for metric in metrics:
        lines = {
            label: [table[label][metric.name] for table in tables]
            for label in tables[0]
            if all(metric.name in table.get(label, {}) for table in tables)
        }
        title = _heading(metric)
        images[f"{title}, by {key}"] = Plots(lines).trends(lines, list(by_value), key, title)
    return images


def _intervals(comparison: Comparison, metric: Metric, title: str) -> str:
    rows = comparison.metrics.items()
    estimates = {label: row[metric.name] for label, row in rows if metric.name in row}
    return Plots(comparison.metrics).intervals(estimates, title)


def _chosen(record: Record) -> str:
    searched = {key for trial in record.trials for key in trial}
    values = flattened(record.settings).items()
    return ", ".join(f"{key} {value:.3g}" for key, value in values if key in searched - {"loss"})


def _heading(metric: Metric) -> str:
    return f"{metric.title} ({'higher' if metric.higher_is_better else 'lower'} is better)"
