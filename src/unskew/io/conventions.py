"""What a user says about cells, and what a model keeps so as to read more rows alike."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from unskew.config import Config
from unskew.io.cells import Decimal
from unskew.io.header import Column, plain

__all__ = ["EVERY", "Columns", "Conventions", "Decimal", "Sentinels", "listed"]

EVERY = "*"


def listed(names: Any) -> Any:
    """Accept a list, a position, or names with commas between them."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    if isinstance(names, int):
        return [names]
    return names


def _sentinels(option: Any) -> Any:
    """Accept `COLUMN=VALUE` texts, or a mapping to a value or a list of them."""
    sentinels: dict[str, list[str]] = {}
    if isinstance(option, dict):
        for column, values in option.items():
            if not isinstance(values, list | tuple):
                values = [values]
            sentinels[str(column)] = list(map(str, values))
        return sentinels
    if isinstance(option, str):
        option = [option]
    for entry in option:
        name, equals, value = str(entry).rpartition("=")
        if not equals:
            raise ValueError(f"cannot use {entry!r}. Write it like weight=-1, or *=-1 for all.")
        sentinels.setdefault(name.strip(), []).append(value.strip())
    return sentinels


Columns = Annotated[list[Column], BeforeValidator(listed)]
Sentinels = Annotated[dict[str, list[str]], BeforeValidator(_sentinels)]


class Conventions(Config):
    missing: Sentinels = Field({})
    """The values that stand for a gap, under a column's header, position or role."""
    decimal: Decimal | None = None
    categories: Columns = Field([])
    """Columns whose numbers are codes."""
    numbers: Columns = Field([])
    """Columns whose numbers are values as they stand, though they look like codes."""
    width: int | None = None
    """For training rows that had no header, how many columns they had."""

    def sentinels(self, *names: Column) -> list[str]:
        """Of the column that goes by these names."""
        keys = {plain(str(name)) for name in names}
        lists = (values for column, values in self.missing.items() if plain(column) in keys)
        return [value for values in lists for value in values]
