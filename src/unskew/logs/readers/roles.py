"""The roles of a log's columns."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from unskew.io import Column, Conventions, Source
from unskew.io.columns import check_named_columns
from unskew.io.conventions import listed
from unskew.io.options import CellOptions
from unskew.logs.data import context_columns
from unskew.logs.data.observations import Goal
from unskew.logs.data.repeats import Repeats

_NO_COLUMNS = {"repeats", "goal", "context", *CellOptions.model_fields}


class LogRoles(CellOptions):
    user: Column | None = None
    item: Column
    label: Column | None = None
    conversion: Column | None = None
    propensity: Column | None = None
    random_flag: Column | None = None
    score: Column | None = None
    time: Column | None = None
    repeats: Repeats | None = None
    weight: Column | None = None
    goal: Goal | None = None
    position: Column | None = None
    context: Annotated[list[str], BeforeValidator(listed)] = Field([])

    @model_validator(mode="after")
    def _one_meaning_of_observed(self) -> Self:
        if self.conversion is not None and self.propensity is not None:
            raise ValueError(
                "a conversion is observed after a click, and a logged propensity is the chance of "
                "being shown, not clicked. Leave out the propensity; unskew then models clicks."
            )
        if self.conversion is not None and self.position is not None:
            raise ValueError(
                "a slot changes the chance of a click, and a conversion is modelled given the "
                "click. Leave out the position, or the conversion to model clicks."
            )
        details = {"conversion": self.conversion, "slot": self.position, "context": self.context}
        for name, column in details.items():
            if column and self.repeats:
                raise ValueError(f"each impression has its own {name}. Leave out repeats.")
        return self

    @property
    def conventions(self) -> Conventions:
        return Conventions(
            missing=self.missing,
            decimal=self.decimal,
            categories=self.categories,
            numbers=self.numbers,
        )

    def require_columns(self, *tables: Source | None) -> None:
        """Those that its options name, in the log or in its features."""
        named = {
            "--missing": self.missing,
            "--categories": self.categories,
            "--numbers": self.numbers,
            "--drop": self.drop,
        }
        check_named_columns(named, self.columns, *tables)

    @property
    def columns(self) -> dict[str, Column]:
        named = self.model_dump(include=set(LogRoles.model_fields) - _NO_COLUMNS, exclude_none=True)
        return named | context_columns.roles_of(self.context)
