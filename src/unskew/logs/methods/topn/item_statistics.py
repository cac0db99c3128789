"""Statistics of each item in the training log, which break ties and inform the re-ranker."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.scorers.kernels import compiled

_RECENCY_WINDOWS = 0.005, 0.05
"""The lengths of the windows for recent popularity, as shares of the log's time span."""
_MAX_FEATURE_COMPONENTS = 8
_TIME_TOLERANCE = 5e-10
"""Sorting by item and time at once rounds a relative time by less."""
_MAX_TIE_BREAK = 1e-6
_PRIOR_ROWS = 2
"""An item's statistics are shrunk as if it had this many more rows."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The training rows and the item features that a top-N model keeps."""

    log: Histories
    attributes: np.ndarray
    """The leading components of the items' features, of shape items × components."""
    id_hashes: np.ndarray
    """From `hashes_of`, so that ties do not go by the order of ids."""
    usual_weight: float
    """The median of the log's weights, which gives a row a strength of 1."""

    @cached_property
    def tie_breaks(self) -> np.ndarray:
        """Scores too small to reorder others that differ. They rise with an item's positives."""
        positives = np.bincount(self.log.items, self.log.liked, self.log.n_items)
        ranks = 1 + (positives + self.id_hashes).argsort().argsort()
        return (_MAX_TIE_BREAK * ranks / len(ranks)).astype(np.float32)

    def new_histories(
        self, users: np.ndarray, items: np.ndarray, rows: Interactions, n_users: int
    ) -> Histories:
        """Read further rows as the log was read. Without times, they follow it in their order."""
        weights = None
        if "weight" in rows.extras:
            weights = rows.extras["weight"] / self.usual_weight
        return Histories.of(
            users=users,
            items=items,
            shape=(n_users, self.log.n_items),
            times=rows.extras.get("time", np.full(len(rows), self._last_time)),
            weights=weights,
            liked=rows.targets == 1,
        )

    def reranker_features(self, histories: Histories, items: np.ndarray) -> list[np.ndarray]:
        """Describe shortlists of shape users × ranks. Each feature broadcasts to that shape."""
        features = [statistic[items] for statistic in self._item_statistics]
        features += [component[items] for component in self.attributes.T[:_MAX_FEATURE_COMPONENTS]]

        log_popularity = self._item_statistics[0]
        lengths = np.maximum(histories.counts, 1)
        totals = np.bincount(histories.users, log_popularity[histories.items], len(histories))
        history_popularity = (totals / lengths)[:, None]
        features += [lengths[:, None], history_popularity, features[0] - history_popularity]
        features += list(histories.traits[:, :_MAX_FEATURE_COMPONENTS].T[..., None])

        if self.log.median_gap:
            features += self._time_features(histories, items)
        return features

    def _time_features(self, histories: Histories, items: np.ndarray) -> list[np.ndarray]:
        """Describe each item's recent popularity as of the user's last row, and that row's time."""
        # The appended 1, the end of the log, is the time of a user with no rows.
        times = np.append(np.nan_to_num(self._relative(histories.times), nan=1), 1)
        last_rows = np.where(histories.counts > 0, histories.starts[1:] - 1, -1)
        previous_rows = np.where(histories.counts > 1, last_rows - 1, last_rows)
        now = times[last_rows].clip(0, 1)[:, None]

        recent_rows = np.empty((len(_RECENCY_WINDOWS), *items.shape), np.float32)
        _count_recent(
            *self._times_by_item, items, now[:, 0], np.array(_RECENCY_WINDOWS), recent_rows
        )
        features = list(recent_rows / (self.log.popularity[items] + _PRIOR_ROWS))

        last_gap = times[last_rows] - times[previous_rows]
        return [*features, now, last_gap[:, None]]

    def _relative(self, times: np.ndarray) -> np.ndarray:
        """Rescale times so that the log's first row is at 0, and its last at 1."""
        start, duration = self._time_span
        return (times - start) / duration

    @cached_property
    def _last_time(self) -> float:
        return float(self.log.times.max())

    @cached_property
    def _time_span(self) -> tuple[float, float]:
        return self.log.times.min(), np.ptp(self.log.times)

    @cached_property
    def _times_by_item(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each item's rows start, and their relative times, in ascending order."""
        keys = np.sort(2.0 * self.log.items + self._relative(self.log.times))
        return np.searchsorted(keys, 2.0 * np.arange(self.log.n_items + 1)), keys % 2

    @cached_property
    def _item_statistics(self) -> list[np.ndarray]:
        """Each item's log popularity, followed by some means over its rows."""
        log = self.log

        def mean_by_item(values: np.ndarray) -> np.ndarray:
            totals = np.bincount(log.items, values, log.n_items) + _PRIOR_ROWS * values.mean()
            return (totals / (log.popularity + _PRIOR_ROWS)).astype(np.float32)

        history_lengths = log.counts[log.users]
        statistics = [
            np.log1p(log.popularity),
            mean_by_item(np.log(history_lengths)),
            mean_by_item(log.liked),
            mean_by_item(log.strengths),
        ]
        if log.median_gap:
            relative_positions = (log.positions + 0.5) / history_lengths
            statistics.append(mean_by_item(relative_positions))
            age = 1 - self._relative(log.times)
            statistics += [mean_by_item(np.exp2(-age / window)) for window in _RECENCY_WINDOWS]
        return statistics


def hashes_of(items: Vocabulary) -> np.ndarray:
    """Hash each id to a number between 0 and 1."""
    return pd.util.hash_array(items.ids.to_numpy()) / 2.0**64


@compiled
def _count_recent(
    starts: np.ndarray,
    times: np.ndarray,
    items: np.ndarray,
    now: np.ndarray,
    windows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Count each item's rows in each window that ends at its user's `now`, ends included."""
    for user in range(len(items)):
        for rank in range(items.shape[1]):
            item = max(items[user, rank], 0)
            start = starts[item]
            end = _first_after(times, start, starts[item + 1], now[user] + _TIME_TOLERANCE)
            for window in range(len(windows)):
                since = now[user] - windows[window] - _TIME_TOLERANCE
                out[window, user, rank] = end - _first_after(times, start, end, since)


@compiled
def _first_after(times: np.ndarray, low: int, high: int, time: float) -> int:
    """Bisect. Numba's own `searchsorted` takes a second to compile."""
    while low < high:
        middle = (low + high) // 2
        is_after = times[middle] > time
        high = middle if is_after else high
        low = low if is_after else middle + 1
    return low
