"""Ways to fill the gaps in standardised columns. Each fills a row without looking at its batch."""

from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import Self

import numpy as np

_CLASSES = {
    "mean": "constant:Mean",
    "median": "constant:Median",
    "knn": "neighbours:Neighbours",
    "mice": "chained:Chained",
    "softimpute": "soft:SoftImpute",
    "gain": "gain:GainFiller",
}
NAMES = tuple(_CLASSES)


class Filler(ABC):
    """Its attributes are arrays, which are all that is stored."""

    @classmethod
    @abstractmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self: ...

    @abstractmethod
    def guess(self, columns: np.ndarray) -> np.ndarray:
        """Values for rows that have gaps. Only those at the gaps are used."""

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        gaps, filled = np.isnan(columns), columns.copy()
        rows = gaps.any(1)
        if rows.any():
            filled[rows] = np.where(gaps[rows], self.guess(columns[rows]), columns[rows])
        return filled


def named(name: str) -> type[Filler]:
    return resolve_name(f"{__name__}.{_CLASSES[name]}")


def column_means(columns: np.ndarray) -> np.ndarray:
    """Zero for a column that has no values."""
    return (np.nansum(columns, 0) / (~np.isnan(columns)).sum(0).clip(1)).astype(np.float32)


def at_most(rows: int, columns: np.ndarray, seed: int) -> np.ndarray:
    if len(columns) <= rows:
        return columns
    return columns[np.sort(np.random.default_rng(seed).permutation(len(columns))[:rows])]
