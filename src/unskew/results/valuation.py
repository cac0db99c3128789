"""The result of off-policy evaluation by `unskew.value`."""

from dataclasses import asdict, dataclass
from typing import Any

from unskew.stats.estimate import Estimate
from unskew.stats.policy_value import PointEstimate
from unskew.stats.verdict import Outcome


@dataclass(frozen=True)
class Support:
    """How well the log covers what the policy does."""

    rows: int
    effective_rows: float
    """The effective sample size: how many unweighted rows would be as informative."""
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
        >>> lift = unskew.value(shown, policy=policy, **roles).lift
        >>> lift.low <= lift.value <= lift.high
        True
    """

    outcome: Outcome
    """One of "gain", "no gain" and "cannot tell"."""
    value: Estimate
    """The mean label under the policy."""
    logged: Estimate
    """The mean label under the logging policy."""
    lift: Estimate
    """`value` less `logged`."""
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
    """Whether to ship the policy, and what it would earn."""
    confounding: str
    """The two gammas in words, for a gain."""
    problems: list[str]
    """Whatever weakens the estimate."""
    notes: list[str]
    """How the policy was read, and what is assumed."""
    more_rows: int | None = None
    """If it cannot tell: how many more rows would, should the lift be as measured. None if no
    number would."""
    lists: dict[str, int | bool] | None = None
    """For a model: the keywords with which its `recommend` gives the lists that were valued."""

    @property
    def health(self) -> str:
        """The `support` in words."""
        support = self.support
        return (
            f"The {support.rows:,} rows are worth {support.effective_rows:,.0f} unweighted ones. "
            f"The mean weight is {support.mean_weight:.2f} (it should be near 1), the largest is "
            f"{support.largest_weight:,.1f}, and {support.untried:.1%} of the policy "
            "was never tried."
        )

    @property
    def further_problems(self) -> list[str]:
        """The `problems` that the `sentence` does not already give as its reason."""
        return [problem for problem in self.problems if problem[1:] not in self.sentence]

    def json(self) -> dict[str, Any]:
        """Return the result as `unskew value --json` prints it."""
        document = asdict(self)
        document["value"] = self.value.interval()
        document["logged"] = self.logged.interval()
        document["lift"] = self.lift.interval()
        if self.on_random_rows:
            document["on_random_rows"] = self.on_random_rows.interval()
        document["estimators"] = {
            name: estimate.interval() for name, estimate in self.estimators.items()
        }
        return document

    def __repr__(self) -> str:
        lines = [
            _line("Value", self.value, self.bounds_only),
            _line("Logged", self.logged),
            _line("Lift", self.lift, self.bounds_only),
        ]
        if self.on_random_rows:
            lines.append(_line("Random rows", self.on_random_rows))

        sentences = [self.confounding, self.health, *self.further_problems, *self.notes]
        distinct = [sentence for sentence in dict.fromkeys(sentences) if sentence]
        return "\n".join([self.sentence, "", *lines, "", *distinct])


def _line(name: str, estimate: Estimate, bounds_only: bool = False) -> str:
    if bounds_only:
        return f"{name:<12}between {estimate.low:.4f} and {estimate.high:.4f}"
    return f"{name:<12}{estimate}"
