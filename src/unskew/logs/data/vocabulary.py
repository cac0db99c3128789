"""Ids are strings to the user and positions to a model."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd

from unskew.io.ids import places_in

UNKNOWN = -1


class Vocabulary:
    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = pd.Index(ids, dtype=object)

    @classmethod
    def of(cls, *columns: pd.Categorical) -> Self:
        """The ids that occur in these columns, sorted so that row order does not matter."""
        present = (column.categories[_occurs(column)] for column in columns)
        return cls(sorted(set().union(*present)))

    def __len__(self) -> int:
        return len(self.ids)

    def encode(self, column: pd.Categorical) -> np.ndarray:
        """Each id's position, or UNKNOWN."""
        return places_in(self.ids, column.categories).astype(np.int32)[column.codes]


def _occurs(column: pd.Categorical) -> np.ndarray:
    return np.bincount(column.codes, minlength=len(column.categories)) > 0
