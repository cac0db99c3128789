"""What every trained method reduces to: a vector and an offset for each user and item."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

_FLOATS_PER_BLOCK = 1 << 20


@dataclass(frozen=True, eq=False)
class Scorer:
    """score = link(users[u] · items[i] + user_offsets[u] + item_offsets[i])

    Each array ends with a row for unknown ids, which is where UNKNOWN (−1) points.
    """

    users: np.ndarray
    items: np.ndarray
    user_offsets: np.ndarray
    item_offsets: np.ndarray
    bounds: tuple[float, float] | None
    """The link clips ratings to these. Without them it is the logistic function."""

    @classmethod
    def of_known_ids(cls, *arrays: np.ndarray, bounds: tuple[float, float] | None = None) -> Self:
        """An unknown user or item is scored as the average known one."""
        users, items, user_offsets, item_offsets = (
            np.concatenate([known, known.mean(0, np.float64, keepdims=True)], dtype=np.float32)
            for known in arrays
        )
        return cls(users, items, user_offsets, item_offsets, bounds)

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        raw = self.user_offsets[users].astype(np.float64) + self.item_offsets[items]
        size = _FLOATS_PER_BLOCK // max(1, self.users.shape[1]) + 1
        for start in range(0, len(raw), size):
            block = slice(start, start + size)
            raw[block] += np.einsum("ij,ij->i", self.users[users[block]], self.items[items[block]])
        return expit(raw) if self.bounds is None else raw.clip(*self.bounds)
