"""Format results as text: for a terminal, a spreadsheet or a paper."""

from collections.abc import Sequence

from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.experiments.experiment import Experiment
from unskew.report.answer import Answer
from unskew.stats.estimate import Estimate, Table
from unskew.stats.metrics import Metric


def summary(
    experiment: Experiment, comparison: Comparison, diagnostics: Diagnostics, answer: Answer
) -> str:
    """Format a comparison for a terminal: its answer, and then its table and findings."""
    metrics = reported_metrics(experiment, comparison.metrics)
    header = ["Method", *(metric.title for metric in metrics)]
    if diagnostics.audits:
        header.append("Drift")

    drifts = {label: audit.drift for label, audit in diagnostics.audits.items()}
    rows = [header]
    for label, estimates in comparison.metrics.items():
        row = [label, *(_cell(estimates.get(metric.name)) for metric in metrics)]
        if drifts:
            row.append(_cell(drifts.get(label)))
        rows.append(row)

    sentences = [
        *diagnostics.sentences,
        *(verdict.sentence for verdict in comparison.normalisation),
        *comparison.remarks,
        *diagnostics.warnings,
    ]
    opening = [*answer.problems, *answer.choice, f"Verdict: {comparison.verdict.sentence}"]
    return "\n".join([*opening, "", *_aligned(rows), "", *sentences]).rstrip()


def sweep_summary(experiment: Experiment, comparisons: Sequence[Comparison]) -> str:
    """Format the verdict's metric with a row for each method and a column for each swept value."""
    assert experiment.sweep
    metric = experiment.metrics[comparisons[0].verdict.metric]
    tables = [comparison.metrics for comparison in comparisons]

    rows = [[f"{metric.title} by {experiment.sweep.key}", *map(str, experiment.sweep.values)]]
    for label in tables[0]:
        rows.append([label, *(_cell(table.get(label, {}).get(metric.name)) for table in tables)])
    return "\n".join([*_aligned(rows), ""])


def as_csv(table: Table) -> str:
    """Format a row for each method and metric. Their names hold no commas or quotes to escape."""
    lines = ["method,metric,value,low,high"]
    for label, estimates in table.items():
        for name, estimate in estimates.items():
            lines.append(f"{label},{name},{estimate.value},{estimate.low},{estimate.high}")
    return "\n".join(lines) + "\n"


def as_latex(experiment: Experiment, table: Table) -> str:
    """Format a `tabular` for the booktabs package."""
    metrics = reported_metrics(experiment, table)
    body = [
        _latex_row(label, [_latex_cell(estimates.get(metric.name)) for metric in metrics])
        for label, estimates in table.items()
    ]
    lines = [
        rf"\begin{{tabular}}{{l{'r' * len(metrics)}}}",
        r"\toprule",
        _latex_row("Method", [metric.title for metric in metrics]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def reported_metrics(experiment: Experiment, table: Table) -> list[Metric]:
    """Return the metrics that at least one method has."""
    metrics = experiment.metrics.values()
    return [metric for metric in metrics if any(metric.name in row for row in table.values())]


def _cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    return f"{estimate.value:.4f}"


def _latex_cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return "--"
    return rf"${estimate.value:.4f}$ {{\scriptsize $[{estimate.low:.3f}, {estimate.high:.3f}]$}}"


def _latex_row(name: str, cells: Sequence[str]) -> str:
    return " & ".join([name.replace("_", r"\_"), *cells]) + r" \\"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Pad a table's cells: the first column to the left, and the others to the right."""
    name_width, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in rows
    ]
