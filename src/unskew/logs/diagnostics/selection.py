"""Whether what was logged differs from what random exposure gives."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.vocabulary import Vocabulary
from unskew.stats.curves import Means
from unskew.stats.estimate import Estimate

_MATTERS = 0.05
"""A gap matters from this share of the random sample's rate, of positives or of negatives."""


@dataclass(frozen=True)
class Selection:
    logged: float
    random: float
    """These two are shares of positives."""
    gap: Estimate
    biased: bool
    """Whether the gap is both clear and large enough to matter."""

    @classmethod
    def of(cls, log: Interactions, random: Interactions | None, kind: Feedback) -> Self | None:
        """None without a random sample, or for a log that has no share of positives."""
        if not random or kind is Feedback.POSITIVES:
            return None
        rows = log + random
        means = Means(Vocabulary.of(rows.users).encode(rows.users))
        is_logged = np.arange(len(rows)) < len(log)
        logged, drawn = (means.of(rows.targets, part) for part in (is_logged, ~is_logged))
        gap = logged.gain_over(drawn, higher_is_better=True).estimate()
        matters = abs(gap.value) > _MATTERS * min(drawn.value, 1 - drawn.value)
        return cls(logged.value, drawn.value, gap, bool(gap.low * gap.high > 0 and matters))
