"""What the log says of each item, for the re-ranker to weigh beside the methods' scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unskew.logs.data.interactions import Interactions
from unskew.logs.methods.topn.histories import Histories

_WINDOWS = 0.005, 0.05
"""How far back "lately" reaches, as shares of the log's whole span."""
_MOST_FEATURES = 8
_TINY = 1e-6


@dataclass(frozen=True, eq=False)
class Catalogue:
    log: Histories
    """All training rows."""
    attributes: np.ndarray
    """Items × a few numbers that sum up their side features."""
    lots: np.ndarray
    """Between 0 and 1 for each item. They break ties, which an id's number must not."""
    usual_weight: float
    """Of a row whose strength is 1."""

    @cached_property
    def tie_breaks(self) -> np.ndarray:
        """Too small to reorder scores that differ. Items with more positives come first."""
        fans = np.bincount(self.log.items, self.log.liked, self.log.n_items) + self.lots
        return (_TINY * (1 + fans.argsort().argsort()) / len(fans)).astype(np.float32)

    @cached_property
    def end(self) -> float:
        """The time of the log's last row."""
        return float(self.log.times.max())

    def histories(
        self, users: np.ndarray, items: np.ndarray, rows: Interactions, count: int
    ) -> Histories:
        """Further rows, of `count` users. Without times they follow the log, in their order."""
        times = rows.extras.get("time", np.full(len(rows), self.end))
        weights = rows.extras["weight"] / self.usual_weight if "weight" in rows.extras else None
        shape = count, self.log.n_items
        return Histories.of(users, items, shape, times, weights, rows.targets == 1)

    def describe(self, users: Histories, items: np.ndarray) -> list[np.ndarray]:
        """Columns for each user's (row's) items. Each broadcasts to the shape of `items`."""
        fame, counts = self._of_items[0], np.maximum(users.counts, 1)
        taste = (np.bincount(users.users, fame[users.items], len(users)) / counts)[:, None]
        columns = [
            of_item[items] for of_item in (*self._of_items, *self.attributes.T[:_MOST_FEATURES])
        ]
        columns += [counts[:, None], taste, columns[0] - taste]
        columns += list(users.traits[:, :_MOST_FEATURES].T[..., None])
        return columns + (self._timely(users, items) if self.log.usual_gap else [])

    def _timely(self, users: Histories, items: np.ndarray) -> list[np.ndarray]:
        """A user is placed at their last row. Nothing later than that row counts as "lately"."""
        moments = np.append(np.nan_to_num(self._moments(users.times), nan=1), 1)
        last = np.where(users.counts > 0, users.starts[1:] - 1, -1)
        before = np.where(users.counts > 1, last - 1, last)
        now = moments[last].clip(0, 1)[:, None]
        keys = 2.0 * items + now
        until = np.searchsorted(self._timeline, keys, "right")
        shares = [
            (until - np.searchsorted(self._timeline, keys - window))
            / (self.log.popularity[items] + 2)
            for window in _WINDOWS
        ]
        return [*shares, now, (moments[last] - moments[before])[:, None]]

    def _moments(self, times: np.ndarray) -> np.ndarray:
        """0 for the log's first row, and 1 for its last."""
        return (times - self._span[0]) / self._span[1]

    @cached_property
    def _span(self) -> tuple[float, float]:
        return self.log.times.min(), np.ptp(self.log.times)

    @cached_property
    def _timeline(self) -> np.ndarray:
        """Every row, by item and then by time, so that two searches count an item's window."""
        return np.sort(2.0 * self.log.items + self._moments(self.log.times))

    @cached_property
    def _of_items(self) -> list[np.ndarray]:
        log = self.log

        def mean(values: np.ndarray) -> np.ndarray:
            """Over each item's rows, and two typical ones."""
            totals = np.bincount(log.items, values, log.n_items) + 2 * values.mean()
            return (totals / (log.popularity + 2)).astype(np.float32)

        counts = log.counts[log.users]
        columns = [
            np.log1p(log.popularity),
            mean(np.log(counts)),
            mean(log.liked),
            mean(log.strengths),
        ]
        if log.usual_gap:
            lateness = (log.places + 0.5) / counts
            age = 1 - self._moments(log.times)
            columns += [mean(lateness), *(mean(np.exp2(-age / window)) for window in _WINDOWS)]
        return columns
