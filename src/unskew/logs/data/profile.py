"""Summary statistics of the training rows: the label's scale, and rows per user and item."""

from typing import Self

import numpy as np
import pandas as pd

from unskew.config import Config
from unskew.logs.data.interactions import Interactions


class RowCounts(Config):
    """Observed entries per user or per item, among those that have any."""

    ids: int
    mean: float
    """Sparsity Normalization's default K."""
    minimum: int
    median: float
    maximum: int

    @classmethod
    def of(cls, ids: pd.Categorical) -> Self:
        return cls.of_counts(np.bincount(ids.codes))

    @classmethod
    def of_counts(cls, counts: np.ndarray) -> Self:
        counts = counts[counts > 0]
        return cls(
            ids=len(counts),
            mean=counts.mean(),
            minimum=counts.min(),
            median=float(np.median(counts)),
            maximum=counts.max(),
        )


class LabelScale(Config):
    """The mean, standard deviation and range of the targets. A deviation of 0 is stored as 1."""

    mean: float
    deviation: float
    minimum: float
    maximum: float


class LogProfile(Config):
    """The size, sparsity and label scale of a log, which methods take their defaults from."""

    rows: int
    users: RowCounts
    items: RowCounts
    targets: LabelScale

    @classmethod
    def of(cls, log: Interactions) -> Self:
        targets = log.targets
        scale = LabelScale(
            mean=targets.mean(),
            deviation=targets.std() or 1.0,
            minimum=targets.min(),
            maximum=targets.max(),
        )
        return cls(
            rows=len(log),
            users=RowCounts.of(log.users),
            items=RowCounts.of(log.items),
            targets=scale,
        )

    @property
    def density(self) -> float:
        return self.rows / (self.users.ids * self.items.ids)
