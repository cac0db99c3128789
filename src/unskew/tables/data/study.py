"""A table in the form that inference works on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from unskew.errors import DataError, suggest
from unskew.io import cells
from unskew.io.cells import level_key
from unskew.stats.survey import SurveyDesign

ColumnValues: TypeAlias = np.ndarray | Mapping[int, np.ndarray]
"""Each column's values, indexed by the column's position. Their shapes broadcast together."""


class Bounds(NamedTuple):
    """The range of a column's possible values. An open end is infinite."""

    low: float
    high: float


@dataclass(frozen=True)
class Derivation:
    """A column that follows from others. Its gaps are computed, and never drawn."""

    sources: frozenset[int]
    compute: Callable[[ColumnValues], np.ndarray]


@dataclass(frozen=True)
class Skip:
    """A question that is not asked of the rows where `gate` has the value `answer`."""

    column: int
    gate: int
    answer: float
    implied: float = np.nan
    """What the question would have got there. NaN where it does not apply at all."""


@dataclass(frozen=True, eq=False)
class Study:
    names: list[str]
    levels: list[list[str] | None]
    """For each column, the categories that its values are positions in. None for numbers."""
    values: np.ndarray
    """Columns × rows, with NaN for an empty cell."""
    skips: tuple[Skip, ...] = ()
    groups: np.ndarray | None = None
    """Each row's cluster, as a code from 0."""
    weights: np.ndarray | None = None
    strata: np.ndarray | None = None
    """Each row's stratum, as a code from 0."""
    answers: Mapping[int, Mapping[float, str]] = field(default_factory=dict)
    """For columns of yes and no, which count as 1 and 0, the user's own words."""
    persons: np.ndarray | None = None
    """Whose row each is, as a code from 0. These are the clusters, unless ids repeat in those."""
    ordered: frozenset[int] = frozenset()
    """The columns whose categories run from low to high."""
    bounds: Mapping[int, Bounds] = field(default_factory=dict)
    """Those that the user stated."""
    limits: Mapping[int, np.ndarray] = field(default_factory=dict)
    """For a column with cells such as <5, which are gaps: rows × the two ends of each value."""
    derivations: Mapping[int, Derivation] = field(default_factory=dict)
    censoring: Mapping[int, np.ndarray] = field(default_factory=dict)
    """For a column whose cells such as <5 still count as their limit: its `Measurements.bounds`."""

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            values=self.values[:, rows],
            groups=_recoded(self.groups, rows),
            persons=_recoded(self.persons, rows),
            strata=_recoded(self.strata, rows),
            weights=None if self.weights is None else self.weights[rows],
            limits={column: ends[rows] for column, ends in self.limits.items()},
            censoring={column: sides[rows] for column, sides in self.censoring.items()},
        )

    @property
    def survey_design(self) -> SurveyDesign:
        return SurveyDesign.of(len(self), self.groups, self.strata)

    def with_strata(self, names: np.ndarray, where: str) -> Self:
        """Nest the clusters in these strata. Many surveys number them afresh in each."""
        distinct, strata = np.unique(names, return_inverse=True)
        study = replace(
            self,
            strata=strata,
            groups=_nested(self.groups, strata),
            persons=_nested(self.persons, strata),
        )
        sizes = study.survey_design.sizes
        if sizes.min() < 2:
            unit = "row" if self.groups is None else "cluster"
            raise DataError(
                f"{where}: the stratum {str(distinct[sizes.argmin()])!r} has a single {unit}, "
                "which shows nothing of its variance. Merge it with a similar stratum."
            )
        return study

    def with_column(self, name: str, values: np.ndarray) -> Self:
        """Return the study with one more column of numbers, after the others."""
        return replace(
            self,
            names=[*self.names, name],
            levels=[*self.levels, None],
            values=np.r_[self.values, values[None]],
        )

    def column_index(self, name: str, asker: str) -> int:
        """The column that `asker`, such as "--shift", names."""
        keys = [level_key(header) for header in self.names]
        if level_key(name) not in keys:
            raise DataError(
                f"{asker} names {name.strip()!r}, which is not among the table's variables. "
                f"{suggest(name, self.names)}"
            )
        return keys.index(level_key(name))

    def code(self, column: int, text: str, asker: str) -> float:
        """The observed value that a user means by `text`."""
        if (levels := self.levels[column]) is None:
            value = cells.parse([text])[0][0]
        else:
            keys = {level_key(level): at for at, level in enumerate(levels)}
            value = keys.get(level_key(text), np.nan)
        if value not in self.support[column]:
            known = suggest(
                text, (self.format_value(column, seen) for seen in self.support[column])
            )
            raise DataError(f"{asker}: {self.names[column]!r} is never {text.strip()!r}. {known}")
        return float(value)

    def format_value(self, column: int, value: float) -> str:
        if (levels := self.levels[column]) is not None:
            return levels[int(value)]
        number = f"{value:.7g}" if value % 1 else f"{value:.0f}"
        return self.answers.get(column, {}).get(value, number)

    def format_columns(self, columns: Iterable[int]) -> str:
        return ", ".join(repr(self.names[column]) for column in columns)

    @cached_property
    def support(self) -> list[np.ndarray]:
        """Each column's distinct observed values, in order."""
        return [np.unique(column[~np.isnan(column)]) for column in self.values]

    @cached_property
    def is_skipped(self) -> np.ndarray:
        """The cells of skipped questions."""
        unasked = np.zeros(self.values.shape, np.bool_)
        for skip in self.skips:
            unasked[skip.column] |= self.values[skip.gate] == skip.answer
        return unasked

    @cached_property
    def gaps(self) -> np.ndarray:
        """The empty cells that have a value which nobody saw."""
        return np.isnan(self.values) & ~self.is_skipped

    def is_censored(self, column: int) -> np.ndarray:
        """The rows whose value is known only to lie beyond a limit."""
        if column not in self.limits:
            return np.zeros(len(self), np.bool_)
        return np.isfinite(self.limits[column]).any(1)

    def observed_rows(self, column: int) -> np.ndarray:
        """The rows that were asked, and answered."""
        return np.flatnonzero(~(self.gaps[column] | self.is_skipped[column]))

    def with_skips_applied(self, values: np.ndarray) -> np.ndarray:
        """Where `values` has a gate that skips an empty cell, give that cell its implied answer."""
        for skip in self.skips:
            skipped = (values[skip.gate] == skip.answer) & np.isnan(self.values[skip.column])
            values[skip.column, skipped] = skip.implied
        return values

    def with_derived(self, values: np.ndarray) -> np.ndarray:
        """Compute, in place, the empty cells of derived columns whose sources `values` has."""
        for column, derivation in self.derivations.items():
            is_empty = np.isnan(values[column])
            values[column, is_empty] = derivation.compute(values)[is_empty]
        return values


def _nested(codes: np.ndarray | None, strata: np.ndarray) -> np.ndarray | None:
    if codes is None:
        return None
    return np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]


def _recoded(codes: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    if codes is None:
        return None
    return np.unique(codes[rows], return_inverse=True)[1]
