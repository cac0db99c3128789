"""Mean and median imputation."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.tables.fillers import Filler, column_means


@dataclass(frozen=True, eq=False)
class MeanFiller(Filler):
    """Fills each column with its observed mean."""

    values: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        return cls(column_means(columns))

    def predict(self, columns: np.ndarray) -> np.ndarray:
        return self.values


class MedianFiller(MeanFiller):
    """Fills each column with its observed median."""

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        is_empty = np.isnan(columns).all(0)
        return cls(np.nanmedian(np.where(is_empty, 0, columns), 0))
