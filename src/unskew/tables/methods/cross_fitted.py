"""A predictor with a score for each random row that it learnt from, by a fit that had not."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.tables import predictor
from unskew.tables.data.profile import PanelProfile
from unskew.tables.predictor import Predictor


@dataclass(frozen=True, eq=False)
class CrossFitted(Predictor):
    """Blends and a comparison's verdict choose by `held_out`. A final model keeps only `inner`."""

    inner: Predictor
    held_out: np.ndarray

    @property
    def holds_rows(self) -> bool:  # type: ignore[override]
        return self.inner.holds_rows

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.inner(values)

    def stored(self) -> Stored:
        metadata, arrays = self.inner.stored()
        arrays = storage.prefix_group("inner", arrays) | {"held_out": self.held_out}
        return {"kind": "cross-fitted", "inner": metadata}, arrays


def restored(
    metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], profile: PanelProfile
) -> CrossFitted:
    """Load what `CrossFitted.stored` returned."""
    inner = predictor.restored("inner", metadata["inner"], arrays, profile)
    return CrossFitted(inner, arrays["held_out"])
