"""What a user says about a table's columns."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from unskew.io import Column, Conventions
from unskew.io.conventions import EVERY, Columns
from unskew.io.options import CellOptions
from unskew.io.threshold import as_text


class TableRoles(CellOptions):
    label: Column | None = None
    positive: Annotated[str, BeforeValidator(as_text)] | None = None
    classes: bool = False
    id: Column | None = None
    group: Column | None = None
    time: Column | None = None
    weight: Column | None = None
    random_flag: Column | None = None
    score: Column | None = None
    subgroups: Columns = Field([])
    variable: Column | None = None
    value: Column | None = None
    start: str | None = None
    until: float | None = Field(None, gt=0)
    steps: int | None = Field(None, ge=1, le=10_000)

    @model_validator(mode="after")
    def _events_are_complete(self) -> Self:
        about_events = self.variable, self.value, self.start, self.until, self.steps
        lacking = [f"--{r}" for r in ("id", "time", "variable") if getattr(self, r) is None]
        if lacking and any(given is not None for given in about_events):
            raise ValueError(f"a table of events also needs {' and '.join(lacking)}.")
        return self

    @model_validator(mode="after")
    def _one_kind_of_label(self) -> Self:
        if self.classes and self.positive is not None:
            raise ValueError("--positive makes two classes and --classes keeps all. Give one.")
        return self

    @property
    def conventions(self) -> Conventions:
        """For the columns that have a role. `*=-1` spares them, since -1 may be a class."""
        named = {column: values for column, values in self.missing.items() if column != EVERY}
        return Conventions(missing=named, decimal=self.decimal)

    def columns(self, *roles: str) -> dict[str, Column]:
        return {role: getattr(self, role) for role in roles if getattr(self, role) is not None}
