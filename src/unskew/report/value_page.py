"""Render the page of `unskew value`."""

from collections.abc import Mapping
from pathlib import PurePath

from unskew.report.commands import command_line, file_options, path_or
from unskew.report.templates import render_template
from unskew.report.value_step import next_step
from unskew.results.valuation import Valuation
from unskew.safeguards.uploads import without_credentials

_ESTIMATORS = {
    "dr_clipped": "Clipped DR (the value above)",
    "sndr": "Self-normalised DR",
    "dr": "DR",
    "switch_dr": "Switch-DR",
    "dr_shrinkage": "DR with shrinkage",
    "snips": "SNIPS",
    "ips": "IPS",
    "direct": "Direct",
}
_FILE_OPTIONS = "model", "policy", "random"


def render_valuation(valuation: Valuation, log: object, keywords: Mapping[str, object]) -> str:
    """Render a valuation's page. `keywords` are those of the call that made it."""
    options = {key: value for key, value in keywords.items() if value is not None}
    for key in options.keys() & _FILE_OPTIONS:
        options[key] = path_or(options[key], key.upper())

    valued = options.get("model") or options["policy"]
    return render_template(
        "logs/policy/value.html",
        found=valuation,
        estimators={title: valuation.estimators[name] for name, title in _ESTIMATORS.items()},
        subject=without_credentials(path_or(log, "Rows given in Python")),
        name=PurePath(without_credentials(str(valued))).name,
        step=next_step(valuation, log, keywords.get("model")),
        command=command_line("value", path_or(log, "LOG"), **options, **file_options(log)),
    )
