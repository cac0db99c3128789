"""Whether imputing beats not imputing, and by how much."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unskew.stats.curves import BootstrapMeans

_DEPTH_OF_READS = 100_000
"""A cell rarely has this many molecules, so such totals suggest amplified reads."""
_LEAST_GAIN = 0.001
"""A smaller one would be printed as nothing."""


@dataclass(frozen=True)
class Gain:
    """The RMSE on held-out molecules with and without imputing."""

    imputed: float
    unimputed: float
    low: float
    high: float
    """The 95% interval of the share by which imputing lowers it."""

    @classmethod
    def of(cls, cells: np.ndarray, imputed: np.ndarray, unimputed: np.ndarray) -> Self:
        """Take the squared errors of some entries or their means, and resample their cells."""
        means = BootstrapMeans(cells)
        everywhere = np.ones(len(cells), bool)
        after = means.of(imputed, everywhere)
        before = means.of(unimputed, everywhere)
        shares = 1 - np.sqrt(after.values.clip(1e-12) / before.values.clip(1e-12))
        share = replace(after, values=shares).estimate("cells")
        return cls(after.value**0.5, before.value**0.5, share.low, share.high)

    @property
    def is_clear(self) -> bool:
        return self.low >= _LEAST_GAIN

    def sentence(self, method: str) -> str:
        share = 1 - max(self.imputed, 1e-6) / max(self.unimputed, 1e-6)
        low = self.low
        high = self.high
        direction = "lower"
        if share < 0:
            low, high = -high, -low
            direction = "higher"

        if self.is_clear:
            answer = "Imputing beats not imputing"
        elif self.high < 0:
            answer = "Imputing is worse than not imputing"
        else:
            answer = "Imputing does not clearly beat not imputing"
        return (
            f"{answer}: with {method}, the error on held-out molecules is {abs(share):.1%} "
            f"{direction} (95% interval {low:.1%} to {high:.1%}), an RMSE of {self.imputed:.3f} "
            f"against {self.unimputed:.3f}."
        )


def caveat_on_reads(library: float) -> list[str]:
    """Warn that thinning cannot judge read counts, if the median cell's total suggests those."""
    if library < _DEPTH_OF_READS:
        return []
    return [
        "Totals this large suggest amplified reads. Thinning cannot tell their copies from "
        "molecules, so it favours leaving the values as they are."
    ]


UNTESTABLE = "Whether imputing beats not imputing is not known: that test thins raw counts."
