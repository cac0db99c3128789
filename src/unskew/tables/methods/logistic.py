"""Ridge logistic regression, with mean imputation and missingness indicators."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from unskew.config import Config
from unskew.core.learner import Trained
from unskew.core.method import Searched
from unskew.core.model import Stored
from unskew.progress import Progress
from unskew.tables.data.profile import PanelProfile
from unskew.tables.predictor import Predictor
from unskew.tables.problem import PanelProblem
from unskew.training.coordinate_search import Guess

_ABSENT_CLASS_LOGIT = -15.0
"""For a class that no training row has."""


class LogisticSettings(Config):
    """The settings of `logistic`."""

    penalty: Searched = None
    """λ on the weights."""


@dataclass(frozen=True, eq=False)
class LogisticPredictor(Predictor):
    """A softmax over linear scores. A binary label counts as two classes."""

    weights: np.ndarray
    """Classes × features."""
    intercepts: np.ndarray
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        logits = linear_features(self.profile, values) @ self.weights.T + self.intercepts
        probabilities = softmax(logits, axis=1)
        if self.profile.binary:
            return probabilities[:, 1]
        return probabilities

    def stored(self) -> Stored:
        return {"kind": "logistic"}, {"weights": self.weights, "intercepts": self.intercepts}


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> LogisticPredictor:
    """Load what `LogisticPredictor.stored` returned."""
    return LogisticPredictor(arrays["weights"], arrays["intercepts"], profile)


class LogisticLearner:
    """Fits the regression with scikit-learn, and keeps only its coefficients."""

    def __init__(self, problem: PanelProblem, settings: LogisticSettings) -> None:
        self._profile = problem.profile
        self._targets = problem.rows.targets.astype(int)
        self._weights = problem.rows.weights
        self._features = linear_features(problem.profile, problem.rows.values)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(max(1, self._features.shape[1] / 8), 4)}

    def train(
        self, settings: LogisticSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        from sklearn.linear_model import LogisticRegression

        n_classes = max(2, self._profile.n_outputs)
        present = np.unique(self._targets)
        weights = np.zeros((n_classes, self._features.shape[1]))
        intercepts = np.full(n_classes, _ABSENT_CLASS_LOGIT)
        intercepts[present] = 0

        if len(present) > 1:
            regression = LogisticRegression(C=1 / max(settings.penalty or 0, 1e-6), max_iter=1000)
            regression.fit(self._features, self._targets, sample_weight=self._weights)
            # Of two classes, only the second has coefficients.
            modelled = present[-len(regression.coef_) :]
            weights[modelled] = regression.coef_
            intercepts[modelled] = regression.intercept_
        return Trained(LogisticPredictor(weights, intercepts, self._profile))


def linear_features(profile: PanelProfile, values: np.ndarray) -> np.ndarray:
    """Return the encoded columns, and an indicator for each variable that training saw missing."""
    columns = profile.encode(values[:, 0])
    is_incomplete = [0 < scale.share < 1 for scale in profile.scales]
    indicators = np.isnan(columns[:, profile.first_columns[is_incomplete]])
    return np.hstack([np.nan_to_num(columns), indicators])
