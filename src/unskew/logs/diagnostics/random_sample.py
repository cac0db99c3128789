"""Test whether a sample that is said to be random is uniform over the log's items."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc, ndtr

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary

_SIGNIFICANCE_LEVEL = 0.005
"""For each of two tests, so 1% in all."""


@dataclass(frozen=True)
class SampleCheck:
    """Two tests of a random sample: that items are drawn evenly, and regardless of popularity."""

    rows: int
    looks_random: bool
    evenness_p_value: float
    """Of Pearson's chi-squared test that the log's items are drawn equally often."""
    popularity_shift: float
    """How much more popular in the log a drawn item is than the average, in deviations."""
    popularity_p_value: float
    sentence: str

    @classmethod
    def of(cls, log: Interactions, random: Interactions) -> Self:
        items = Vocabulary.of(log.items)
        drawn = items.encode(random.items)
        drawn = drawn[drawn != UNKNOWN]

        counts = np.bincount(drawn, minlength=len(items))
        chi_squared = len(items) * counts.var() / counts.mean()
        evenness_p_value = float(chdtrc(max(1, len(items) - 1), chi_squared))

        popularity = np.log(np.bincount(items.encode(log.items)))
        shift = float((popularity[drawn].mean() - popularity.mean()) / (popularity.std() + 1e-9))
        popularity_p_value = float(2 * ndtr(-abs(shift) * np.sqrt(len(drawn))))

        faults = []
        if evenness_p_value < _SIGNIFICANCE_LEVEL:
            faults.append("some items are drawn far more often than others")
        if popularity_p_value < _SIGNIFICANCE_LEVEL:
            which = "popular" if shift > 0 else "rare"
            faults.append(f"it favours items that are {which} in the log ({shift:+.2f} deviations)")
        if faults:
            sentence = (
                f"The random sample does not look uniform over the log's items: "
                f"{', and '.join(faults)}. The figures hold for exposure like the sample's."
            )
        else:
            sentence = (
                f"The random sample's {len(random):,} rows look random: its items are drawn "
                "evenly, whatever their popularity in the log."
            )
        return cls(
            rows=len(random),
            looks_random=not faults,
            evenness_p_value=evenness_p_value,
            popularity_shift=shift,
            popularity_p_value=popularity_p_value,
            sentence=sentence,
        )
