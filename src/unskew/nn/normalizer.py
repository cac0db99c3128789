"""Sparsity Normalization as a scikit-learn transformer."""

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data


class SparsityNormalizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill gaps with zero, and scale each row by K over its number of observed values.

    A dense array's gaps are its NaNs. A sparse matrix's are also what it does not store, so a
    stored zero is a measurement. Put it after a scaler, which leaves NaNs alone.

    `k` is by default the training rows' mean count, which `fit` keeps as `k_`.
    """

    k_: float

    def __init__(self, k: float | None = None) -> None:
        self.k = k

    def fit(self, X: Any, y: Any = None) -> Self:
        """Set `k_`, from `k` or from the rows of X."""
        if self.k is not None and not (isinstance(self.k, Real) and 0 < self.k < np.inf):
            raise ValueError(f"k is {self.k!r}. Give a positive number, or None.")

        mean_count = float(_observed_counts(self._validate(X, reset=True)).mean())
        if self.k is not None:
            self.k_ = self.k
        elif mean_count > 0:
            self.k_ = mean_count
        else:
            self.k_ = 1.0
        return self

    def transform(self, X: Any) -> Any:
        """Return a normalised copy of X, which is sparse if X is."""
        check_is_fitted(self)
        X = self._validate(X, reset=False)
        scale = (self.k_ / np.maximum(_observed_counts(X), 1)).astype(X.dtype)
        if not sparse.issparse(X):
            return np.nan_to_num(X) * scale[:, None]
        X = X.copy()
        X.data = np.nan_to_num(X.data) * scale.repeat(np.diff(X.indptr))
        return X

    def _validate(self, X: Any, reset: bool) -> Any:
        return validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _observed_counts(X: Any) -> np.ndarray:
    """Count the observed values in each row."""
    if not sparse.issparse(X):
        return (~np.isnan(X)).sum(1)
    running_count = np.append(0, np.cumsum(~np.isnan(X.data)))
    return np.diff(running_count[X.indptr])
