"""Write docs/settings.md from the settings classes: their defaults, and their docstrings."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import get_args

import griffe

from unskew.config import Config
from unskew.core.method import open_settings
from unskew.experiments.experiment import Experiment
from unskew.kinds.tasks import TASKS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/settings.md"
_OF_ROLES = "source.files", "source.table"
"""Their keys are the column roles, which the reference describes."""
_OPENING = """\
# Settings

`make docs` generates this page from the code. Give a setting as `--set KEY=VALUE`, or in Python as
`settings={KEY: VALUE}`. One that is *searched* is chosen on validation rows unless you give it.
A method's `-sn` twin has the same settings, and `k`.
"""


def page() -> str:
    lines = [_OPENING]
    for task in TASKS.values():
        lines += [f"## {task.name.capitalize()}", ""]
        families = defaultdict(list)
        for method in task.methods:
            families[_family(method.settings)].append(method)
        for methods in families.values():
            lines += [_listed([method.name for method in methods]), ""]
            lines += _table({method.name: method.candidate({}).settings for method in methods})
    lines += ["## Experiments", "", "| Key | Default | Meaning |", "|---|---|---|"]
    return "\n".join([*lines, *_keys(Experiment), ""])


def meaning(settings: type[Config], key: str) -> str:
    """The docstring under the field, in the nearest class that has one."""
    for ancestor in settings.__mro__[: settings.__mro__.index(Config)]:
        written = _module(ancestor.__module__).members.get(ancestor.__name__)  # a recipe's is not
        field = written and written.members.get(key)
        if field and field.docstring:
            return " ".join(field.docstring.value.split()).replace("|", "\\|")
    return ""


@cache
def _module(name: str) -> griffe.Module:
    path = ROOT / "src" / f"{name.replace('.', '/')}.py"
    return griffe.visit(name, path, path.read_text())


def _family(settings: type[Config]) -> frozenset[str]:
    """Methods with the same keys share a table, which a `-sn` twin's `k` joins."""
    return frozenset(settings.model_fields.keys() - {"k"})


def _listed(names: list[str]) -> str:
    """A method's `-sn` twin goes without saying."""
    alone = (name for name in names if not (name.endswith("-sn") and name[:-3] in names))
    return ", ".join(f"`{name}`" for name in alone)


def _table(methods: dict[str, Config]) -> list[str]:
    if not (classes := {key: type(s) for s in methods.values() for key in type(s).model_fields}):
        return ["No settings.", ""]
    rows = []
    for key, settings in classes.items():
        having = defaultdict(list)
        for name, defaults in methods.items():
            if hasattr(defaults, key):
                having[_default(defaults, key)].append(name)
        usual, *others = sorted(having, key=lambda value: -len(having[value]))
        shown = "; ".join([usual, *(f"{_listed(having[value])}: {value}" for value in others)])
        rows.append(f"| `{key}` | {shown} | {meaning(settings, key)} |")
    return ["| Setting | Default | Meaning |", "|---|---|---|", *rows, ""]


def _default(settings: Config, key: str) -> str:
    value = settings.model_dump(mode="json")[key]
    if isinstance(value, dict):
        return "by method"
    if value is None:
        return "searched" if key in open_settings(settings) else "–"
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower().removesuffix(".0")


def _keys(settings: type[Config], prefix: str = "") -> Iterator[str]:
    for key, field in settings.model_fields.items():
        name, default = prefix + key, field.default
        shown = ""
        if field.is_required():
            shown = "required"
        elif isinstance(default, bool):
            shown = str(default).lower()
        elif isinstance(default, str | int | float):
            shown = str(default)
        yield f"| `{name}` | {shown} | {meaning(settings, key)} |"
        for group in get_args(field.annotation) or [field.annotation]:
            if isinstance(group, type) and issubclass(group, Config) and name not in _OF_ROLES:
                yield from _keys(group, f"{name}.")


if __name__ == "__main__":
    PAGE.write_text(page())
