"""A tipping-point analysis: how far the missing values must move to change a conclusion."""

from dataclasses import dataclass
from typing import Any

from unskew.results.coefficient import Coefficient
from unskew.stats.estimate import Estimate


@dataclass(frozen=True)
class Scenario:
    """The watched term, under one assumption about the missing values."""

    shifts: list[float]
    differences: list[float]
    """For each shifted column, the mean of its imputed values less that of its observed ones."""
    estimate: Coefficient
    planned: bool
    """False if it was tried only in the search for the tipping point."""


@dataclass(frozen=True)
class Tipping:
    """How far the missing values of one or two columns must move to change a conclusion."""

    term: str
    columns: list[str]
    units: list[str]
    """What each column's shift is measured in."""
    scenarios: list[Scenario]
    """In order of their shifts. For two columns they form a grid."""
    shifts: list[float] | None
    """The smallest that change the conclusion, one for each column. None if none tried does."""
    sentence: str
    warnings: list[str]
    ratio: str | None = None
    """What the term's exponential is called, if it is shown as that."""

    @property
    def unshifted(self) -> Coefficient:
        """The term's estimate if the values are missing at random."""
        return next(scenario.estimate for scenario in self.scenarios if not any(scenario.shifts))

    @property
    def summary(self) -> dict[str, Any]:
        """The analysis as `--json` prints it."""
        scenarios = [
            {"shifts": s.shifts, "differences": s.differences} | s.estimate.interval()
            for s in self.scenarios
        ]
        return {
            "term": self.term,
            "columns": self.columns,
            "shifts": self.shifts,
            "sentence": self.sentence,
            "scenarios": scenarios,
        }


def interval_margin(estimate: Estimate, side: int) -> float:
    """Return how far an interval is from leaving a `Coefficient.side`: negative once it has."""
    if side > 0:
        return estimate.low
    if side < 0:
        return -estimate.high
    return min(-estimate.low, estimate.high)
