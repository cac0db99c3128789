"""The predictor of `auto`: a weighted mean of others, calibrated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from unskew.core import storage
from unskew.core.model import Stored
from unskew.tables import predictor
from unskew.tables.data.profile import PanelProfile
from unskew.tables.predictor import Predictor


@dataclass(frozen=True, eq=False)
class BlendedPredictor(Predictor):
    members: Sequence[Predictor]
    weights: Sequence[float]
    calibration: Sequence[float] | None
    """The slope and intercept of a probability's logit. Classes have only a slope."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        blend = sum(
            w * member(values) for w, member in zip(self.weights, self.members, strict=True)
        )
        if self.calibration is None:
            return np.asarray(blend)
        if np.ndim(blend) == 2:
            return tempered(np.asarray(blend), self.calibration[0])
        return expit(self.calibration[0] * logits(blend) + self.calibration[1])

    def stored(self) -> Stored:
        members, arrays = [], dict[str, np.ndarray]()
        for at, member in enumerate(self.members):
            metadata, own = member.stored()
            members.append(metadata)
            arrays |= storage.grouped(str(at), own)
        metadata = {"members": members, "weights": self.weights, "calibration": self.calibration}
        return {"kind": "auto"} | metadata, arrays


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> BlendedPredictor:
    members = [
        predictor.restored(str(at), m, arrays, profile) for at, m in enumerate(metadata["members"])
    ]
    return BlendedPredictor(members, metadata["weights"], metadata["calibration"])


def tempered(chances: np.ndarray, slope: float) -> np.ndarray:
    return softmax(slope * np.log(chances.clip(1e-9)), axis=1)


def logits(probabilities: Any) -> np.ndarray:
    return logit(np.clip(probabilities, 1e-6, 1 - 1e-6))
