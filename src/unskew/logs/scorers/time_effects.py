"""What a rating owes to when it was given: a user's mood that day, or an item's season.

A model's errors on the rows nearest in time, of the same user or item, predict its next error.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import nnls

from unskew.core import storage

_NEIGHBOURS = 24
"""On each side of a time."""
_GAPS = np.array([0.3, 3, 300])
"""How far the kernels reach, in the usual gap between one user's or one item's rows."""
_PRIOR = 3
"""How many rows of no error each mean starts from."""
_ROWS_TO_WEIGH, _ROWS_PER_BLOCK = 100_000, 20_000
_LEAST_STANDARD_ERRORS = 3


@dataclass(frozen=True, eq=False)
class Timeline:
    """The training rows, by user or by item, and then by time."""

    ids: np.ndarray
    times: np.ndarray
    errors: np.ndarray

    def nearby(
        self, ids: np.ndarray, times: np.ndarray, own: np.ndarray | None = None
    ) -> np.ndarray:
        """Rows × kernels: the mean error around each time. `own` gives rows to leave out."""
        centre = np.searchsorted(self._keys, ids + 1j * times) if own is None else own
        around = centre[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1)
        rows = around.clip(0, len(self.ids) - 1)
        counted = (rows == around) & (self.ids[rows] == ids[:, None])
        if own is not None:
            counted[:, _NEIGHBOURS] = False
        apart = np.abs(self.times[rows] - times[:, None]).astype(np.float32)
        weights = counted / (1 + apart / self._reaches[:, None, None])
        return ((weights * self.errors[rows]).sum(2) / (weights.sum(2) + _PRIOR)).T

    @cached_property
    def _keys(self) -> np.ndarray:
        """Complex numbers sort by their real part, and then by the other."""
        return self.ids + 1j * self.times

    @cached_property
    def _reaches(self) -> np.ndarray:
        gaps = np.diff(self.times)[np.diff(self.ids) == 0]
        return (_GAPS * (np.median(gaps[gaps > 0]) if gaps.any() else 1)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class TimeEffects:
    by_user: Timeline
    by_item: Timeline
    weights: np.ndarray

    @classmethod
    def learnt(
        cls, users: np.ndarray, items: np.ndarray, times: np.ndarray, errors: np.ndarray
    ) -> Self | None:
        """Weighed by how well each row's neighbours predict its own error. None if they do not."""
        sample = np.random.default_rng(0).permutation(len(times))[:_ROWS_TO_WEIGH]
        lines, columns = [], []
        for ids in (users, items):
            order = np.lexsort((times, ids))
            # What a user or an item is always off by has nothing to do with time.
            centred = errors - (np.bincount(ids, errors) / np.maximum(np.bincount(ids), 1))[ids]
            lines.append(Timeline(ids[order], times[order], centred[order].astype(np.float32)))
            columns.append(lines[-1].nearby(ids[sample], times[sample], order.argsort()[sample]))
        features, wanted = np.hstack(columns).astype(np.float64), errors[sample]
        weights = nnls(features, wanted)[0]
        gains = wanted**2 - (wanted - features @ weights) ** 2
        sure = gains.mean() > _LEAST_STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
        return cls(lines[0], lines[1], weights) if sure else None

    def __call__(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> np.ndarray:
        """What to add to each score. It is 0 for a row with no time."""
        shifts = np.zeros(len(times))
        timed = np.flatnonzero(np.isfinite(times))
        for start in range(0, len(timed), _ROWS_PER_BLOCK):
            at = timed[start : start + _ROWS_PER_BLOCK]
            sides = (
                self.by_user.nearby(users[at], times[at]),
                self.by_item.nearby(items[at], times[at]),
            )
            shifts[at] = (np.hstack(sides) * self.weights).sum(1)
        return shifts

    def stored(self) -> dict[str, np.ndarray]:
        arrays = {"weights": self.weights}
        for side, line in ("user", self.by_user), ("item", self.by_item):
            arrays |= storage.grouped(side, vars(replace(line)))
        return arrays

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        by_user, by_item = (
            Timeline(**storage.under(side, dict(arrays))) for side in ("user", "item")
        )
        return cls(by_user, by_item, arrays["weights"])
