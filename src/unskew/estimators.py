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


class _TableEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        method: str = "auto",
        settings: Mapping[str, Any] | None = None,
        categories: Sequence[str | int] | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.method, self.settings, self.categories = method, settings, categories
        self.seed, self.device = seed, device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _fit(self, X: Any, targets: np.ndarray, **roles: Any) -> Self:
        rows = self._rows(X, reset=True)
        check_consistent_length(rows, targets)
        options = self.get_params(deep=False) | roles
        self.model_ = fit(rows.assign(**{_LABEL: targets}), label=_LABEL, **options)
        return self

    def _scores(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self.model_.predict(self._rows(X, reset=False))

    def _rows(self, X: Any, reset: bool) -> pd.DataFrame:
        """As scikit-learn has it, columns are matched by their order."""
        X = X.toarray() if hasattr(X, "toarray") else np.asarray(X) if isinstance(X, list) else X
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
        chances = self._scores(X).filter(regex="^score").to_numpy()
        return np.hstack([1 - chances, chances]) if len(self.classes_) == 2 else chances

    def predict(self, X: Any) -> np.ndarray:
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(1)]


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
        # Two values are modelled as a probability, whose mean lies between them.
        self._ends = values if len(values) == 2 else None
        return self._fit(X, targets if self._ends is None else targets == values[1])

    def predict(self, X: Any) -> np.ndarray:
        score = self._scores(X)["score"].to_numpy()
        return score if self._ends is None else self._ends[0] + np.ptp(self._ends) * score
