"""How today's training rows differ from those that a model was trained on."""

import numpy as np

from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import LogSplit
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.model import Recommender

_BANDS = 5


def shift_of_log(model: Recommender, split: LogSplit) -> dict[str, float]:
    """Exposure is the share of new rows that would have to move between bands of popularity."""
    log, seen = split.training.log, model._seen
    users, items = model._users.encode(log.users), model._items.encode(log.items)
    unknown = (users == UNKNOWN) | (items == UNKNOWN)
    new = unknown | ~np.asarray(seen[users, items]).ravel()
    popularity = np.bincount(seen.indices, minlength=seen.shape[1])
    order = np.argsort(popularity, kind="stable")
    band = np.empty(len(order), np.int64)
    band[order] = (popularity[order].cumsum() - 0.5).clip(0) * _BANDS // popularity.sum()
    arrivals = band[items[new & (items != UNKNOWN)]]
    before = np.bincount(band, popularity, _BANDS) / popularity.sum()
    after = np.bincount(arrivals, minlength=_BANDS) / len(arrivals) if len(arrivals) else before
    return {
        "observed_count": LogProfile.of(log).users.mean / model._record.profile.users.mean - 1,
        "exposure": float(np.abs(after - before).sum() / 2),
        "unknown_ids": float(unknown.sum() / max(1, new.sum())),
    }
