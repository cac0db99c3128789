"""Ridge logistic regression, with each gap at the mean and flagged: a reviewer's baseline."""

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

_NEVER = -15.0
"""The logit of a class that no training row has."""


class LogisticSettings(Config):
    penalty: Searched = None
    """λ on the weights."""


@dataclass(frozen=True, eq=False)
class Logistic(Predictor):
    weights: np.ndarray
    """A row for each class."""
    intercepts: np.ndarray
    profile: PanelProfile

    def __call__(self, values: np.ndarray) -> np.ndarray:
        chances = softmax(_columns(self.profile, values) @ self.weights.T + self.intercepts, axis=1)
        return chances[:, 1] if self.profile.binary else chances

    def stored(self) -> Stored:
        return {"kind": "logistic"}, {"weights": self.weights, "intercepts": self.intercepts}


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> Logistic:
    return Logistic(arrays["weights"], arrays["intercepts"], profile)


class LogisticLearner:
    def __init__(self, problem: PanelProblem, settings: LogisticSettings) -> None:
        self._profile, self._targets = problem.profile, problem.rows.targets.astype(int)
        self._columns = _columns(problem.profile, problem.rows.values)

    def guesses(self) -> dict[str, Guess]:
        return {"penalty": Guess(max(1, self._columns.shape[1] / 8), 4)}

    def train(
        self, settings: LogisticSettings, progress: Progress, stop_at: int | None = None
    ) -> Trained[Predictor]:
        from sklearn.linear_model import LogisticRegression

        classes, seen = max(2, self._profile.outputs), np.unique(self._targets)
        weights, intercepts = np.zeros((classes, self._columns.shape[1])), np.full(classes, _NEVER)
        intercepts[seen] = 0
        if len(seen) > 1:
            found = LogisticRegression(C=1 / max(settings.penalty or 0, 1e-6), max_iter=1000)
            found.fit(self._columns, self._targets)
            modelled = seen[-len(found.coef_) :]  # of two classes, only the second has weights
            weights[modelled], intercepts[modelled] = found.coef_, found.intercept_
        return Trained(Logistic(weights, intercepts, self._profile))


def _columns(profile: PanelProfile, values: np.ndarray) -> np.ndarray:
    columns = profile.standardised(values[:, 0])
    gappy = [0 < scale.share < 1 for scale in profile.scales]
    return np.hstack([np.nan_to_num(columns), np.isnan(columns[:, profile.starts[gappy]])])
