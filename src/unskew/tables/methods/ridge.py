"""Ridge regression: for a numeric label what `logistic` is for classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from unskew.core.learner import Trained
from unskew.core.model import Stored
from unskew.progress import Progress
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods.logistic import LogisticSettings, linear_features
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess


@dataclass(frozen=True, eq=False)
class RidgePredictor(Predictor):
    """A linear score, in the label's units."""

    weights: np.ndarray
    intercept: float
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return linear_features(self.profile, values) @ self.weights + self.intercept

    def stored(self) -> Stored:
        return {"kind": "ridge", "intercept": self.intercept}, {"weights": self.weights}


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> RidgePredictor:
    """Load what `RidgePredictor.stored` returned."""
    return RidgePredictor(arrays["weights"], metadata["intercept"], profile)


class RidgeLearner:
    """Fits the regression with scikit-learn, and keeps only its coefficients."""

    def __init__(self, problem: PanelProblem, settings: LogisticSettings) -> None:
        self._problem = problem
        self._features = linear_features(problem.profile, problem.rows.values).astype(np.float64)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(max(1, self._features.shape[1] / 4), 4)}

    def train(
        self, settings: LogisticSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        from sklearn.linear_model import Ridge

        rows = self._problem.rows
        regression = Ridge(max(settings.penalty or 0, 1e-6))
        regression.fit(self._features, rows.targets, sample_weight=rows.weights)
        intercept = float(regression.intercept_)
        return Trained(RidgePredictor(regression.coef_, intercept, self._problem.profile))
