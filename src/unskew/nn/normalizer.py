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

    def __init__(self, k: float | None = None) -> None:
        self.k = k

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.k is not None and not (isinstance(self.k, Real) and 0 < self.k < np.inf):
            raise ValueError(f"k is {self.k!r}. Give a positive number, or None.")
        counts = _counts(self._checked(X, reset=True))
        self.k_ = self.k or float(counts.mean()) or 1.0
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        scale = (self.k_ / np.maximum(_counts(X), 1)).astype(X.dtype)
        if not sparse.issparse(X):
            return np.nan_to_num(X) * scale[:, None]
        X = X.copy()
        X.data = np.nan_to_num(X.data) * scale.repeat(np.diff(X.indptr))
        return X

    def _checked(self, X: Any, reset: bool) -> Any:
        floats = [np.float64, np.float32]
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=floats, ensure_all_finite="allow-nan"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _counts(X: Any) -> np.ndarray:
    if not sparse.issparse(X):
        return (~np.isnan(X)).sum(1)
    return np.diff(np.append(0, np.cumsum(~np.isnan(X.data)))[X.indptr])
