"""Render the pages of `unskew estimate` and `unskew impute --draws`."""

from collections.abc import Mapping
from typing import Any

from unskew.report.commands import command_line, path_or
from unskew.report.templates import render_template
from unskew.results.analysis import ImputationOptions
from unskew.results.imputed import DrawnColumn, Imputed
from unskew.results.regression import Regression
from unskew.safeguards.uploads import without_credentials

_SHARED_OPTIONS = (
    "formula",
    "draws",
    "family",
    "shift",
    "skip",
    "reference",
    "bounds",
    "derive",
    "iterations",
    "seed",
    *("id", "group", "time", "drop", "categories", "numbers", "missing"),
    *("decimal", "dates", "encoding", "separator", "sheet"),
)
"""The keywords of `impute` that `estimate` takes too."""
_RANDOM = "random", "random_flag"


def render_regression(regression: Regression, data: object, keywords: Mapping[str, Any]) -> str:
    """Render a regression's page. `keywords` are those of the call that made it.

    The page suggests a tipping-point analysis, unless one was done or no column can be shifted.
    """
    keywords = _with_rules_as_text(keywords)
    for name in keywords.keys() & {"population", "random"}:
        keywords[name] = path_or(keywords[name], name.upper())
    numeric = [column.name for column in regression.drawn if not column.is_categorical]
    binary = [column.name for column in regression.drawn if len(column.bins) == 2]
    shiftable = numeric + binary

    if shiftable and not keywords.keys() & {"shift", "tipping", "population", *_RANDOM}:
        term = regression.main_term or next(iter(regression.terms))
        suggestion = {"tipping": shiftable[0], "term": term, "report": "tipping.html"}
    else:
        suggestion = {"out": "terms.csv"}
    return _render("regression", data, {**keywords, **suggestion}, regression=regression)


def render_draws(imputed: Imputed, data: object, keywords: Mapping[str, Any]) -> str:
    """Render a multiple imputation's page. `keywords` are those of the call that made it.

    Without a formula, the page suggests pooling the mean of the column with the most gaps.
    """
    keywords = _with_rules_as_text(keywords)
    options = {key: keywords[key] for key in _SHARED_OPTIONS if keywords.get(key)}
    if imputed.drawn:
        options.setdefault("formula", _formula_of_mean(imputed.drawn[0]))
    return _render("draws", data, options, imputed=imputed)


def _with_rules_as_text(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Write any bounds as their flag takes them. Python also takes pairs of numbers."""
    bounds = ImputationOptions(bounds=keywords.get("bounds", [])).bounds
    return {**keywords, "bounds": bounds}


def _formula_of_mean(column: DrawnColumn) -> str:
    """Return a formula for a column's mean or, for text, the share of its commonest value."""
    if column.observed_mean is None:
        return f"I(`{column.name}` == {column.bins[0]!r}) ~ 1"
    return f"`{column.name}` ~ 1"


def _render(name: str, data: object, estimate_options: Mapping[str, Any], **context: Any) -> str:
    if "formula" in estimate_options:
        command = command_line("estimate", path_or(data, "DATA"), **estimate_options)
    else:
        command = command_line("estimate", help=True)
    file = without_credentials(path_or(data, "rows given in Python"))
    return render_template(f"tables/regression/{name}.html", file=file, command=command, **context)
