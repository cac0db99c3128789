"""What a user says about a table's columns."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from unskew.config import Config
from unskew.io import Column
from unskew.io.measurements import Decimal
from unskew.io.times import DateOrder


def _listed(names: Any) -> Any:
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return [names] if isinstance(names, int) else names


def _sentinels(given: Any) -> Any:
    """From `COLUMN=VALUE` texts, or from a mapping to a value or a list of them."""
    if isinstance(given, dict):
        lists = (v if isinstance(v, list | tuple) else [v] for v in given.values())
        return {str(name): list(map(str, v)) for name, v in zip(given, lists, strict=True)}
    sentinels: dict[str, list[str]] = {}
    for entry in [given] if isinstance(given, str) else given:
        name, equals, value = str(entry).rpartition("=")
        if not equals:
            raise ValueError(f"cannot use {entry!r}. Write it like weight=-1, or *=-1 for all.")
        sentinels.setdefault(name.strip(), []).append(value.strip())
    return sentinels


Columns = Annotated[list[Column], BeforeValidator(_listed)]


class TableRoles(Config):
    label: Column | None = None
    positive: str | None = None
    classes: bool = False
    id: Column | None = None
    group: Column | None = None
    time: Column | None = None
    drop: Columns = Field([])
    categories: Columns = Field([])
    subgroups: Columns = Field([])
    missing: Annotated[dict[str, list[str]], BeforeValidator(_sentinels)] = Field({})
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    variable: Column | None = None
    value: Column | None = None
    until: float | None = Field(None, gt=0)
    steps: int | None = Field(None, ge=1, le=10_000)

    @model_validator(mode="after")
    def _events_are_complete(self) -> Self:
        about_events = self.variable, self.value, self.until, self.steps
        lacking = [
            f"--{r}" for r in ("id", "time", "variable", "value") if getattr(self, r) is None
        ]
        if lacking and any(given is not None for given in about_events):
            raise ValueError(f"a table of events also needs {' and '.join(lacking)}.")
        return self

    @model_validator(mode="after")
    def _one_kind_of_label(self) -> Self:
        if self.classes and self.positive is not None:
            raise ValueError("--positive makes two classes and --classes keeps all. Give one.")
        return self

    def columns(self, *roles: str) -> dict[str, Column]:
        return {role: getattr(self, role) for role in roles if getattr(self, role) is not None}
