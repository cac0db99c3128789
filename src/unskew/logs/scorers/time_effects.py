"""Temporal effects on ratings, such as a user's mood on one day or an item's season.

A model's residuals on the same user's or item's rows that are nearest in time predict its next
residual. Each side has kernel smoothers of three bandwidths h, and their weights are fitted by
non-negative least squares:

    shift(t) = Σ_{side, h} weight · Σ_j K_j e_j / (Σ_j K_j + 3),    K_j = 1 / (1 + |t − t_j| / h)
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import nnls

from unskew.core import storage

_NEIGHBOURS = 24
"""How many rows are read before a time, and how many after it."""
_RELATIVE_BANDWIDTHS = np.array([0.3, 3, 300])
"""In units of the median gap between one user's or one item's rows."""
_PRIOR_ROWS = 3
"""Each mean is shrunk as if it had this many more rows with a residual of 0."""
_MAX_FITTING_ROWS = 100_000
_ROWS_PER_BLOCK = 20_000
_MIN_Z_SCORE = 3
"""The effects are kept if they lower the squared error by this many standard errors."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """The training rows' residuals, sorted by user or by item, and then by time."""

    ids: np.ndarray
    times: np.ndarray
    errors: np.ndarray

    def smooth(
        self, ids: np.ndarray, times: np.ndarray, left_out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the kernel mean of the residuals around each time, of shape rows × bandwidths.

        For training rows, `left_out` has each one's index here, so that it cannot predict itself.
        """
        centres = left_out
        if centres is None:
            centres = np.searchsorted(self._sort_keys, ids + 1j * times)
        window = centres[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
        neighbours = window.clip(0, len(self.ids) - 1)
        is_counted = (neighbours == window) & (self.ids[neighbours] == ids[:, None])
        if left_out is not None:
            is_counted[:, _NEIGHBOURS] = False

        distances = np.abs(self.times[neighbours] - times[:, None]).astype(np.float32)
        weights = is_counted / (1 + distances / self._bandwidths[:, None, None])
        return ((weights * self.errors[neighbours]).sum(2) / (weights.sum(2) + _PRIOR_ROWS)).T

    @cached_property
    def _sort_keys(self) -> np.ndarray:
        # Complex numbers sort by their real part, and then by their imaginary part.
        return self.ids + 1j * self.times

    @cached_property
    def _bandwidths(self) -> np.ndarray:
        gaps = np.diff(self.times)[np.diff(self.ids) == 0]
        if not gaps.any():
            return _RELATIVE_BANDWIDTHS.astype(np.float32)
        return (_RELATIVE_BANDWIDTHS * np.median(gaps[gaps > 0])).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TimeEffects:
    """A correction of scores for the time of each row."""

    by_user: Timeline
    by_item: Timeline
    weights: np.ndarray
    """One for each bandwidth of the users' smoother, and then of the items'."""

    @classmethod
    def fit(
        cls, users: np.ndarray, items: np.ndarray, times: np.ndarray, residuals: np.ndarray
    ) -> Self | None:
        """Regress each residual on those of its neighbours. Return None if they predict nothing."""
        sample = np.random.default_rng(0).permutation(len(times))[:_MAX_FITTING_ROWS]
        timelines = []
        smoothed = []
        for ids in (users, items):
            order = np.lexsort((times, ids))
            # A user's or an item's constant error has nothing to do with time.
            means = np.bincount(ids, residuals) / np.maximum(np.bincount(ids), 1)
            centred = residuals - means[ids]
            timeline = Timeline(ids[order], times[order], centred[order].astype(np.float32))
            timelines.append(timeline)
            smoothed.append(timeline.smooth(ids[sample], times[sample], order.argsort()[sample]))

        features = np.hstack(smoothed).astype(np.float64)
        targets = residuals[sample]
        weights, _ = nnls(features, targets)
        gains = targets**2 - (targets - features @ weights) ** 2
        if gains.mean() > _MIN_Z_SCORE * gains.std() / np.sqrt(len(gains)):
            return cls(by_user=timelines[0], by_item=timelines[1], weights=weights)
        return None

    def __call__(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Return what to add to each score, which is 0 for a row with no time."""
        shifts = np.zeros(len(times))
        timed_rows = np.flatnonzero(np.isfinite(times))
        for start in range(0, len(timed_rows), _ROWS_PER_BLOCK):
            rows = timed_rows[start : start + _ROWS_PER_BLOCK]
            user_means = self.by_user.smooth(users[rows], times[rows])
            item_means = self.by_item.smooth(items[rows], times[rows])
            shifts[rows] = (np.hstack([user_means, item_means]) * self.weights).sum(1)
        return shifts

    def stored(self) -> dict[str, np.ndarray]:
        arrays = {"weights": self.weights}
        for side, timeline in (("user", self.by_user), ("item", self.by_item)):
            columns = {"ids": timeline.ids, "times": timeline.times, "errors": timeline.errors}
            arrays |= storage.prefix_group(side, columns)
        return arrays

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(
            by_user=Timeline(**storage.select_group("user", dict(arrays))),
            by_item=Timeline(**storage.select_group("item", dict(arrays))),
            weights=arrays["weights"],
        )
