"""How today's training rows differ from those that a model was trained on."""

from typing import Any

import numpy as np

from unskew.data.panel_profile import PanelProfile
from unskew.data.panel_splits import PanelSplit
from unskew.data.profile import Profile
from unskew.data.splits import Split
from unskew.data.vocabulary import UNKNOWN
from unskew.models.model import Model
from unskew.models.pairs.model import PairModel
from unskew.models.panels.model import PanelModel

_BANDS = 5
_ALERTS = {
    "observed_count": (0.25, "The mean count of values in a row has changed by {:+.0%}."),
    "exposure": (0.2, "What is observed has shifted by {:.0%}."),
    "unknown_ids": (0.1, "The champion does not know an id or category in {:.0%} of the new rows."),
}


def shift(model: Model, split: Any) -> dict[str, float]:
    if isinstance(model, PairModel) and isinstance(split, Split):
        return _of_a_log(model, split)
    if isinstance(model, PanelModel) and isinstance(split, PanelSplit):
        return _of_a_panel(model, split)
    return {}


def alerts(moved: dict[str, float]) -> list[str]:
    found = ((_ALERTS[name], size) for name, size in moved.items())
    return [text.format(size) for (limit, text), size in found if abs(size) > limit]


def _of_a_log(model: PairModel, split: Split) -> dict[str, float]:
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
        "observed_count": Profile.of(log).users.mean / model._record.profile.users.mean - 1,
        "exposure": float(np.abs(after - before).sum() / 2),
        "unknown_ids": float(unknown.sum() / max(1, new.sum())),
    }


def _of_a_panel(model: PanelModel, split: PanelSplit) -> dict[str, float]:
    """Exposure is the largest change in how often a variable is observed."""
    rows, before = split.training.rows.laid_out_as(model._record.layout), model._record.profile
    after = PanelProfile.of(rows)
    changes = [abs(a.share - b.share) for a, b in zip(after.scales, before.scales, strict=True)]
    coded = [variable.levels is not None for variable in rows.layout.variables]
    unknown = (rows.values[..., coded] < 0).any((1, 2)).sum()
    return {
        "observed_count": after.k / before.k - 1,
        "exposure": max(changes),
        "unknown_ids": float(min(1, unknown / max(1, after.rows - before.rows))),
    }
