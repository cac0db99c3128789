"""Whether one method beats another, judged from a paired interval."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from unskew.stats.bootstrap import Resampled
from unskew.stats.estimate import Estimate
from unskew.stats.metrics import METRICS

_MARGIN = 0.005
"""A gain below this share of the baseline's figure is too small to matter."""
_FEWEST_USERS = 30
"""With fewer, a percentile interval is too narrow to trust."""


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["gain", "no gain", "cannot tell"]
    method: str | None
    baseline: str | None
    metric: str
    gain: Estimate | None
    """Positive when the method is better, whichever way the metric runs."""
    sentence: str

    @classmethod
    def between(cls, method: str, baseline: str, metric: str, of: dict[str, Resampled]) -> Self:
        title = METRICS[metric].title
        paired = of[method].gain_over(of[baseline], METRICS[metric].higher_is_better)
        if np.isnan(paired.value):
            return cls.untold(method, baseline, metric, f"{title} is undefined on these test rows")
        gain = paired.estimate()
        if gain.n < _FEWEST_USERS:
            reason = f"the test rows hold {gain.n} users, and an interval needs {_FEWEST_USERS}"
            return cls.untold(method, baseline, metric, reason)

        size = (
            f"its gain in {title} is {gain.value:+.4f} "
            f"(95% interval {gain.low:+.4f} to {gain.high:+.4f})"
        )
        if gain.low > 0:
            return cls(
                "gain", method, baseline, metric, gain, f"{method} beats {baseline}: {size}."
            )
        if gain.high < _MARGIN * abs(of[baseline].value):
            sentence = f"{method} brings no gain over {baseline}: {size}."
            return cls("no gain", method, baseline, metric, gain, sentence)
        return replace(cls.untold(method, baseline, metric, size), gain=gain)

    @classmethod
    def untold(cls, method: str | None, baseline: str | None, metric: str, reason: str) -> Self:
        question = f" whether {method} beats {baseline}" if method and baseline else ""
        sentence = f"Cannot tell{question}: {reason}."
        return cls("cannot tell", method, baseline, metric, None, sentence)
