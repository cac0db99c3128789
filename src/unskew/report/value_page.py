"""The page of `unskew value`."""

import os
import shlex
from collections.abc import Mapping

from unskew.report.templates import fill
from unskew.results.valuation import Valuation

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
_FILES = "model", "policy", "random"


def render_valuation(found: Valuation, log: object, given: Mapping[str, object]) -> str:
    """`given` has the keywords of the call, from which the page spells its command."""
    words = ["unskew", "value", _named(log, "LOG")]
    for key, own in ((key, own) for key, own in given.items() if own is not None):
        text = ",".join(map(str, own)) if isinstance(own, list | tuple) else own
        words += [
            f"--{key.replace('_', '-')}",
            _named(own, key.upper()) if key in _FILES else str(text),
        ]
    return fill(
        "logs/policy/value.html",
        found=found,
        estimators={title: found.estimators[name] for name, title in _ESTIMATORS.items()},
        subject=_named(log, "Rows given in Python"),
        serve=given["model"] is not None and shlex.quote(_named(given["model"], "MODEL")),
        command=shlex.join(words),
    )


def _named(source: object, otherwise: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else otherwise
