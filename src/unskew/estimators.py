"""The methods for tables as scikit-learn estimators, for `Pipeline` and `cross_val_score`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from unskew.api.models import fit
from unskew.errors import DataError
from unskew.io.formats import as_frame

_LABEL = "label of the estimator"
"""The column that carries y. Its name is unlikely to be one of X's."""


class _TableEstimator(BaseEstimator):  # type: ignore[misc]
    """Base class of the classifier and the regressor. It adapts X and y to `unskew.fit`."""

    def __init__(
        self,
        method: str = "auto",
        settings: Mapping[str, Any] | None = None,
        categories: Sequence[str | int] | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.method = method
        self.settings = settings
        self.categories = categories
        self.seed = seed
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.categorical = True
        return tags

    def _fit(self, X: Any, targets: np.ndarray, **roles: Any) -> Self:
        rows = self._as_frame(X, reset=True)
        check_consistent_length(rows, targets)
        options = self.get_params(deep=False) | roles
        self.model_ = fit(rows.assign(**{_LABEL: targets}), label=_LABEL, **options)
        return self

    def _scores(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self.model_.predict(self._as_frame(X, reset=False))

    def _as_frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Convert X to a frame. Columns are matched by their order, as in scikit-learn."""
        if hasattr(X, "toarray"):  # a sparse matrix
            X = X.toarray()
        elif isinstance(X, list):
            X = np.asarray(X)
        rows = as_frame(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._names = list(rows.columns)
        return rows.set_axis(self._names, axis=1)


class TableClassifier(ClassifierMixin, _TableEstimator):  # type: ignore[misc]
    """Predict a class from a table with gaps. After `fit`, `model_` is the unskew model.

    Args:
        method: Any method for tables.
        settings: Those that you fix.
        categories: Columns whose numbers are codes, by name or by position from 1.
        seed: The same seed gives the same model.
        device: `auto`, `cpu` or `cuda`.

    Examples:
        >>> from sklearn.model_selection import cross_val_score
        >>> X, y = visits.drop(columns=["visit", "died"]), visits["died"]
        >>> scores = cross_val_score(unskew.TableClassifier("boosting"), X, y, cv=2)
        >>> bool(scores.mean() > 0.7)
        True
    """

    def fit(self, X: Any, y: Any) -> Self:
        check_classification_targets(y)
        self.classes_, codes = np.unique(np.ravel(y), return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError("y has only one class. Give rows of another too.")
        return self._fit(X, codes, classes=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        probabilities = self._scores(X).filter(regex="^score").to_numpy()
        if len(self.classes_) == 2:  # the model scores only the second class
            return np.hstack([1 - probabilities, probabilities])
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(1)]


class TableRegressor(RegressorMixin, _TableEstimator):  # type: ignore[misc]
    """Predict a number from a table with gaps. It takes the arguments of `TableClassifier`.

    Examples:
        >>> known = visits.dropna(subset="sodium")
        >>> regressor = unskew.TableRegressor("boosting").fit(known[["age"]], known["sodium"])
        >>> regressor.predict(known[["age"]][:3]).shape
        (3,)
    """

    def fit(self, X: Any, y: Any) -> Self:
        targets = np.ravel(y).astype(np.float64)
        values = np.unique(targets)
        if len(values) == 2:
            # Two values are modelled as a probability, whose mean lies between them.
            self._ends: np.ndarray | None = values
            return self._fit(X, targets == values[1])
        self._ends = None
        return self._fit(X, targets)

    def predict(self, X: Any) -> np.ndarray:
        scores = self._scores(X)["score"].to_numpy()
        if self._ends is None:
            return scores
        low, high = self._ends
        return low + (high - low) * scores
