"""Measure selection bias: how far the log's mean label is from the random sample's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.data.vocabulary import Vocabulary
from unskew.stats.curves import BootstrapMeans
from unskew.stats.estimate import Estimate

_LEAST_RELATIVE_GAP = 0.05
"""A gap matters from this share of the random sample's rate, of positives or of negatives. For
ratings, it is a share of their standard deviation."""
_LARGE_RELATIVE_GAP = 0.25


@dataclass(frozen=True)
class SelectionBias:
    """The mean targets in the log and in the random sample, and the gap between them."""

    logged: float
    random: float
    gap: Estimate
    biased: bool
    """Whether the gap is both clear and large enough to matter."""
    is_inconclusive: bool
    """Whether no gap is clear, and yet a large one is not ruled out."""

    @classmethod
    def of(cls, log: Interactions, random: Interactions | None, kind: Feedback) -> Self | None:
        """Return None without a random sample, or for a log of positives only."""
        if not random or kind is Feedback.POSITIVES:
            return None
        rows = log + random
        means = BootstrapMeans(Vocabulary.of(rows.users).encode(rows.users))
        is_logged = np.arange(len(rows)) < len(log)
        logged = means.of(rows.targets, is_logged)
        drawn = means.of(rows.targets, ~is_logged)
        gap = logged.gain_over(drawn, higher_is_better=True).estimate()
        excludes_zero = gap.low * gap.high > 0
        scale = random.labels.std()
        if random.positive:
            scale = min(drawn.value, 1 - drawn.value)
        matters = abs(gap.value) > _LEAST_RELATIVE_GAP * scale
        may_be_large = not max(-gap.low, gap.high) < _LARGE_RELATIVE_GAP * scale
        return cls(
            logged.value,
            drawn.value,
            gap,
            biased=bool(excludes_zero and matters),
            is_inconclusive=bool(may_be_large and not excludes_zero),
        )
