"""The next-basket re-ranker: the mean logit of a few small networks, in NumPy."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

FEATURE_LIMIT = 6
"""In standard deviations. A network extrapolates badly beyond."""


@dataclass(frozen=True, eq=False)
class BasketNetwork:
    """Each network has two hidden layers of SiLU units. The first axis of a weight is theirs."""

    means: np.ndarray
    deviations: np.ndarray
    first: np.ndarray
    first_offsets: np.ndarray
    second: np.ndarray
    second_offsets: np.ndarray
    last: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        """Map features of shape users × ranks × features to logits of shape users × ranks."""
        inputs = ((features - self.means) / self.deviations).clip(-FEATURE_LIMIT, FEATURE_LIMIT)
        total = np.zeros(features.shape[:2])
        # Each user has a product of their own, so that no other user changes how it is rounded.
        for member in range(len(self.last)):
            hidden = _silu(inputs @ self.first[member] + self.first_offsets[member])
            hidden = _silu(hidden @ self.second[member] + self.second_offsets[member])
            total += hidden @ self.last[member]
        return total / len(self.last)

    def stored(self) -> dict[str, np.ndarray]:
        return asdict(self)

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**arrays)


def _silu(values: np.ndarray) -> np.ndarray:
    half = values / 2
    return half * (1 + np.tanh(half))
