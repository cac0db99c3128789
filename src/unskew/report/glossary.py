"""What each method and metric is, in a line. The lines are in glossary.yml."""

from importlib.resources import files

import yaml

_LINES = yaml.safe_load((files("unskew.report") / "glossary.yml").read_text("utf-8"))


def method_line(name: str) -> str:
    lines, plain = _LINES["methods"], name.removesuffix("-sn")
    if name not in lines and plain in lines:
        return f"{lines[plain]}, {_LINES['normalised']}"
    return str(lines.get(name, _LINES["unknown"]))


def metric_line(name: str) -> str:
    """Empty for a metric that has none."""
    stem, _, cutoff = name.rpartition("_")
    return str(_LINES["metrics"].get(stem if cutoff.isdigit() else name, "")).format(k=cutoff)
