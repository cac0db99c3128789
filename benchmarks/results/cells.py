"""How a figure is written in a table."""

from collections.abc import Iterable, Sequence

from benchmarks.results.runs import Record

ABSENT = "–"


def number(value: float, digits: int = 3, sign: str = "") -> str:
    text = f"{value:{sign}.{digits}f}"
    return (text.replace("0.", ".", 1) if abs(float(text)) < 1 else text).replace("-", "−")


def figure(record: Record | None, method: str, metric: str = "", digits: int = 3) -> str:
    """By default, the metric of the record's verdict."""
    found = record and record["metrics"].get(method, {}).get(metric or record["metric"])
    return number(found[0], digits) if found else ABSENT


def figures(table: Record, method: str, *metrics: str) -> str:
    return " / ".join(number(table[method][metric][0]) for metric in metrics)


def gain(contrast: Record | None, digits: int = 4) -> str:
    if not contrast:
        return ABSENT
    value, low, high = (number(end, digits, "+") for end in contrast["gain"])
    return f"{f'**{value}**' if contrast['outcome'] == 'gain' else value} ({low} to {high})"


def drift(record: Record | None, plain: str) -> str:
    """Without SN and with it. An asterisk marks what the audit calls sparsity bias."""
    if not record:
        return ABSENT
    return " → ".join(
        number(audit["drift"][0], 3, "+") + "\\*" * (audit["outcome"] == "sparsity bias")
        for audit in (record["audits"][plain], record["audits"][f"{plain}-sn"])
    )


def row(*cells: str | Iterable[str]) -> str:
    flat = (text for cell in cells for text in ([cell] if isinstance(cell, str) else cell))
    return f"| {' | '.join(flat)} |"


def header(*cells: str | Sequence[str]) -> str:
    line = row(*cells)
    return f"{line}\n|{'---|' * (line.count('|') - 1)}"
