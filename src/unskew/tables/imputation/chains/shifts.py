"""Delta adjustments: a user's assumptions about how missing values differ from observed ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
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
    is_ordinal: bool = False
    """Whether `delta` is in the log odds of each category against the one below it."""
    rows: np.ndarray | None = field(default=None, compare=False)
    """Marks the only rows that may be shifted, if not all may."""
    after_dropout: bool = False
    """If so, it is added to the finished imputations, and no other visit is drawn given it."""

    @property
    def in_log_odds(self) -> bool:
        return self.level is not None or self.is_ordinal

    def shifted_rows(self, study: Study) -> np.ndarray:
        """Return the rows whose gaps are shifted. A value beyond a limit is not."""
        is_shifted = self.row_mask(study) & study.gaps[self.column]
        is_shifted &= ~study.is_censored(self.column)
        if self.rows is None:
            return is_shifted
        return is_shifted & self.rows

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
    if column in study.derivations:
        sources = study.format_columns(study.derivations[column].sources)
        raise ConfigError(f"{flag} names {name!r}, which is derived. Shift one of {sources}.")

    level = None
    subgroup = None
    for qualifier in re.findall(_QUALIFIER, text[len(name) :]):
        if "=" in qualifier:
            if subgroup is not None:
                raise ConfigError(f"{flag} {text!r} has two conditions. Give only one.")
            subgroup_name, _, value = qualifier.partition("=")
            subgroup_column = study.column_index(subgroup_name, flag)
            code = study.code(subgroup_column, value.lstrip("="), flag)
            subgroup = Subgroup(subgroup_column, code)
        else:
            level = study.code(column, qualifier, flag)
    level = _resolve_level(study, column, scales, level, flag)

    is_ordinal = level is None and scales[column] == "categorical"
    shift = Shift(
        name=text, column=column, delta=delta, level=level, subgroup=subgroup, is_ordinal=is_ordinal
    )
    in_subgroup = shift.row_mask(study)
    if not shift.shifted_rows(study).any():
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
    """Return the level whose log odds are shifted. For a binary column, it defaults to the last.

    Return None for a number, and for ordered categories that are shifted as a whole.
    """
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
        if column in study.ordered or study.levels[column] is None:
            return None
        example = f"{name}[{study.format_value(column, observed[-1])}]"
        raise ConfigError(
            f"{flag}: say which category is shifted, as in {example!r}. Or give their order, as in "
            f"--bounds '{name}=low<mid<high'."
        )
    return float(observed[-1])
