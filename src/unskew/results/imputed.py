"""The result of filling a table or a count matrix."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class DrawnColumn:
    """A summary of the values that multiple imputation drew for one column."""

    name: str
    gaps: int
    observed_mean: float | None
    """None for a column of text."""
    imputed_mean: float | None
    settled: bool
    """False if the chains were still drifting when they stopped."""
    trace: list[list[float]]
    """For each chain, the mean of what it drew at each iteration."""
    bins: list[str] | list[float]
    """The commonest categories, or the edges of a histogram."""
    observed: list[float]
    """The share of the observed values in each bin."""
    imputed: list[float]
    """The share of the imputed values in each bin."""

    @property
    def is_categorical(self) -> bool:
        """Whether `bins` holds categories. A histogram has one more edge than it has bins."""
        return len(self.bins) == len(self.observed)

    @property
    def summary(self) -> dict[str, Any]:
        """The column as `--json` prints it."""
        return {
            "gaps": self.gaps,
            "observed_mean": self.observed_mean,
            "imputed_mean": self.imputed_mean,
            "settled": self.settled,
        }


@dataclass(frozen=True, eq=False)
class Imputed:
    """The result of `unskew.impute`."""

    values: Any
    """The input in its own form, with its gaps filled. None if it was written to `out`.

    With `draws`, the completed tables are stacked, under the columns `.imp` and `.id`.
    """
    filled: Any
    """For a table, a frame that is true at each cell of the input that was filled."""
    facts: dict[str, Any]
    """What was done, as `--json` prints it. Its `sentence` says so in words."""
    drawn: list[DrawnColumn] = field(default_factory=list, repr=False)
    """With `draws`, each column's traces, and its observed against its imputed values."""
