"""The distance-weighted mean of the five nearest training rows, by scikit-learn."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.impute import KNNImputer

from unskew.tables.fillers import Filler, at_most

_MOST_DONORS = 5000
"""Each row is compared with all of them."""


@dataclass(frozen=True, eq=False)
class Neighbours(Filler):
    donors: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        return cls(at_most(_MOST_DONORS, columns, seed))

    def guess(self, columns: np.ndarray) -> np.ndarray:
        # In single precision, rounding would make a row's neighbours depend on its batch.
        imputer = KNNImputer(weights="distance", keep_empty_features=True)
        with config_context(working_memory=64):
            return imputer.fit(self.donors.astype(float)).transform(columns.astype(float))
