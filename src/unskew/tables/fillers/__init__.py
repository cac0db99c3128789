"""Single imputation of encoded columns. A row's imputations never depend on the rest of a batch."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import Self

import numpy as np

# By name, so that only the filler in use imports scikit-learn or torch.
_CLASSES = {
    "mean": "constant:MeanFiller",
    "median": "constant:MedianFiller",
    "knn": "knn:KnnFiller",
    "mice": "mice:MiceFiller",
    "softimpute": "softimpute:SoftImputeFiller",
    "gain": "gain:GainFiller",
}
NAMES = tuple(_CLASSES)


class Filler(ABC):
    """Base class of single imputers. Their attributes are arrays, stored under their names."""

    @classmethod
    @abstractmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        """Learn from rows × encoded columns, with NaN where a value is missing."""

    @abstractmethod
    def predict(self, columns: np.ndarray) -> np.ndarray:
        """Predict the cells of incomplete rows. Only those of the missing cells are used."""

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        """Return a copy of `columns` with the missing values filled."""
        is_missing = np.isnan(columns)
        filled = columns.copy()
        rows = is_missing.any(1)
        if rows.any():
            filled[rows] = np.where(is_missing[rows], self.predict(columns[rows]), columns[rows])
        return filled


def filler_class(name: str) -> type[Filler]:
    """Import the filler that has one of `NAMES`."""
    return resolve_name(f"{__name__}.{_CLASSES[name]}")


def column_means(columns: np.ndarray) -> np.ndarray:
    """Return each column's observed mean, or zero if it has no values."""
    n_observed = (~np.isnan(columns)).sum(0)
    return (np.nansum(columns, 0) / n_observed.clip(1)).astype(np.float32)


def sample_rows(columns: np.ndarray, max_rows: int, seed: int) -> np.ndarray:
    """Return a random sample of at most `max_rows` rows, in their original order."""
    if len(columns) <= max_rows:
        return columns
    rows = np.random.default_rng(seed).permutation(len(columns))[:max_rows]
    return columns[np.sort(rows)]
