"""What `unskew.value` finds."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from unskew.stats.estimate import Estimate
from unskew.stats.policy_value import PointEstimate


@dataclass(frozen=True)
class Support:
    """How well the log covers what the policy does."""

    rows: int
    effective_rows: float
    """How many unweighted rows would be as informative."""
    mean_weight: float
    """Near 1, if the propensities are right and the log tried all that the policy does."""
    largest_weight: float
    untried: float
    """The share of the policy's choices that the log never tried."""
    unspecified: float
    """The share of rows that the policy says nothing about. They keep the logging policy."""


@dataclass(frozen=True, repr=False)
class Valuation:
    """What a policy would earn: the mean label of a row, had that policy chosen the items.

    Examples:
        >>> shown = unskew.example("impressions")["week1"]
        >>> policy = shown[["item"]][:1].assign(probability=1)
        >>> roles = {"item": "item", "label": "click", "propensity": "propensity"}
        >>> found = unskew.value(shown, policy=policy, **roles)
        >>> found.lift.low <= found.lift.value <= found.lift.high
        True
    """

    outcome: Literal["gain", "no gain", "cannot tell"]
    value: Estimate
    logged: Estimate
    """The mean label under the logging policy."""
    lift: Estimate
    """The difference between the two."""
    estimators: dict[str, Estimate | PointEstimate]
    """The value by each estimator. `low` and `high` are None for those that are biased."""
    support: Support
    bounds_only: bool
    """Whether so much is untried that the intervals are bounds, and the points mean nothing."""
    gamma: float | None
    """For a gain: the factor by which the true odds of being shown would have to differ from the
    logged ones to undo it. None if there is no gain, or if no factor would."""
    gamma_low: float | None
    """The same for the lower end of the lift's interval."""
    on_random_rows: Estimate | None
    """The value again, from the random sample alone."""
    sentence: str
    confounding: str
    """The two gammas in words, for a gain."""
    problems: list[str]
    """Whatever weakens the estimate."""
    notes: list[str]
    """How the policy was read, and what is assumed."""

    @property
    def health(self) -> str:
        support = self.support
        return (
            f"The {support.rows:,} rows are worth {support.effective_rows:,.0f} unweighted ones. "
            f"The mean weight is {support.mean_weight:.2f} (it should be near 1), the largest is "
            f"{support.largest_weight:,.1f}, and {support.untried:.1%} of the policy "
            "was never tried."
        )

    def json(self) -> dict[str, Any]:
        """As `unskew value --json` prints it."""
        figures = {
            name: getattr(self, name) for name in ("value", "logged", "lift", "on_random_rows")
        }
        return (
            asdict(self)
            | {name: figure and figure.interval() for name, figure in figures.items()}
            | {"estimators": {name: e.interval() for name, e in self.estimators.items()}}
        )

    def __repr__(self) -> str:
        def line(name: str, e: Estimate, bounded: bool) -> str:
            return f"{name:<12}" + (f"between {e.low:.4f} and {e.high:.4f}" if bounded else str(e))

        figures = [
            line("Value", self.value, self.bounds_only),
            line("Logged", self.logged, False),
            line("Lift", self.lift, self.bounds_only),
            *([line("Random rows", self.on_random_rows, False)] if self.on_random_rows else []),
        ]
        said = [self.sentence, self.confounding, self.health, *self.problems, *self.notes]
        return "\n".join([*figures, "", *filter(None, dict.fromkeys(said))])
