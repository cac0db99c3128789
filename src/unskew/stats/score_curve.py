"""A rising curve from any model's score to log odds: Platt scaling, on the scale that suits it.

A score may be a logit, a probability, a count or anything else. Each scale below is a sum of
asinh((score − centre) / width), which is linear within a width of its centre and logarithmic
beyond. So, unlike a true logarithm or logit, it is defined and rising for every later score.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unskew.stats.calibration import platt


@dataclass(frozen=True)
class ScoreCurve:
    """log odds = intercept + slope · Σ asinh((score − centre) / width). The fields are stored."""

    centres: Sequence[float]
    widths: Sequence[float]
    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit(
        cls, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> Self:
        """Fit Platt's two parameters on each scale, and return the most likely curve."""
        curves = []
        for centres, widths in _scales(scores):
            scale = cls(centres, widths)
            slope, intercept = platt(scale(scores), targets, row_weights=weights)
            curves.append(replace(scale, slope=slope, intercept=intercept))

        def loss(curve: ScoreCurve) -> float:
            logits = curve(scores)
            return float((weights * np.logaddexp(0, logits)).sum() - (weights * targets) @ logits)

        return min(curves, key=loss)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        distances = (scores[:, None] - np.array(self.centres)) / np.array(self.widths)
        return self.intercept + self.slope * np.arcsinh(distances).sum(1)

    def rescaled(self, factor: float) -> Self:
        factor = float(factor)
        return replace(self, slope=factor * self.slope, intercept=factor * self.intercept)


def _scales(scores: np.ndarray) -> Iterator[tuple[list[float], list[float]]]:
    median = float(np.median(scores))
    distances = np.abs(scores - median)
    if not distances.any():
        yield [median], [1.0]
        return
    yield [median], [float(distances.max())]  # about linear
    yield [median], [float(np.median(distances[distances > 0]))]  # tames both tails
    if scores.min() < 0:
        return
    least = max(float(scores[scores > 0].min()), 1e-100)
    yield [0.0], [least]  # about the logarithm
    if scores.max() <= 1:
        yield [0.0, 1.0], [least, float(1 - scores[scores < 1].max())]  # about the logit
