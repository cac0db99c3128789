"""Put a policy's value in words, and in the units of the log's reward."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.data.observations import Observations
from unskew.stats.estimate import Estimate
from unskew.stats.verdict import Outcome

_DECISIONS = {
    "gain": "Ship it.",
    "no gain": "Do not ship it.",
    "cannot tell": "Cannot tell whether to ship it.",
}


@dataclass(frozen=True)
class Reward:
    """How a mean reward is quoted: times `scale`, and followed by `unit`."""

    scale: int
    unit: str

    @classmethod
    def of(cls, data: Observations) -> Self:
        label = (data.context.columns or {}).get("label")
        if not np.isin(data.log.targets, (0, 1)).all():
            name = f"in “{label}”" if isinstance(label, str) else "in rewards"
            return cls(1, f"{name} per impression")

        events = "clicks" if "click" in str(label).casefold() else "positives"
        scale = 100 if data.log.targets.mean() >= 0.01 else 10_000
        return cls(scale, f"{events} per {scale:,} impressions")


def describe_outcome(
    outcome: Outcome,
    reward: Reward,
    value: Estimate,
    logged: Estimate,
    lift: Estimate,
    bounds_only: bool,
) -> str:
    """Say whether to ship the policy, and what it would earn."""
    # Enough decimals for three digits of the logged mean, and for two of the lift's interval.
    sizes = abs(logged.value) / 100, (lift.high - lift.low) / 10
    finest = reward.scale * min((size for size in sizes if size > 1e-9), default=0.01)
    decimals = max(0, -math.floor(math.log10(finest)))

    def quoted(figure: float, sign: str = "") -> str:
        return f"{reward.scale * figure:{sign},.{decimals}f}"

    ends = f"{quoted(lift.low, '+')} to {quoted(lift.high, '+')}"
    if bounds_only:
        earns = f"between {quoted(value.low)} and {quoted(value.high)}"
        change = f"The log never tried much of it, so the lift is anywhere from {ends}."
    else:
        earns = quoted(value.value)
        change = f"That is a lift of {quoted(lift.value, '+')} (95% interval {ends})."
    return (
        f"{_DECISIONS[outcome]} The policy would earn {earns} {reward.unit}, where the log earned "
        f"{quoted(logged.value)}. {change}"
    )


def describe_sensitivity(gamma: float | None, gamma_low: float | None) -> str:
    """Say how wrong the propensities would have to be to undo a gain."""
    if gamma is None:
        return "No error in the logged propensities, however large, would undo that gain."
    doubt = ""
    if gamma_low:
        doubt = f", and a factor of {gamma_low:.2f} would put it in doubt"
    return (
        "This trusts the logged propensities. If something unlogged changed items' odds of being "
        f"shown by a factor of {gamma:.2f}, the gain could vanish{doubt}."
    )
