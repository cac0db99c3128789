"""MICE: regress each column on the others, round after round. scikit-learn fits the chain."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.tables.fillers import Filler, at_most, column_means

_ROUNDS, _MOST_INPUTS, _MOST_ROWS = 5, 50, 20_000


@dataclass(frozen=True, eq=False)
class Chained(Filler):
    """The chain as plain arrays, since scikit-learn's own could only be pickled."""

    start: np.ndarray
    outputs: np.ndarray
    inputs: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        columns = at_most(_MOST_ROWS, columns, seed)
        usable = np.flatnonzero(~np.isnan(columns).all(0))
        chain = []
        if len(usable) > 1:
            imputer = IterativeImputer(
                max_iter=_ROUNDS, n_nearest_features=_MOST_INPUTS, random_state=seed % 2**32
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                chain = imputer.fit(columns[:, usable].astype(float)).imputation_sequence_
        return cls(
            column_means(columns),
            np.array([usable[link.feat_idx] for link in chain], np.int64),
            np.array([usable[link.neighbor_feat_idx] for link in chain], np.int64),
            np.array([link.estimator.coef_ for link in chain]),
            np.array([link.estimator.intercept_ for link in chain]),
        )

    def guess(self, columns: np.ndarray) -> np.ndarray:
        gaps = np.isnan(columns)
        filled = np.where(gaps, self.start, columns).astype(float)
        chain = self.outputs, self.inputs, self.slopes, self.intercepts
        for output, inputs, slopes, intercept in zip(*chain, strict=True):
            rows = np.flatnonzero(gaps[:, output])
            filled[rows, output] = filled[np.ix_(rows, inputs)] @ slopes + intercept
        return filled
