"""Metrics of lists over the whole catalogue. They read where each held-out row stands in its
user's list, so they need nothing of size users × items.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled
from unskew.stats.metrics import Metric
from unskew.stats.scored import Scored

CUTOFFS = 10, 20
BANDS = "head", "middle", "tail"
"""Items by falling popularity, each band with a third of the training rows."""
TUNED_AT = 20
REPEAT = -1
"""The `pair` of a row whose user has the item already, so that no list holds it."""
_EXPOSURE_POWER = 0.5
"""An item's chance of being seen is taken to grow with this power of its popularity."""


def catalogue_metrics(cutoffs: Sequence[int]) -> list[Metric]:
    return [
        Metric(f"catalogue_{name.lower()}_{k}", f"Catalogue {name}@{k}", partial(f, k=k), True)
        for k in cutoffs
        for name, f in (("NDCG", _ndcg), ("Recall", _recall))
    ]


def breakdown(k: int) -> list[Metric]:
    """Whom the lists serve: recall by popularity and weighted against it, and coverage."""
    by_band = [
        Metric(f"{band}_recall_{k}", f"{band.title()} recall", partial(_recall, k=k, band=at), True)
        for at, band in enumerate(BANDS)
    ]
    return [
        *by_band,
        Metric(f"weighted_recall_{k}", "Weighted recall", partial(_weighted_recall, k=k), True),
        Metric(f"coverage_{k}", "Coverage", _coverage, True),
    ]


def details(
    lists: np.ndarray, users: np.ndarray, items: np.ndarray, popularity: np.ndarray, k: int
) -> dict[str, np.ndarray]:
    """What the metrics read of some held-out rows, besides a number for each `pair`.

    `lists` is users × items, with −1 in empty places, and `users` points into it. An item of −1 is
    one that no training row has. Coverage is of each list's first `k`.
    """
    place = np.full(len(users), np.inf)
    for at in reversed(range(lists.shape[1])):
        place[(lists[users, at] == items) & (items >= 0)] = at + 1
    counts, falling = np.append(popularity, 0)[items], np.sort(popularity)[::-1]
    ends = np.searchsorted(falling.cumsum(), falling.sum() * np.arange(1, len(BANDS)) / len(BANDS))
    # Users share the credit for an item that several of them are shown.
    shown = np.bincount(lists[:, :k].ravel() + 1, minlength=1)
    reach = ((lists[:, :k] >= 0) / shown[lists[:, :k] + 1]).sum(1) / np.count_nonzero(popularity)
    return {
        "place": place,
        "band": (counts[:, None] < falling[ends]).sum(1),
        "rarity": np.maximum(counts, 1) ** -_EXPOSURE_POWER,
        "reach": reach[users],
    }


def discounted(gains: np.ndarray) -> np.ndarray:
    """Each list's DCG, from users × places."""
    return np.asarray(gains @ (1 / np.log2(np.arange(gains.shape[1]) + 2)))


def ideal(positives: np.ndarray, k: int) -> np.ndarray:
    """The best DCG that a list of `k` can have, for users with these numbers of positives."""
    best = np.append(0, (1 / np.log2(np.arange(k) + 2)).cumsum())
    return np.asarray(best[np.minimum(positives, k).astype(int)])


def _wanted(rows: Scored) -> np.ndarray:
    """1 for one positive row of each pair that a list could hold."""
    positive = np.flatnonzero((rows.targets > 0) & (rows.details["pair"] != REPEAT))
    once = np.zeros(len(rows.users))
    once[positive[np.unique(rows.details["pair"][positive], return_index=True)[1]]] = 1
    return once


def _ndcg(rows: Scored, draws: np.ndarray, k: int) -> Resampled:
    wanted, place = _wanted(rows), rows.details["place"]
    possible = ideal(rows.per_user(wanted), k)
    return _mean(rows.per_user(wanted * (place <= k) / np.log2(place + 1)), possible, draws)


def _recall(rows: Scored, draws: np.ndarray, k: int, band: int | None = None) -> Resampled:
    wanted = _wanted(rows) * (band is None or rows.details["band"] == band)
    return _mean(rows.per_user(wanted * (rows.details["place"] <= k)), rows.per_user(wanted), draws)


def _weighted_recall(rows: Scored, draws: np.ndarray, k: int) -> Resampled:
    """Normalised over all users. Within a user, the weight of a lone test row would cancel."""
    wanted = _wanted(rows)
    counts, weights = rows.per_user(wanted), wanted * rows.details["rarity"]
    weights /= np.maximum(counts, 1)[rows.users]
    found = rows.per_user(weights * (rows.details["place"] <= k))
    return Resampled(weighted.ratio(found, rows.per_user(weights), draws), counts > 0)


def _coverage(rows: Scored, draws: np.ndarray) -> Resampled:
    present = rows.counts > 0
    reach = rows.per_user(rows.details["reach"]) / np.maximum(rows.counts, 1)
    return Resampled(weighted.ratio(reach, present / present.sum(), draws), present)


def _mean(got: np.ndarray, possible: np.ndarray, draws: np.ndarray) -> Resampled:
    """Over the users for whom something is possible."""
    counted = possible > 0
    shares = np.divide(got, possible, out=np.zeros(len(got)), where=counted)
    return Resampled(weighted.ratio(shares, counted.astype(float), draws), counted)
