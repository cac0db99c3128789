"""One value for each column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.tables.fillers import Filler, column_means


@dataclass(frozen=True, eq=False)
class Mean(Filler):
    values: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        return cls(column_means(columns))

    def guess(self, columns: np.ndarray) -> np.ndarray:
        return self.values


class Median(Mean):
    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        return cls(np.nanmedian(np.where(np.isnan(columns).all(0), 0, columns), 0))
