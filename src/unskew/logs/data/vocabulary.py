"""Map the ids of users and items, which are strings, to a model's row numbers."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd

from unskew.io.ids import places_in

UNKNOWN = -1


class Vocabulary:
    """An ordered set of ids. An id's position in it is its row in a model's arrays."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = pd.Index(ids, dtype=object)

    @classmethod
    def of(cls, *columns: pd.Categorical) -> Self:
        """Collect the ids that occur in these columns, sorted so that row order does not matter."""
        present = (column.categories[_occurs(column)] for column in columns)
        return cls(sorted(set().union(*present)))

    def __len__(self) -> int:
        return len(self.ids)

    def encode(self, column: pd.Categorical) -> np.ndarray:
        """Return each id's position as int32, or UNKNOWN."""
        return places_in(self.ids, column.categories).astype(np.int32)[column.codes]


def _occurs(column: pd.Categorical) -> np.ndarray:
    return np.bincount(column.codes, minlength=len(column.categories)) > 0
