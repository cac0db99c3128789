"""Results for a terminal."""

from collections.abc import Sequence

from unskew.stats.estimate import Estimate, Table
from unskew.stats.metrics import Metric
from unskew.tasks.comparison import Comparison
from unskew.tasks.evidence import Evidence
from unskew.tasks.experiment import Experiment


def summary(experiment: Experiment, comparison: Comparison, evidence: Evidence) -> str:
    metrics = columns(experiment, comparison.metrics)
    rows = [["Method", *(metric.title for metric in metrics)]]
    for label, row in comparison.metrics.items():
        rows.append([label, *(_cell(row.get(metric.name)) for metric in metrics)])
    twins = [verdict.sentence for verdict in comparison.normalisation]
    sentences = [*evidence.sentences, *twins, *evidence.warnings]
    return "\n".join([*_aligned(rows), "", *sentences, f"Verdict: {comparison.verdict.sentence}"])


def sweep_summary(experiment: Experiment, points: Sequence[Comparison]) -> str:
    assert experiment.sweep
    metric = experiment.metrics[points[0].verdict.metric]
    rows = [[f"{metric.title} by {experiment.sweep.key}", *map(str, experiment.sweep.values)]]
    for label in points[0].metrics:
        rows.append([label, *(_cell(p.metrics.get(label, {}).get(metric.name)) for p in points)])
    return "\n".join([*_aligned(rows), ""])


def columns(experiment: Experiment, table: Table) -> list[Metric]:
    """The metrics that at least one method has."""
    metrics = experiment.metrics.values()
    return [metric for metric in metrics if any(metric.name in row for row in table.values())]


def _cell(estimate: Estimate | None) -> str:
    return f"{estimate.value:.4f}" if estimate else "-"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
