"""A user's assumption about how missing values differ from observed ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from unskew.errors import ConfigError
from unskew.tables.data.study import Study

_BRACKETS = r"\s*\[([^][]+)\]"


@dataclass(frozen=True)
class Shift:
    """How far a column's missing values lie above what the observed ones suggest."""

    name: str
    column: int
    delta: float
    """In the column's units or, for a category, in the log odds of `level`."""
    level: float | None = None
    subgroup: tuple[int, float] | None = None
    """A column and its value, if only such rows are shifted."""

    def among(self, study: Study) -> np.ndarray:
        if self.subgroup is None:
            return np.ones(len(study), np.bool_)
        return study.values[self.subgroup[0]] == self.subgroup[1]

    def measured(self, values: np.ndarray) -> np.ndarray:
        """What it moves the mean of: the values, or whether they are `level`."""
        return values if self.level is None else values == self.level


def shift_of(
    text: str, delta: float, study: Study, scales: Mapping[int, str], asker: str = "--shift"
) -> Shift:
    """From `weight`, `stage[severe]` or `weight[arm=treated]`."""
    # A column may have brackets of its own, as in "weight [kg]".
    own = [name for name in study.names if text.strip().casefold().startswith(name.casefold())]
    name = max(own, key=len, default="")
    if not name or not re.fullmatch(f"({_BRACKETS})*", text.strip()[len(name) :]):
        name = re.sub(_BRACKETS, "", text)
    column, level, subgroup = study.place(name, asker), None, None
    for option in re.findall(_BRACKETS, text.strip()[len(name) :]):
        other, equals, value = option.partition("=")
        if equals:
            gate = study.place(other, asker)
            subgroup = gate, study.code(gate, value.lstrip("="), asker)
        else:
            level = study.code(column, option, asker)
    answers, name = np.unique(study.values[column, study.donors(column)]), study.names[column]
    if len(answers) < 2:
        raise ConfigError(f"{asker} names {name!r}, which has too few observed values to go by.")
    if scales[column] != "categories" and level is not None:
        raise ConfigError(f"{asker}: {name!r} is a number, and has no categories. Write {name}.")
    if scales[column] == "categories" and level is None:
        if len(answers) > 2:
            example = f"{name}[{study.spelt(column, answers[-1])}]"
            raise ConfigError(f"{asker}: say which category is shifted, as in {example!r}.")
        level = float(answers[-1])
    shift = Shift(text.strip(), column, delta, level, subgroup)
    if not np.any(study.gaps[column] & shift.among(study)):
        raise ConfigError(f"{asker} names {text.strip()!r}, which has no gaps to shift.")
    if not shift.among(study)[study.donors(column)].any():
        raise ConfigError(f"{asker} names {text.strip()!r}, which is never observed.")
    return shift
