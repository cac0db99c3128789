"""Which fits can read their log in shards, and which are large enough to gain by it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyarrow import parquet

from unskew.io.folders import parts_of
from unskew.io.formats import explained
from unskew.io.options import CellOptions

_OF_ANY_LOG = {"user", "item", "label", "positive", "time", "dates", "weight", "repeats"}
_OF_READING = set(CellOptions.model_fields)
_ROLES = {
    "bayes": _OF_ANY_LOG | _OF_READING | {"random", "user_features", "item_features"},
    "als": _OF_ANY_LOG | _OF_READING,
}
MANY_ROWS = 2_000_000
_TOO_MANY_FOR_TIME_EFFECTS = 20_000_000
_BYTES_IN_A_LINE = 20


def obstacle(
    data: object, roles: Mapping[str, Any], method: object, settings: Mapping[str, Any]
) -> str | None:
    """Why the log must be read whole, if it must."""
    if not isinstance(method, str) or method not in _ROLES or not {"user", "item"} <= roles.keys():
        return (
            "A cluster shares one fit of --method bayes or als, on a log with --user and --item. "
            "With another method it shares --trials N."
        )
    if not isinstance(data, str | os.PathLike):
        return (
            "A cluster's workers read the log themselves. Save it as parts, and give their folder."
        )
    if unusable := roles.keys() - _ROLES[method]:
        flag = "--" + min(unusable).replace("_", "-")
        return f"On a cluster, {method} cannot use {flag}. Leave one of them out."
    for name in "calibrate", "memory":
        if str(settings.get(name, 0)).lower() not in ("0", "0.0", "false", "none"):
            return f"On a cluster, {method} cannot use the setting {name}. Leave one of them out."
    for name in "memory", "discount", "disliked":
        if settings.get(name, 0) in (None, "auto"):
            return f"On a cluster, {method} cannot choose the setting {name}. Give it a number."
    return None


def is_large(data: Any, roles: Mapping[str, Any], method: object) -> bool:
    may_have_time_effects = (
        method == "bayes" and {"time", "label"} <= roles.keys() and "positive" not in roles
    )
    least = _TOO_MANY_FOR_TIME_EFFECTS if may_have_time_effects else MANY_ROWS
    return sum(rows_in(Path(part.file)) for part in parts_of(data)) >= least


def rows_in(file: Path) -> int:
    """A guess, unless it is Parquet."""
    if not file.exists():  # reading it will say so
        return 0
    if file.suffix.lower() not in (".parquet", ".pq"):
        return file.stat().st_size // _BYTES_IN_A_LINE
    with explained(str(file)):
        return parquet.read_metadata(file).num_rows
