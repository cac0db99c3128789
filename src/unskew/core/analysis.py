"""What a user asks of a table with gaps: how to draw them, and which regression to pool."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from unskew.config import Config


def _pairs(given: Any) -> Any:
    """From a mapping, or from `COLUMN=DELTA` texts."""
    if isinstance(given, Mapping):
        return [(str(name), delta) for name, delta in given.items()]
    entries = _listed(given)
    for entry in (entry for entry in entries if isinstance(entry, str) and "=" not in entry):
        raise ValueError(f"cannot use {entry!r}. Write it like weight=5.")
    return [entry.rpartition("=")[::2] if isinstance(entry, str) else entry for entry in entries]


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


_Texts = Annotated[list[str], BeforeValidator(_listed)]


class Imputation(Config):
    """The options of multiple imputation. docs/inference.md describes each."""

    draws: int = Field(20, ge=1, le=1000)
    iterations: int = Field(10, ge=1, le=1000)
    seed: NonNegativeInt = 0
    formula: str | None = None
    family: str | None = None
    shift: Annotated[list[tuple[str, float]], BeforeValidator(_pairs)] = Field([])
    skip: _Texts = Field([])


class Analysis(Imputation):
    """The options of `unskew estimate`, and the `analysis` section of an experiment file."""

    formula: str
    draws: int = Field(20, ge=2, le=1000)
    weight: str | None = None
    tipping: _Texts = Field([], max_length=2)
    term: str | None = None
    selection: str | None = None

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.term and not self.tipping:
            raise ValueError("--term is the term that --tipping watches. Give --tipping COLUMN.")
        if self.selection and (self.shift or self.tipping or self.weight):
            raise ValueError(
                "--selection estimates what --shift and --tipping assume, and takes no --weight. "
                "Leave them out."
            )
        return self
