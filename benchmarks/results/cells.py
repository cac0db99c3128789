"""How a figure is written in a table."""

from collections.abc import Iterable, Sequence

from benchmarks.results.records import Record
from unskew.experiments.experiment import Experiment
from unskew.nn.sparsity_norm import dropout_severity

__all__ = [
    "change",
    "drift",
    "figure",
    "figures",
    "gain",
    "header",
    "number",
    "percent",
    "reach",
    "row",
    "severity",
]

_NOT_RUN = "–"


def number(value: float, digits: int = 3, sign: str = "") -> str:
    text = f"{value:{sign},.{digits}f}"
    return (text.replace("0.", ".", 1) if abs(round(value, digits)) < 1 else text).replace("-", "−")


def figure(record: Record | None, method: str, metric: str = "", digits: int = 3) -> str:
    """By default, the metric of the record's verdict."""
    found = record and record["metrics"].get(method, {}).get(metric or record["metric"])
    return number(found[0], digits) if found else _NOT_RUN


def figures(record: Record, method: str, *metrics: str, table: str = "metrics") -> str:
    values = (number(record[table][method][metric][0]) for metric in metrics)
    return " / ".join(values)


def percent(share: float, sign: str = "") -> str:
    return f"{share:{sign}.1%}".replace("-", "−")


def reach(record: Record, method: str, *metrics: str) -> str:
    """Half the width of each interval."""
    intervals = (record["metrics"][method][metric] for metric in metrics)
    return " / ".join(f"±{number((high - low) / 2, 2)}" for _, low, high in intervals)


def gain(record: Record | None, method: str, baseline: str | None, digits: int = 4) -> str:
    """Without `baseline`, over the only one that `method` was set against."""
    found = record["contrasts"].get(method, {}) if record else {}
    contrast = found.get(baseline or next(iter(found), ""))
    if not contrast:
        return _NOT_RUN
    value, low, high = (number(end, digits, "+") for end in contrast["gain"])
    return f"{_marked(value, contrast)} ({low} to {high})"


def change(record: Record | None, plain: str, digits: int) -> str:
    if not record:
        return _NOT_RUN
    before, after = (figure(record, label, digits=digits) for label in (plain, f"{plain}-sn"))
    return f"{before} → {_marked(after, record['contrasts'][f'{plain}-sn'][plain])}"


def _marked(text: str, contrast: Record) -> str:
    return f"**{text}**" if contrast["outcome"] == "gain" else text


def severity(experiment: Experiment) -> str:
    settings = experiment.settings["all"]
    return percent(dropout_severity(settings["drop_rate"], min(settings["hidden"])))


def drift(record: Record | None, plain: str) -> str:
    """Without SN and with it. An asterisk marks what the audit calls sparsity bias."""
    if not record:
        return _NOT_RUN
    twins = plain, f"{plain}-sn"
    return " → ".join(
        number(audit["drift"][0], 3, "+") + "\\*" * (audit["outcome"] == "sparsity bias")
        for audit in map(record["audits"].get, twins)
    )


def row(*cells: str | Iterable[str]) -> str:
    flat = (text for cell in cells for text in ([cell] if isinstance(cell, str) else cell))
    return f"| {' | '.join(flat)} |"


def header(*cells: str | Sequence[str]) -> str:
    line = row(*cells)
    return f"{line}\n|{'---|' * (line.count('|') - 1)}"
