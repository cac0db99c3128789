"""What a user says about cells, and what a model keeps so as to read more rows alike."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BeforeValidator, Field

from unskew.config import Config
from unskew.io.header import Column, plain

EVERY = "*"


def listed(names: Any) -> Any:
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


Columns = Annotated[list[Column], BeforeValidator(listed)]
Sentinels = Annotated[dict[str, list[str]], BeforeValidator(_sentinels)]
Decimal: TypeAlias = Literal["point", "comma"]


class Conventions(Config):
    missing: Sentinels = Field({})
    """The values that stand for a gap, under a column's header, position or role."""
    decimal: Decimal | None = None
    categories: Columns = Field([])
    """Columns whose numbers are codes."""
    width: int | None = None
    """For training rows that had no header, how many columns they had."""

    def sentinels(self, *names: Column) -> list[str]:
        """Of the column that goes by these names."""
        keys = {plain(str(name)) for name in names}
        return [value for key, own in self.missing.items() if plain(key) in keys for value in own]
