"""The predictor of a corrected model: a table's model, moved by what a random sample shows.

On the label's link scale (log odds, or the number itself), with f the table model's score and g
the user's own score, calibrated:

    η = f + a + b·f + c·g + x·β

Classes each have such a correction, which is added to their log probability.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from unskew.core import storage
from unskew.core.model import Stored
from unskew.stats.score_curve import ScoreCurve
from unskew.tables import predictor
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods.blend import clipped_logit
from unskew.tables.methods.logistic import linear_features
from unskew.tables.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Correction:
    """The coefficients of the equation above."""

    coefficients: np.ndarray
    """A row for each output: a, b, c and then β."""
    curve: ScoreCurve | None
    """The calibration g of the user's score, if that is read."""
    profile: PanelProfile

    def __call__(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Correct a model's `scores`. In `values`, any given score follows the variables."""
        profile = self.profile
        links = to_links(scores, profile)
        intercepts, slopes, of_given = self.coefficients[:, :3].T
        features = linear_features(profile, variables_in(values, profile))
        change = intercepts + slopes * links + features @ self.coefficients[:, 3:].T
        if self.curve:
            change += of_given * self.curve(values[:, 0, -1])[:, None]

        if profile.class_shares:
            return softmax(np.log(scores.clip(1e-9)) + change, axis=1)
        if profile.binary:
            return expit(links + change)[:, 0]
        return (links + change)[:, 0]


@dataclass(frozen=True, eq=False)
class CorrectedPredictor(Predictor):
    """Corrects the scores of `base`. Without one, it only calibrates the user's score."""

    base: Predictor | None
    base_profile: PanelProfile
    """That of the rows which `base` learnt from."""
    correction: Correction

    @property
    def holds_rows(self) -> bool:  # type: ignore[override]
        return bool(self.base and self.base.holds_rows)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(values))
        if self.base:
            scores = self.base(variables_in(values, self.base_profile))
        return self.correction(scores, values)

    def stored(self) -> Stored:
        curve = self.correction.curve
        metadata = {
            "kind": "corrected",
            "curve": curve and asdict(curve),
            "base": None,
            "base_profile": self.base_profile.model_dump(mode="json"),
        }
        arrays = {"coefficients": self.correction.coefficients}
        if self.base:
            metadata["base"], base_arrays = self.base.stored()
            arrays |= storage.prefix_group("base", base_arrays)
        return metadata, arrays


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> CorrectedPredictor:
    """Load what `CorrectedPredictor.stored` returned."""
    base_profile = PanelProfile(**metadata["base_profile"])
    base = None
    if metadata["base"]:
        base = predictor.restored("base", metadata["base"], arrays, base_profile)
    curve = None
    if metadata["curve"]:
        curve = ScoreCurve(**metadata["curve"])
    correction = Correction(arrays["coefficients"], curve, profile)
    return CorrectedPredictor(base, base_profile, correction)


def no_correction(profile: PanelProfile) -> Correction:
    """Return coefficients of zero, which leave scores as they are."""
    n_features = linear_features(profile, np.empty((0, 1, len(profile.scales)))).shape[1]
    return Correction(np.zeros((profile.n_outputs, 3 + n_features)), None, profile)


def to_links(scores: np.ndarray, profile: PanelProfile) -> np.ndarray:
    """Return rows × outputs: log odds, or the numbers themselves."""
    scores = scores.reshape(len(scores), profile.n_outputs).astype(np.float64)
    if profile.is_regression:
        return scores
    return clipped_logit(scores)


def variables_in(values: np.ndarray, profile: PanelProfile) -> np.ndarray:
    """Return the values without any given score."""
    return values[..., : len(profile.scales)].astype(np.float32, copy=False)
