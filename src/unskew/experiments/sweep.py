"""Run one experiment for each of several values of one key."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from unskew.config import Config, with_dotted


class Sweep(Config):
    """The `sweep` section of an experiment file."""

    key: str
    """The key to vary, dotted as in `split.random_train`."""
    values: list[bool | int | float | str] = Field(min_length=2)

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        if len(self.points("")) < len(self.values):
            raise ValueError("two of its values are the same, or differ only in punctuation.")
        return self

    def points(self, name: str) -> dict[str, bool | int | float | str]:
        """Return each value under the name of the experiment that runs it."""
        return {f"{name}-" + re.sub(r"[^\w-]", "_", str(value)): value for value in self.values}

    def experiments(self, name: str, values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Expand an experiment's keys into those of each point's experiment, by its name."""
        return {
            point: with_dotted(values, {self.key: value, "name": point, "sweep": None})
            for point, value in self.points(name).items()
        }
