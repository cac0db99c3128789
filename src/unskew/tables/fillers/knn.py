"""Nearest-neighbour imputation (Troyanskaya et al., 2001), by scikit-learn."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.impute import KNNImputer

from unskew.tables.fillers import Filler, sample_rows

_MAX_DONORS = 5000
"""Each incomplete row is compared with all of them."""


@dataclass(frozen=True, eq=False)
class KnnFiller(Filler):
    """Fills a value with the distance-weighted mean of the five nearest training rows."""

    donors: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        return cls(sample_rows(columns, _MAX_DONORS, seed))

    def predict(self, columns: np.ndarray) -> np.ndarray:
        imputer = KNNImputer(weights="distance", keep_empty_features=True)
        with config_context(working_memory=64):  # MiB of distances at a time
            # In single precision, rounding would make a row's neighbours depend on its batch.
            return imputer.fit(self.donors.astype(float)).transform(columns.astype(float))
