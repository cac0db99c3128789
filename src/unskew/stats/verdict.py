"""The verdict's rule: whether one method beats another, judged from a paired interval."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from unskew.stats import power
from unskew.stats.bootstrap import Resampled
from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.metrics import Metric

_MARGIN = 0.005
"""A gain below this share of the baseline's figure is too small to matter."""

Outcome: TypeAlias = Literal["gain", "no gain", "cannot tell"]


def can_judge(paired: Resampled) -> bool:
    """Whether a paired difference is defined, and rests on enough users for an interval."""
    return bool(np.isfinite(paired.value) and paired.users.sum() >= FEWEST_USERS)


def outcome_of(gain: Estimate, baseline: float, tolerance: float = 0) -> Outcome:
    """Classify a gain by its interval: above zero, below any gain that matters, or neither.

    `baseline` is the figure that the gain is over. A gain must exceed the share `tolerance` of it.
    """
    if gain.low > tolerance * abs(baseline):
        return "gain"
    if gain.high < _MARGIN * abs(baseline):
        return "no gain"
    return "cannot tell"


def growth_to_tell(gain: Estimate, standard_error: float, baseline: float) -> float:
    """Return the factor by which the rows must grow to reach the nearer outcome.

    The true gain is taken to lie between the ends of `gain`, which may be one point.
    """
    distance = max(gain.low, _MARGIN * abs(baseline) - gain.high)
    if distance <= 0:  # no gain at all, over a baseline of 0
        distance = standard_error or 1
    return power.growth_to_detect(distance, standard_error)


def merit(value: float, metric: Metric) -> float:
    """Orient a metric's value so that higher is better. An undefined value ranks last."""
    if np.isnan(value):
        return -np.inf
    if metric.higher_is_better:
        return value
    return -value


@dataclass(frozen=True)
class Verdict:
    """The result of testing one method against a baseline."""

    outcome: Outcome
    method: str | None
    baseline: str | None
    metric: str
    gain: Estimate | None
    """Positive when the method is better, whichever way the metric runs."""
    sentence: str
    detectable_gain: float | None = None
    """The smallest true gain that these test rows would reveal four times in five."""
    level: Estimate | None = None
    """The part of the gain over the uncalibrated baseline that recalibration gives anyone.

    Only a loss on a random sample has it, and `gain` is then over the recalibrated baseline.
    """
    order: Estimate | None = None
    """The other part: what is left when both are recalibrated, which needs a better model."""
    more_rows: int | None = None
    """If it cannot tell: how many more test rows would, should the gain be as measured."""

    @classmethod
    def between(
        cls,
        method: str,
        baseline: str,
        by: Metric,
        of: dict[str, Resampled],
        unit: str = "users",
        *,
        rows: int | None = None,
        gain: Estimate | None = None,
    ) -> Self:
        """Judge a paired difference on so many test `rows`. `gain` replaces its own interval."""
        paired = of[method].gain_over(of[baseline], by.higher_is_better)
        if np.isnan(paired.value):
            reason = f"{by.title} is undefined on these test rows"
            return cls.inconclusive(method, baseline, by.name, reason)
        gain = gain or paired.estimate(unit)
        if gain.n < FEWEST_USERS:
            reason = f"the test rows hold {gain.n} {unit}, and an interval needs {FEWEST_USERS}"
            too_few = cls.inconclusive(method, baseline, by.name, reason)
            remedy = f"It takes at least {FEWEST_USERS - gain.n} more."
            return replace(too_few, sentence=f"{too_few.sentence} {remedy}")

        size = f"its {by.title} is {in_words(gain, by)}"
        inconclusive = cls.inconclusive(method, baseline, by.name, size)
        inconclusive = replace(
            inconclusive, gain=gain, detectable_gain=power.DETECTABLE * paired.standard_error
        )
        outcome = outcome_of(gain, of[baseline].value)
        if outcome == "gain":
            return replace(
                inconclusive, outcome="gain", sentence=f"{method} beats {baseline}: {size}."
            )
        if outcome == "no gain":
            sentence = f"{method} brings no gain over {baseline}: {size}."
            return replace(inconclusive, outcome="no gain", sentence=sentence)

        as_measured = replace(gain, low=gain.value, high=gain.value)
        error = power.standard_error_of(gain.low, gain.high)
        growth = growth_to_tell(as_measured, error, of[baseline].value)
        return inconclusive._with_remedy(growth, gain.n, unit, rows)

    def _with_remedy(self, growth: float, n_units: int, unit: str, rows: int | None) -> Self:
        """Say how much more would tell. More rows of the same units may not, so both are given."""
        needed = f"{power.more_needed(n_units, growth):,} more {unit}"
        more_rows = None
        if rows is not None:
            more_rows = power.more_needed(rows, growth)
            if rows != n_units:
                needed = f"{more_rows:,} more test rows, from {needed},"
        sentence = f"{self.sentence} If the difference is as measured, about {needed} would tell."
        return replace(self, sentence=sentence, more_rows=more_rows)

    @classmethod
    def inconclusive(
        cls, method: str | None, baseline: str | None, metric: str, reason: str
    ) -> Self:
        question = f" whether {method} beats {baseline}" if method and baseline else ""
        sentence = f"Cannot tell{question}: {reason}."
        return cls("cannot tell", method, baseline, metric, None, sentence)


def in_words(gain: Estimate, by: Metric) -> str:
    """A gain as the change in its metric: "0.0120 lower (95% interval 0.0090 to 0.0150 lower)"."""

    def way(value: float) -> str:
        return "higher" if (value >= 0) == by.higher_is_better else "lower"

    near, far = sorted((gain.low, gain.high), key=abs)
    start = f"{abs(near):.4f}" if way(near) == way(far) else f"{abs(near):.4f} {way(near)}"
    interval = f"95% interval {start} to {abs(far):.4f} {way(far)}"
    return f"{abs(gain.value):.4f} {way(gain.value)} ({interval})"
