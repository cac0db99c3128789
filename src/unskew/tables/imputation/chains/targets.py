"""A column whose gaps are to be drawn, and the values that it may take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.imputation.chains.shifts import Shift

_FEW_VALUES, _PILED_UP = 20, 0.005


@dataclass(frozen=True, eq=False)
class Target:
    column: int
    rows: np.ndarray
    """Its gaps."""
    donors: np.ndarray
    """The rows that its model learns from."""
    support: np.ndarray
    """Their distinct values, in order."""
    scale: str
    """"linear", "log" or "categories"."""
    open_ends: tuple[bool, bool]
    """Whether its lowest and its highest value could be passed, unlike a scale's or a top code."""
    whole: bool
    shift: np.ndarray | None
    """What is added to each gap's value or, as gaps × categories, to its log odds."""
    barred: np.ndarray | float
    """Gaps × categories: −∞ for an answer that would have skipped a question that the row has."""
    leaders: np.ndarray | None
    """If it is the same throughout a group: for each gap, the row whose value it takes."""

    def working(self, values: np.ndarray) -> np.ndarray:
        return np.log(values) if self.scale == "log" else values

    def plausible(self, drawn: np.ndarray, beyond: tuple[bool, bool]) -> np.ndarray:
        """From the working scale to observed values, or past them at the ends in `beyond`."""
        drawn, support = np.exp(drawn) if self.scale == "log" else drawn, self.support
        nearest = support[np.searchsorted(self._midpoints, drawn)]
        below = (drawn < support[0]) & (beyond[0] and self.open_ends[0])
        above = (drawn > support[-1]) & (beyond[1] and self.open_ends[1])
        free = self._floored(drawn.round() if self.whole else drawn)
        return np.where(below | above, free, nearest)

    def shifted(self, values: np.ndarray) -> np.ndarray:
        return values if self.shift is None else self._floored(values + self.shift)

    @cached_property
    def _midpoints(self) -> np.ndarray:
        return (self.support[1:] + self.support[:-1]) / 2

    def _floored(self, values: np.ndarray) -> np.ndarray:
        """A quantity that is never negative stays so, and keeps its logarithm."""
        if self.support[0] < 0:
            return values
        return np.maximum(values, self.support[0] / 2 if self.scale == "log" else 0)


def target_of(study: Study, column: int, scale: str, shifts: Sequence[Shift]) -> Target:
    rows, donors = np.flatnonzero(study.gaps[column]), study.donors(column)
    support, counts = np.unique(study.values[column, donors], return_counts=True)
    most = max(2, _PILED_UP * len(donors)) if len(support) > _FEW_VALUES else 0
    barred: np.ndarray | float = 0.0
    for skip in (skip for skip in study.skips if skip.gate == column):
        answers = study.values[skip.column, rows]
        answered = ~np.isnan(answers) & (answers != skip.implied)
        barred = barred + np.where(answered[:, None] & (support == skip.answer), -1e9, 0)
    leaders = None
    if study.groups is not None and describes_groups(study, column):
        leaders = np.zeros(len(study), int)
        leaders[study.groups[rows]] = rows
        leaders[study.groups[donors]] = donors
        leaders, donors = leaders[study.groups[rows]], np.unique(leaders[study.groups[donors]])
    added = [
        by_row if shift.level is None else np.outer(by_row, support == shift.level)
        for shift in shifts
        if shift.column == column and shift.delta
        for by_row in [shift.delta * shift.among(study)[rows]]
    ]
    return Target(
        column,
        rows,
        donors,
        support,
        scale,
        open_ends=(counts[0] <= most, counts[-1] <= most),
        whole=bool(np.all(support % 1 == 0)),
        shift=np.sum(added, 0) if added else None,
        barred=barred,
        leaders=leaders,
    )


def describes_groups(study: Study, column: int) -> bool:
    """Whether all of a group's rows agree on it, as a patient's visits do on the year of birth."""
    assert study.groups is not None
    known = ~np.isnan(study.values[column])
    groups, cells = study.groups[known], study.values[column, known]
    one = np.zeros(len(study))
    one[groups] = cells
    repeats = len(groups) - len(np.unique(groups))
    chance_of_agreeing = np.unique(cells, return_counts=True)[1].max(initial=0) / max(len(cells), 1)
    return bool(np.all(one[groups] == cells) and chance_of_agreeing**repeats < 1e-3)
