"""The result of `unskew.plan`."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class SampleSize:
    """The random rows that show one difference, by a 95% interval, four times in five."""

    detect: float
    """The size of the difference."""
    rows: int | None
    """None if no number would do."""
    cost: int | None
    """The positives that are lost by showing those rows in place of logged ones. Without a random
    sample it is the most that can be lost. None for a log of positives, which has no rate."""
    sentence: str


@dataclass(frozen=True, repr=False)
class SamplePlan:
    """How many random rows each question takes, and what they cost.

    Examples:
        >>> roles = {"user": "user", "item": "item", "label": "stars", "positive": ">=4"}
        >>> unskew.plan(log, detect=0.02, **roles).sizes["log_loss"].rows
        910
    """

    sizes: dict[str, SampleSize]
    """Under `bias`, for a gap in the rate of positives. Under `log_loss` and, given two scores,
    `auc`, for a gain of one model over another."""
    logged_rate: float | None
    """The log's share of positives."""
    random_rate: float | None
    """That of the random rows so far."""
    random_rows: int
    """How many there are so far."""
    notes: list[str]
    """What the sizes assume, and how to collect the rows."""

    def json(self) -> dict[str, Any]:
        """Return the result as `unskew plan --json` prints it."""
        return asdict(self)

    def __repr__(self) -> str:
        return "\n".join([*(size.sentence for size in self.sizes.values()), "", *self.notes])
