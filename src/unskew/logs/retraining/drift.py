"""How new rows differ from those that a model was trained on."""

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.serving.parts import RecommenderParts

_BANDS = 5


def drift_of(model: RecommenderParts, data: Observations, new: Interactions) -> dict[str, float]:
    users, items = model.encode(new.users, new.items)
    unknown = items == UNKNOWN
    before = model.record.profile
    now = LogProfile.of(data.log)
    if data.context.anonymous:
        growth = now.rows / before.rows
    else:
        growth = now.users.mean / before.users.mean
        unknown |= users == UNKNOWN
    popularity = np.bincount(model.scores.seen.indices, minlength=len(model.scores.items))
    return {
        "observed_count": growth - 1,
        "exposure": _moved_between_bands(popularity, items[items != UNKNOWN]),
        "unknown_ids": float(unknown.sum() / max(1, len(new))),
    }


def _moved_between_bands(popularity: np.ndarray, items: np.ndarray) -> float:
    """The total variation distance between old and new rows, over bands of popularity."""
    if len(items) == 0:
        return 0.0
    order = np.argsort(popularity, kind="stable")
    band = np.empty(len(order), np.int64)
    band[order] = (popularity[order].cumsum() - 0.5).clip(0) * _BANDS // popularity.sum()
    before = np.bincount(band, popularity, _BANDS) / popularity.sum()
    after = np.bincount(band[items], minlength=_BANDS) / len(items)
    return float(np.abs(after - before).sum() / 2)
