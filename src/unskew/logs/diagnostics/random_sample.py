"""Whether a sample that is said to be random looks it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc, ndtr

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary

_LEVEL = 0.005
"""For each of two tests."""


@dataclass(frozen=True)
class SampleCheck:
    rows: int
    looks_random: bool
    evenness_p_value: float
    """Chi-squared: are the log's items drawn equally often?"""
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
        evenness = float(chdtrc(max(1, len(items) - 1), len(items) * counts.var() / counts.mean()))
        popularity = np.log(np.bincount(items.encode(log.items)))
        shift = float((popularity[drawn].mean() - popularity.mean()) / (popularity.std() + 1e-9))
        follows_log = float(2 * ndtr(-abs(shift) * np.sqrt(len(drawn))))

        faults = ["some items are drawn far more often than others"] * (evenness < _LEVEL)
        if follows_log < _LEVEL:
            which = "popular" if shift > 0 else "rare"
            faults.append(f"it favours items that are {which} in the log ({shift:+.2f} deviations)")
        sentence = (
            f"The random sample's {len(random):,} rows look random: its items are drawn evenly, "
            "whatever their popularity in the log."
        )
        if faults:
            sentence = (
                f"The random sample does not look uniform over the log's items: "
                f"{', and '.join(faults)}. The figures hold for exposure like the sample's."
            )
        return cls(len(random), not faults, evenness, shift, follows_log, sentence)
