"""Single imputation by chained equations (van Buuren and Groothuis-Oudshoorn, 2011).

scikit-learn's IterativeImputer fits the regressions. Multiple imputation is in `imputation.chains`.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.tables.fillers import Filler, column_means, sample_rows

_ITERATIONS = 5
_MAX_PREDICTORS = 50
_MAX_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class MiceFiller(Filler):
    """The fitted sequence of regressions, as arrays, since scikit-learn's could only be pickled."""

    start: np.ndarray
    """Each column's starting value."""
    outputs: np.ndarray
    """The column that each regression predicts."""
    inputs: np.ndarray
    """Regressions × the columns that each reads."""
    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, columns: np.ndarray, seed: int) -> Self:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        from sklearn.impute import IterativeImputer

        columns = sample_rows(columns, _MAX_ROWS, seed)
        non_empty = np.flatnonzero(~np.isnan(columns).all(0))
        steps = []
        if len(non_empty) > 1:
            imputer = IterativeImputer(
                max_iter=_ITERATIONS, n_nearest_features=_MAX_PREDICTORS, random_state=seed % 2**32
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                steps = imputer.fit(columns[:, non_empty].astype(float)).imputation_sequence_
        return cls(
            start=column_means(columns),
            outputs=np.array([non_empty[step.feat_idx] for step in steps], np.int64),
            inputs=np.array([non_empty[step.neighbor_feat_idx] for step in steps], np.int64),
            slopes=np.array([step.estimator.coef_ for step in steps]),
            intercepts=np.array([step.estimator.intercept_ for step in steps]),
        )

    def predict(self, columns: np.ndarray) -> np.ndarray:
        is_missing = np.isnan(columns)
        filled = np.where(is_missing, self.start, columns).astype(float)
        steps = zip(self.outputs, self.inputs, self.slopes, self.intercepts, strict=True)
        for output, inputs, slopes, intercept in steps:
            rows = np.flatnonzero(is_missing[:, output])
            filled[rows, output] = filled[np.ix_(rows, inputs)] @ slopes + intercept
        return filled
