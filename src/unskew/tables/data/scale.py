"""The statistics by which one variable is scaled or one-hot encoded."""

from typing import Self

import numpy as np

from unskew.config import Config

MAX_LEVELS = 32
"""The most categories that get a column each. Rarer ones share one."""
_TAIL_SHARE = 0.005


class VariableScale(Config):
    """One variable's distribution in the training rows."""

    share: float
    """The share of the cells that are observed. At zero, models ignore the variable."""
    static: bool = False
    """Whether, in a series, it is only ever observed at the first step."""
    levels: list[int] | None = None
    """The codes of its commonest categories. None for a number."""
    low: float = 0
    high: float = 1
    """With `low`, its range without the tails, so that a typing error cannot set it."""
    mean: float = 0
    deviation: float = 1

    @classmethod
    def of(cls, values: np.ndarray, categorical: bool) -> Self:
        """Measure a variable's values, given as rows × steps."""
        is_observed = ~np.isnan(values)
        observed = values[is_observed].astype(np.float64)
        if not len(observed):
            return cls(share=0)
        static = values.shape[1] > 1 and not is_observed[:, 1:].any()
        if static:
            share = float(is_observed[:, 0].mean())
        else:
            share = float(is_observed.mean())

        if categorical:
            codes, counts = np.unique(observed.astype(int), return_counts=True)
            commonest = codes[np.argsort(-counts, kind="stable")[:MAX_LEVELS]]
            return cls(share=share, static=static, levels=commonest.tolist())

        low = np.quantile(observed, _TAIL_SHARE, method="higher")
        high = np.quantile(observed, 1 - _TAIL_SHARE, method="lower")
        if low >= high:  # as for a rare flag, whose ones are all in the tail
            low = observed.min()
            high = observed.max()
        scale = cls(share=share, static=static, low=low, high=high)
        clipped = scale.clip(observed)
        return scale.updated({"mean": clipped.mean(), "deviation": clipped.std() or 1.0})

    @property
    def width(self) -> int:
        """The number of columns that it is encoded in."""
        if self.levels is None:
            return 1
        return len(self.levels) + 1

    def clip(self, values: np.ndarray) -> np.ndarray:
        """Winsorise values that lie more than half of the range outside it."""
        margin = (self.high - self.low) / 2
        return values.clip(self.low - margin, self.high + margin)

    def level_index(self, codes: np.ndarray) -> np.ndarray:
        """Return each code's position in `levels`. All other codes get the next one."""
        assert self.levels is not None
        matches = codes[..., None] == np.array(self.levels)
        positions = np.where(matches.any(-1), matches.argmax(-1), len(self.levels))
        return np.where(np.isnan(codes), np.nan, positions)
