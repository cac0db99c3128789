"""The predictor of `auto`: a calibrated, weighted mean of other predictors."""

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
    """Averages its members' scores, and then recalibrates any probabilities."""

    members: Sequence[Predictor]
    weights: Sequence[float]
    calibration: Sequence[float] | None
    """The slope and intercept of a probability's logit. Classes have only a slope."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        weighted = zip(self.weights, self.members, strict=True)
        scores = np.asarray(sum(weight * member(values) for weight, member in weighted))
        return calibrate(scores, self.calibration)

    def stored(self) -> Stored:
        members = []
        arrays: dict[str, np.ndarray] = {}
        for index, member in enumerate(self.members):
            member_metadata, member_arrays = member.stored()
            members.append(member_metadata)
            arrays |= storage.prefix_group(str(index), member_arrays)
        metadata = {
            "kind": "auto",
            "members": members,
            "weights": self.weights,
            "calibration": self.calibration,
        }
        return metadata, arrays


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> BlendedPredictor:
    """Load what `BlendedPredictor.stored` returned."""
    members = [
        predictor.restored(str(index), member_metadata, arrays, profile)
        for index, member_metadata in enumerate(metadata["members"])
    ]
    return BlendedPredictor(members, metadata["weights"], metadata["calibration"])


def calibrate(scores: np.ndarray, calibration: Sequence[float] | None) -> np.ndarray:
    """Apply a `BlendedPredictor.calibration`."""
    if calibration is None:
        return scores
    if scores.ndim == 2:
        return temperature_scale(scores, calibration[0])
    slope, intercept = calibration
    return expit(slope * clipped_logit(scores) + intercept)


def temperature_scale(probabilities: np.ndarray, slope: float) -> np.ndarray:
    """Rescale rows × classes by a temperature of 1 / `slope` (Guo et al., 2017)."""
    return softmax(slope * np.log(probabilities.clip(1e-9)), axis=1)


def clipped_logit(probabilities: np.ndarray) -> np.ndarray:
    """Return the logits, kept finite at probabilities of 0 and 1."""
    return logit(np.clip(probabilities, 1e-6, 1 - 1e-6))
