"""The pages of `unskew estimate` and `unskew impute --draws`."""

import os
import shlex
from collections.abc import Mapping
from typing import Any

from unskew.report.templates import fill
from unskew.results.imputed import Imputed
from unskew.results.regression import Regression

_COMMON_ROLES = "id", "group", "drop", "categories", "missing", "decimal"


def render_regression(found: Regression, data: object, given: Mapping[str, Any]) -> str:
    """`given` has the keywords of the call, from which the page spells its command."""
    numbers = [column.name for column in found.drawn if len(column.bins) != len(column.observed)]
    flags = [column.name for column in found.drawn if len(column.bins) == 2]
    then = {"out": "terms.csv"}
    if (numbers or flags) and not given.keys() & {"shift", "tipping"}:
        term = max(found.terms, key=lambda name: (name != "Intercept", abs(found.terms[name].side)))
        then = {"tipping": [*numbers, *flags][0], "term": term, "report": "tipping.html"}
    return _page("regression", data, {**given, **then}, regression=found)


def render_draws(imputed: Imputed, data: object, given: Mapping[str, Any]) -> str:
    """Without a formula, its command pools the mean of the column that had the most gaps."""
    keys = "formula", "family", "shift", "skip", "iterations", "seed", *_COMMON_ROLES
    then = {key: given[key] for key in keys if given.get(key)}
    for column in imputed.drawn[:1]:
        name = f"`{column.name}`"
        mean = name if column.observed_mean is not None else f"I({name} == {column.bins[0]!r})"
        then.setdefault("formula", f"{mean} ~ 1")
    return _page("draws", data, then, imputed=imputed)


def _page(name: str, data: object, then: Mapping[str, Any], **values: Any) -> str:
    file = os.fspath(data) if isinstance(data, str | os.PathLike) else None
    words = ["unskew", "estimate", file or "DATA"]
    for key, value in then.items():
        words += [word for text in _texts(key, value) for word in (f"--{key}", text)]
    command = shlex.join(words) if "formula" in then else "unskew estimate --help"
    subject = file or "rows given in Python"
    return fill(f"tables/regression/{name}.html", file=subject, command=command, **values)


def _texts(key: str, value: Any) -> list[str]:
    """A keyword's value, as the texts of its flag, which may be repeated."""
    if isinstance(value, Mapping):
        return [f"{name}={text}" for name, own in value.items() for text in _texts("", own)]
    texts = list(map(str, value)) if isinstance(value, list | tuple) else [str(value)]
    return [",".join(texts)] if key in ("drop", "categories") else texts
