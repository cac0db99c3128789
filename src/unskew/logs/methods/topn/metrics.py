"""Metrics of lists over the whole catalogue.

They read the rank of each held-out row in its user's list, so nothing is of size users × items.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled
from unskew.stats.dcg import discount, ideal_dcg
from unskew.stats.metrics import Metric
from unskew.stats.scored import Scored

CUTOFFS = 10, 20
TUNING_CUTOFF = 20
"""Settings are chosen by NDCG at this rank."""
BANDS = "head", "middle", "tail"
"""Groups of items by falling popularity, each with a third of the training rows."""
REPEAT = -1
"""The `pair` of a row whose user has the item already, so that no list can hold it."""
AGAIN = "again"
"""The column that marks a row whose user has the item already, where lists may hold it."""

_EXPOSURE_POWER = 0.5
"""An item's propensity is taken to grow with this power of its popularity."""


def catalogue_metrics(cutoffs: Sequence[int]) -> list[Metric]:
    """Return NDCG and recall at each cutoff."""
    metrics = []
    for k in cutoffs:
        metrics += [
            Metric(f"catalogue_ndcg_{k}", f"Catalogue NDCG@{k}", partial(_ndcg, k=k), True),
            Metric(f"catalogue_recall_{k}", f"Catalogue Recall@{k}", partial(_recall, k=k), True),
        ]
    return metrics


def repeat_metrics(k: int) -> list[Metric]:
    """Return NDCG and recall of the same lists, counting only repeats and only new items."""
    metrics = []
    for name, title, again in ("repeat", "Repeat", True), ("new", "New-item", False):
        ndcg = partial(_ndcg, k=k, again=again)
        recall = partial(_recall, k=k, again=again)
        metrics += [
            Metric(f"{name}_ndcg_{k}", f"{title} NDCG@{k}", ndcg, True),
            Metric(f"{name}_recall_{k}", f"{title} Recall@{k}", recall, True),
        ]
    return metrics


def popularity_bias_metrics(k: int) -> list[Metric]:
    """Return the metrics of popularity bias: recall by band, weighted recall and coverage."""
    metrics = [
        Metric(f"{name}_recall_{k}", f"{name.title()} recall", partial(_recall, k=k, band=n), True)
        for n, name in enumerate(BANDS)
    ]
    metrics += [
        Metric(f"weighted_recall_{k}", "Weighted recall", partial(_weighted_recall, k=k), True),
        Metric(f"coverage_{k}", "Coverage", _coverage, True),
    ]
    return metrics


def row_details(
    lists: np.ndarray, users: np.ndarray, items: np.ndarray, popularity: np.ndarray, k: int
) -> dict[str, np.ndarray]:
    """Compute the columns that the metrics read of held-out rows, apart from `pair`.

    `lists` has the shape users × ranks and is padded with −1, and `users` indexes it. An item of −1
    is one that no training row has. The columns are:

    - `place`: the item's rank in its user's list, from 1, or ∞ if it is not listed;
    - `band`: the index in `BANDS` of the item's popularity;
    - `rarity`: the item's inverse propensity;
    - `reach`: the user's share of the catalogue coverage at `k`.
    """
    ranks = np.full(len(users), np.inf)
    for index in reversed(range(lists.shape[1])):  # so that a repeated item keeps its best rank
        ranks[(lists[users, index] == items) & (items >= 0)] = index + 1

    item_popularity = np.append(popularity, 0)[items]
    return {
        "place": ranks,
        "band": (item_popularity[:, None] < _band_thresholds(popularity)).sum(1),
        "rarity": np.maximum(item_popularity, 1) ** -_EXPOSURE_POWER,
        "reach": _coverage_shares(lists[:, :k], int(np.count_nonzero(popularity)))[users],
    }


def _band_thresholds(popularity: np.ndarray) -> np.ndarray:
    """Return the lowest popularity in each band but the last."""
    descending = np.sort(popularity)[::-1]
    rows_up_to_band = descending.sum() * np.arange(1, len(BANDS)) / len(BANDS)
    return descending[np.searchsorted(descending.cumsum(), rows_up_to_band)]


def _coverage_shares(lists: np.ndarray, n_items: int) -> np.ndarray:
    """Split coverage among the users. Those who are shown the same item share the credit for it."""
    times_listed = np.bincount(lists.ravel() + 1, minlength=1)  # shifted, for the padding of −1
    return ((lists >= 0) / times_listed[lists + 1]).sum(1) / n_items


def _relevance(rows: Scored, again: bool | None = None) -> np.ndarray:
    """Mark with a 1 one positive row of each pair that a list could hold."""
    pairs = rows.details["pair"]
    positives = np.flatnonzero((rows.targets > 0) & (pairs != REPEAT))
    _, first_of_pair = np.unique(pairs[positives], return_index=True)
    relevance = np.zeros(len(rows.users))
    relevance[positives[first_of_pair]] = 1
    if again is not None:
        relevance *= rows.details.get(AGAIN, False) == again
    return relevance


def _ndcg(rows: Scored, draws: np.ndarray, k: int, again: bool | None = None) -> Resampled:
    relevance = _relevance(rows, again)
    gains = rows.per_user(relevance * discount(rows.details["place"], k))
    return _mean_ratio(gains, ideal_dcg(rows.per_user(relevance), k), draws)


def _recall(
    rows: Scored, draws: np.ndarray, k: int, band: int | None = None, again: bool | None = None
) -> Resampled:
    relevance = _relevance(rows, again)
    if band is not None:
        relevance *= rows.details["band"] == band
    hits = rows.per_user(relevance * (rows.details["place"] <= k))
    return _mean_ratio(hits, rows.per_user(relevance), draws)


def _weighted_recall(rows: Scored, draws: np.ndarray, k: int) -> Resampled:
    """Weigh recall by inverse propensity, after Yang et al. (2018)."""
    relevance = _relevance(rows)
    n_relevant = rows.per_user(relevance)
    weights = relevance * rows.details["rarity"]
    weights /= np.maximum(n_relevant, 1)[rows.users]
    hits = rows.per_user(weights * (rows.details["place"] <= k))
    # Normalised over all users, since within a user the weight of a lone test row would cancel.
    return Resampled(weighted.ratio(hits, rows.per_user(weights), draws), n_relevant > 0)


def _coverage(rows: Scored, draws: np.ndarray) -> Resampled:
    has_rows = rows.counts > 0
    shares = rows.per_user(rows.details["reach"]) / np.maximum(rows.counts, 1)
    return Resampled(weighted.ratio(shares, has_rows / has_rows.sum(), draws), has_rows)


def _mean_ratio(achieved: np.ndarray, possible: np.ndarray, draws: np.ndarray) -> Resampled:
    """Average achieved / possible over the users for whom `possible` is positive."""
    is_counted = possible > 0
    ratios = np.divide(achieved, possible, out=np.zeros(len(achieved)), where=is_counted)
    return Resampled(weighted.ratio(ratios, is_counted.astype(float), draws), is_counted)
