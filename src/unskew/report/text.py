"""Results as text: for a terminal, a spreadsheet or a paper."""

from collections.abc import Iterable, Sequence

from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Diagnostics
from unskew.experiments.experiment import Experiment
from unskew.report.advice import advise
from unskew.stats.estimate import Estimate, Table
from unskew.stats.metrics import Metric


def summary(experiment: Experiment, comparison: Comparison, diagnostics: Diagnostics) -> str:
    metrics = columns(experiment, comparison.metrics)
    rows = [
        ["Method", *(metric.title for metric in metrics), *["Drift"] * bool(diagnostics.audits)]
    ]
    for label, row in comparison.metrics.items():
        audit = diagnostics.audits.get(label)
        drift = [_cell(audit.drift if audit else None)] * bool(diagnostics.audits)
        rows.append([label, *(_cell(row.get(metric.name)) for metric in metrics), *drift])
    twins = [verdict.sentence for verdict in comparison.normalisation]
    sentences = [*diagnostics.sentences, *twins, *comparison.remarks, *diagnostics.warnings]
    sentences += _caution(experiment, comparison, diagnostics)
    return "\n".join([*_aligned(rows), "", *sentences, f"Verdict: {comparison.verdict.sentence}"])


def sweep_summary(experiment: Experiment, points: Sequence[Comparison]) -> str:
    assert experiment.sweep
    metric = experiment.metrics[points[0].verdict.metric]
    rows = [[f"{metric.title} by {experiment.sweep.key}", *map(str, experiment.sweep.values)]]
    for label in points[0].metrics:
        rows.append([label, *(_cell(p.metrics.get(label, {}).get(metric.name)) for p in points)])
    return "\n".join([*_aligned(rows), ""])


def as_csv(table: Table) -> str:
    """Names of methods and metrics hold no commas or quotes."""
    lines = (
        f"{label},{name},{e.value},{e.low},{e.high}\n"
        for label, row in table.items()
        for name, e in row.items()
    )
    return "method,metric,value,low,high\n" + "".join(lines)


def as_latex(experiment: Experiment, table: Table) -> str:
    """For the booktabs package."""
    metrics = columns(experiment, table)

    def cell(e: Estimate | None) -> str:
        return rf"${e.value:.4f}$ {{\scriptsize $[{e.low:.3f}, {e.high:.3f}]$}}" if e else "--"

    def line(first: str, rest: Iterable[str]) -> str:
        return " & ".join([first.replace("_", r"\_"), *rest]) + r" \\"

    lines = [
        rf"\begin{{tabular}}{{l{'r' * len(metrics)}}}",
        r"\toprule",
        line("Method", (metric.title for metric in metrics)),
        r"\midrule",
        *(line(label, (cell(row.get(m.name)) for m in metrics)) for label, row in table.items()),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def columns(experiment: Experiment, table: Table) -> list[Metric]:
    """The metrics that at least one method has."""
    metrics = experiment.metrics.values()
    return [metric for metric in metrics if any(metric.name in row for row in table.values())]


def _caution(experiment: Experiment, comparison: Comparison, diagnostics: Diagnostics) -> list[str]:
    """The verdict is about accuracy alone, so it may choose a method that the audit flags."""
    if comparison.chosen not in diagnostics.flagged:
        return []
    advice = advise(experiment, comparison, diagnostics)
    if advice.method != comparison.chosen:
        remedy = f"Use {advice.method}, which passes and is about as accurate."
    elif advice.safer:
        remedy = f"For rows with fewer values use {advice.safer}, which passes."
    else:
        remedy = "No method here passes."
    return [f"Accuracy alone chooses {comparison.chosen}, but the audit flags it. {remedy}"]


def _cell(estimate: Estimate | None) -> str:
    return f"{estimate.value:.4f}" if estimate else "-"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
