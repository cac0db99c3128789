"""Delta adjustments: a user's assumptions about how missing values differ from observed ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unskew.errors import ConfigError
from unskew.tables.data.study import Study
from unskew.tables.formulas.factors import Scale

_QUALIFIER = r"\s*\[([^][]+)\]"


class Subgroup(NamedTuple):
    """The rows in which a column has one value."""

    column: int
    value: float


@dataclass(frozen=True, kw_only=True)
class Shift:
    """A delta adjustment: how far a column's missing values lie above their MAR imputations."""

    name: str
    """As the user wrote it."""
    column: int
    delta: float
    """In the column's units or, for a categorical column, in the log odds of `level`."""
    level: float | None = None
    subgroup: Subgroup | None = None
    """The rows that are shifted. None for all rows."""

    def row_mask(self, study: Study) -> np.ndarray:
        """Return which rows are in the subgroup."""
        if self.subgroup is None:
            return np.ones(len(study), np.bool_)
        return study.values[self.subgroup.column] == self.subgroup.value

    def mean(self, values: np.ndarray) -> float:
        """Return the mean of `values` or, for a categorical column, the share that is `level`."""
        if self.level is None:
            return float(values.mean())
        return float((values == self.level).mean())


def parse_shift(
    text: str, delta: float, study: Study, scales: Mapping[int, Scale], flag: str = "--shift"
) -> Shift:
    """Parse `weight`, `stage[severe]` or `weight[arm=treated]`. Errors name the `flag`."""
    name = _column_name(text, study)
    column = study.column_index(name, flag)
    text = text.strip()

    level = None
    subgroup = None
    for qualifier in re.findall(_QUALIFIER, text[len(name) :]):
        if "=" in qualifier:
            subgroup_name, _, value = qualifier.partition("=")
            subgroup_column = study.column_index(subgroup_name, flag)
            code = study.code(subgroup_column, value.lstrip("="), flag)
            subgroup = Subgroup(subgroup_column, code)
        else:
            level = study.code(column, qualifier, flag)
    level = _resolve_level(study, column, scales, level, flag)

    shift = Shift(name=text, column=column, delta=delta, level=level, subgroup=subgroup)
    in_subgroup = shift.row_mask(study)
    if not np.any(study.gaps[column] & in_subgroup):
        raise ConfigError(f"{flag} names {text!r}, which has no gaps to shift.")
    if not in_subgroup[study.observed_rows(column)].any():
        raise ConfigError(f"{flag} names {text!r}, which is never observed.")
    return shift


def _column_name(text: str, study: Study) -> str:
    """Return the text before the qualifiers. A name may have brackets too: "weight [kg]"."""
    stripped = text.strip()
    prefixes = [name for name in study.names if stripped.casefold().startswith(name.casefold())]
    name = max(prefixes, key=len, default="")
    if name and re.fullmatch(f"({_QUALIFIER})*", stripped[len(name) :]):
        return name
    return re.sub(_QUALIFIER, "", text)


def _resolve_level(
    study: Study, column: int, scales: Mapping[int, Scale], level: float | None, flag: str
) -> float | None:
    """Return the level whose log odds are shifted. For a binary column, it defaults to the last."""
    name = study.names[column]
    observed = np.unique(study.values[column, study.observed_rows(column)])
    if len(observed) < 2:
        raise ConfigError(f"{flag} names {name!r}, which has too few observed values to go by.")

    if scales[column] != "categorical":
        if level is not None:
            raise ConfigError(f"{flag}: {name!r} is a number, and has no categories. Write {name}.")
        return None
    if level is not None:
        return level
    if len(observed) > 2:
        example = f"{name}[{study.format_value(column, observed[-1])}]"
        raise ConfigError(f"{flag}: say which category is shifted, as in {example!r}.")
    return float(observed[-1])
