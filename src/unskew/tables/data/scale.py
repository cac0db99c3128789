"""One variable's scale."""

from typing import Self

import numpy as np

from unskew.config import Config

MOST_LEVELS = 32
"""Rarer categories share one column."""
_TAIL = 0.005


class VariableScale(Config):
    """One variable's. Its range leaves out the tails, so that a typing error cannot set it."""

    share: float
    """Of the cells, those that are observed. With none, models ignore the variable."""
    static: bool = False
    """Whether, in a series, it is only ever observed at the first step."""
    levels: list[int] | None = None
    low: float = 0
    high: float = 1
    mean: float = 0
    deviation: float = 1

    @classmethod
    def of(cls, values: np.ndarray, categorical: bool) -> Self:
        observed = ~np.isnan(values)
        known = values[observed].astype(np.float64)
        static = values.shape[1] > 1 and not observed[:, 1:].any()
        share = float(observed[:, 0].mean() if static else observed.mean())
        if not len(known):
            return cls(share=0)
        if categorical:
            codes, counts = np.unique(known.astype(int), return_counts=True)
            commonest = codes[np.argsort(-counts, kind="stable")[:MOST_LEVELS]]
            return cls(share=share, static=static, levels=commonest.tolist())
        low = np.quantile(known, _TAIL, method="higher")
        high = np.quantile(known, 1 - _TAIL, method="lower")
        if low >= high:  # a rare flag, say
            low, high = known.min(), known.max()
        bounds = cls(share=share, static=static, low=low, high=high)
        known = bounds.clipped(known)
        return bounds.updated({"mean": known.mean(), "deviation": known.std() or 1.0})

    @property
    def width(self) -> int:
        """How many columns it is encoded in."""
        return 1 if self.levels is None else len(self.levels) + 1

    def clipped(self, values: np.ndarray) -> np.ndarray:
        reach = (self.high - self.low) / 2
        return values.clip(self.low - reach, self.high + reach)

    def places(self, codes: np.ndarray) -> np.ndarray:
        """Each category's place among the levels; the last is for all others."""
        assert self.levels is not None
        matches = codes[..., None] == np.array(self.levels)
        places = np.where(matches.any(-1), matches.argmax(-1), len(self.levels))
        return np.where(np.isnan(codes), np.nan, places)
