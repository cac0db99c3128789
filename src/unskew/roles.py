"""The roles that a user gives to columns and files, as keywords of the Python API."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, ParamSpec, TypedDict, TypeVar

from unskew.io import Column, Source

P = ParamSpec("P")
R = TypeVar("R")


class Roles(TypedDict, total=False):
    """The roles, as keywords. docs/reference.md describes each."""

    user: Column | None
    item: Column | None
    label: Column | None
    positive: str | None
    random: Source | None
    random_flag: Column | None
    score: Column | None
    conversion: Column | None
    propensity: Column | None
    position: Column | None
    context: str | Sequence[Column] | None
    weight: Column | None
    goal: Literal["picked", "liked"] | None
    user_features: Source | None
    item_features: Source | None
    repeats: Literal["last", "first", "mean"] | None
    time: Column | None
    dates: Literal["day-first", "month-first"] | None
    id: Column | None
    group: Column | None
    classes: bool
    drop: str | Sequence[Column] | None
    categories: str | Sequence[Column] | None
    numbers: str | Sequence[Column] | None
    subgroups: str | Sequence[Column] | None
    missing: str | Sequence[str] | Mapping[str, Any] | None
    decimal: Literal["point", "comma"] | None
    encoding: str | None
    separator: str | None
    sheet: str | int | None
    variable: Column | None
    value: Column | None
    outcomes: Source | None
    start: str | None
    until: float | None
    steps: int | None
    counts: bool
    layer: str | None
    batch: str | None
    cells: Literal["rows", "columns"] | None


def with_role_signature(function: Callable[P, R]) -> Callable[P, R]:
    """Spell `**roles` out in a function's signature, so that help() and notebooks list them."""
    signature = inspect.signature(function)
    named = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    roles = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
        for name, hint in Roles.__annotations__.items()
        if name not in signature.parameters
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *roles])
    return function
