"""A predictor whose level and slope were fitted again, on another site's rows.

With f its score, the new one is a + b·f. For a probability both are log odds. Classes each have
their own a, on the scale of log probabilities.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from unskew.core import storage
from unskew.core.model import Stored
from unskew.stats.calibration import platt
from unskew.tables import predictor
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods.blend import clipped_logit
from unskew.tables.predictor import Predictor

_SLOPE_PRECISION = 4
_INTERCEPT_PRECISION = 0.5
"""Of the priors for classes, as in `platt`. On a few rows they keep the scores in place."""


@dataclass(frozen=True)
class Recalibration:
    """The coefficients of the equation above."""

    link: Literal["identity", "logit", "softmax"]
    slope: float
    intercepts: list[float]

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if self.link == "softmax":
            return softmax(self.slope * _logarithms(scores) + self.intercepts, axis=1)
        if self.link == "logit":
            return expit(self.slope * clipped_logit(scores) + self.intercepts[0])
        return self.slope * scores + self.intercepts[0]


@dataclass(frozen=True, eq=False)
class RecalibratedPredictor(Predictor):
    inner: Predictor
    recalibration: Recalibration

    @property
    def holds_rows(self) -> bool:  # type: ignore[override]
        return self.inner.holds_rows

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.recalibration(self.inner(values))

    def stored(self) -> Stored:
        inner, arrays = self.inner.stored()
        metadata = {
            "kind": "recalibrated",
            "inner": inner,
            "recalibration": asdict(self.recalibration),
        }
        return metadata, storage.prefix_group("inner", arrays)


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> RecalibratedPredictor:
    """Load what `RecalibratedPredictor.stored` returned."""
    inner = predictor.restored("inner", metadata["inner"], arrays, profile)
    return RecalibratedPredictor(inner, Recalibration(**metadata["recalibration"]))


def fit_recalibration(rows: Panel, scores: np.ndarray) -> Recalibration:
    """Regress the rows' label on their scores."""
    scores = scores.astype(np.float64)
    if rows.layout.classes:
        return _fit_classes(rows, scores)
    if rows.binary:
        slope, intercept = platt(clipped_logit(scores), rows.targets, True, rows.weights)
        return Recalibration("logit", slope, [intercept])

    covariance = np.cov(scores, rows.targets, aweights=rows.weights)
    slope = 1.0
    if covariance[0, 0] > 0:
        slope = max(0.0, float(covariance[0, 1] / covariance[0, 0]))
    intercept = float(np.average(rows.targets - slope * scores, weights=rows.weights))
    return Recalibration("identity", slope, [intercept])


def _fit_classes(rows: Panel, scores: np.ndarray) -> Recalibration:
    logarithms = _logarithms(scores)
    one_hot = rows.targets[:, None] == np.arange(scores.shape[1])
    weights = rows.weights[:, None]
    start = np.r_[1.0, np.zeros(scores.shape[1])]
    precision = np.r_[_SLOPE_PRECISION, np.full(scores.shape[1], _INTERCEPT_PRECISION)]

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        chances = softmax(coefficients[0] * logarithms + coefficients[1:], axis=1)
        residuals = weights * (chances - one_hot)
        offset = coefficients - start
        loss = -np.sum(weights * one_hot * np.log(chances)) + precision @ offset**2 / 2
        gradient = np.r_[np.sum(residuals * logarithms), residuals.sum(0)]
        return loss, gradient + precision * offset

    bounds = [(0.01, 10)] + [(-20, 20)] * scores.shape[1]
    slope, *intercepts = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x.tolist()
    return Recalibration("softmax", slope, intercepts)


def _logarithms(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(1e-9))
