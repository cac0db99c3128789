"""From a command's files and roles to a data set. The roles decide which kind it is."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from unskew.data.prepare import prepare
from unskew.errors import ConfigError, suggest
from unskew.readers import counts
from unskew.readers.own import Roles, read_own
from unskew.readers.panels import TableRoles, read_panel
from unskew.readers.tables import Column, Source, Table


class Given(TypedDict, total=False):
    """The roles, as keywords. docs/reference.md describes each."""

    user: Column | None
    item: Column | None
    label: Column | None
    positive: str | None
    random: Source | None
    random_flag: Column | None
    conversion: Column | None
    propensity: Column | None
    user_features: Source | None
    item_features: Source | None
    repeats: Literal["last", "first", "mean"] | None
    time: Column | None
    dates: Literal["day-first", "month-first"] | None
    id: Column | None
    group: Column | None
    drop: str | Sequence[Column] | None
    categories: str | Sequence[Column] | None
    subgroups: str | Sequence[Column] | None
    missing: str | Sequence[str] | Mapping[str, Any] | None
    decimal: Literal["point", "comma"] | None
    variable: Column | None
    value: Column | None
    outcomes: Source | None
    until: float | None
    steps: int | None
    counts: bool
    layer: str | None
    cells: Literal["rows", "columns"] | None


_SIDE_FILES = "random", "user_features", "item_features"
_KINDS = {
    "files": ("interactions (--user and --item)", {*Roles.model_fields, *_SIDE_FILES, "positive"}),
    "table": ("a table, with no --user or --item", {*TableRoles.model_fields, "outcomes"}),
    "counts": ("a count matrix (--counts)", {"counts", "layer", "cells"}),
}


def kind_of(given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Its key in an experiment's `source`, and the roles that were really given."""
    for name in given.keys() - Given.__annotations__.keys():
        raise ConfigError(f"There is no role {name!r}. {suggest(name, Given.__annotations__)}")
    roles = {name: value for name, value in given.items() if not _is_unset(value)}
    kind = (
        "counts" if "counts" in roles else "files" if roles.keys() & {"user", "item"} else "table"
    )
    for name in sorted(roles.keys() - _KINDS[kind][1]):
        home = next(what for what, names in _KINDS.values() if name in names)
        raise ConfigError(
            f"--{name.replace('_', '-')} is for {home}, and this is read as {_KINDS[kind][0]}. "
            "Change the roles."
        )
    return kind, roles


def read_given(data: Any, given: Mapping[str, Any]) -> tuple[Any, list[Table]]:
    """The data set, and the tables behind it."""
    kind, roles = kind_of(given)
    if kind == "counts":
        return counts.read_counts(data, roles.get("layer"), roles.get("cells")), []
    if kind == "table":
        if "label" not in roles:
            raise ConfigError(
                "Say what the columns are: --label for a table, --user and --item for a log, or "
                "--counts for a count matrix. `unskew check DATA` proposes roles."
            )
        outcomes = roles.pop("outcomes", None)
        return read_panel(data, TableRoles.parse(roles, "Column roles"), outcomes)
    if "user" not in roles:
        raise ConfigError(
            "A log needs --user. If it has no user ids, read it as a table: give its --label, "
            "and the item's column under --categories in place of --item."
        )
    positive, *others = (roles.pop(name, None) for name in ("positive", *_SIDE_FILES))
    read, tables = read_own(data, Roles.parse(roles, "Column roles"), *others)
    return prepare(read, positive), tables


def as_source(data: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """The same, as the `source` of an experiment file."""
    kind, roles = kind_of(given)
    roles.pop("counts", None)
    beside = {"positive": roles.pop("positive")} if kind == "files" and "positive" in roles else {}
    roles = {"log" if kind == "files" else "file": data} | roles
    return {kind: {name: _plain(value) for name, value in roles.items()}} | beside


def _is_unset(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, tuple | list) and not value)


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value.absolute())
    return list(value) if isinstance(value, tuple) else value
