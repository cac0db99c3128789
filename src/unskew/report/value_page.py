"""Render the page of `unskew value`."""

from collections.abc import Mapping

from unskew.report.commands import command_line, path_or
from unskew.report.templates import render_template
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

    log_file = path_or(log, "LOG")
    if valuation.outcome == "gain" and "model" in options:
        next_step = command_line("serve", str(options["model"]))
    else:
        next_step = command_line("value", log_file, **options, json=True)
    return render_template(
        "logs/policy/value.html",
        found=valuation,
        estimators={title: valuation.estimators[name] for name, title in _ESTIMATORS.items()},
        subject=without_credentials(path_or(log, "Rows given in Python")),
        next_step=next_step,
        command=command_line("value", log_file, **options),
    )
