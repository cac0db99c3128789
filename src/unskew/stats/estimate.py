"""A figure with its uncertainty."""

from dataclasses import dataclass
from typing import TypeAlias

FEWEST_USERS = 30
"""With fewer, a percentile interval is too narrow to trust."""


@dataclass(frozen=True)
class Estimate:
    """A point estimate with the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float
    how: str
    """How the interval was made."""
    n: int
    """The number of independent units behind it, such as users."""

    def interval(self) -> dict[str, float]:
        """Return the form in which every JSON output gives a figure."""
        return {"value": self.value, "low": self.low, "high": self.high}

    def __str__(self) -> str:
        return f"{self.value:.4f} [{self.low:.4f}, {self.high:.4f}]"


Table: TypeAlias = dict[str, dict[str, Estimate]]
"""Estimates by method, then by metric."""


def intervals(table: Table) -> dict[str, dict[str, dict[str, float]]]:
    """Convert a table of estimates for JSON output."""
    return {
        method: {name: e.interval() for name, e in row.items()} for method, row in table.items()
    }
