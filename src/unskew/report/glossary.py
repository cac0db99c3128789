"""One-line descriptions of methods and metrics, read from glossary.yml."""

from importlib.resources import files

import yaml

_LINES = yaml.safe_load((files("unskew.report") / "glossary.yml").read_text("utf-8"))


def method_line(name: str, task: str = "") -> str:
    """Describe a method. A `-sn` method with no line of its own builds on its plain twin's."""
    lines = _LINES["methods"] | _LINES["methods_by_task"].get(task, {})
    plain = name.removesuffix("-sn")
    if name not in lines and plain in lines:
        return f"{lines[plain]}, {_LINES['normalised']}"
    return str(lines.get(name, _LINES["unknown"]))


def metric_line(name: str) -> str:
    """Describe a metric, such as `ndcg_5`. The result is empty if it has no description."""
    stem, _, cutoff = name.rpartition("_")
    key = stem if cutoff.isdigit() else name
    return str(_LINES["metrics"].get(key, "")).format(k=cutoff)
