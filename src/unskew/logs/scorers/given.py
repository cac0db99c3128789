"""The scorer that reads another model's score beside each pair, and adds a residual to it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from unskew.core.model import Stored
from unskew.errors import ConfigError
from unskew.logs.scorers import product
from unskew.logs.scorers.base import CalibratableScorer, Ranker
from unskew.logs.scorers.product import FactorScorer
from unskew.stats.score_curve import ScoreCurve

NEEDS_GIVEN = (
    "This model was fitted with --score, so it can only score rows that have your model's score. "
    "Give your candidates to `predict` and sort them by its score, or fit without --score."
)


@dataclass(frozen=True, eq=False)
class GivenScorer(CalibratableScorer):
    """score = σ(curve(given score) + residual[u, i])"""

    residual: FactorScorer
    curve: ScoreCurve
    given: np.ndarray | None = None
    """The given scores of the pairs that are about to be scored."""

    @property
    def reads_given(self) -> bool:
        return True

    def with_given(self, given: np.ndarray | None) -> Self:
        return replace(self, given=given)

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return expit(self.logits(users, items))

    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        if self.given is None:
            raise ConfigError(NEEDS_GIVEN)
        return self.curve(self.given) + self.residual.logits(users, items)

    def calibrated(self, slope: float, intercept: float) -> Self:
        residual = self.residual.calibrated(slope, intercept)
        return replace(self, residual=residual, curve=self.curve.rescaled(slope))

    def ranker(self, items: np.ndarray) -> Ranker:
        raise ConfigError(NEEDS_GIVEN)

    def grid_scorer(self, items: np.ndarray) -> Ranker:
        raise ConfigError(NEEDS_GIVEN)

    def stored(self) -> Stored:
        metadata, arrays = self.residual.stored()
        return metadata | {"scorer": "given", "curve": asdict(self.curve)}, arrays


def restored(metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> GivenScorer:
    return GivenScorer(product.restored(metadata, arrays), ScoreCurve(**metadata["curve"]))
