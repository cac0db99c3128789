"""How new rows differ from those that a model was trained on."""

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.model import Recommender

_BANDS = 5


def drift_of(model: Recommender, data: Observations, new: Interactions) -> dict[str, float]:
    items = model._items.encode(new.items)
    unknown = items == UNKNOWN
    before, now = model._record.profile, LogProfile.of(data.log)
    if data.context.anonymous:
        growth = now.rows / before.rows
    else:
        growth = now.users.mean / before.users.mean
        unknown |= model._users.encode(new.users) == UNKNOWN
    popularity = np.bincount(model._seen.indices, minlength=len(model._items))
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
