"""What reorders a shortlist: a linear score of each item's features, and trees on top of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np


def head_start(filled: np.ndarray) -> np.ndarray:
    """A re-ranker corrects this score, which falls with the rank, and so starts from its order."""
    falling = -0.7 * np.log(np.arange(filled.shape[1], dtype=np.float32) + 3)
    return np.where(filled, falling, np.float32(-50))


@dataclass(frozen=True, eq=False)
class Reranker:
    slopes: np.ndarray
    trees: Any = None
    """A LightGBM booster."""

    def logits(self, features: np.ndarray, filled: np.ndarray) -> np.ndarray:
        """Users × places, from users × places × features."""
        flat = features.reshape(-1, features.shape[2])
        corrections = np.einsum("ij,j->i", flat, self.slopes)
        if self.trees is not None:
            corrections += self.trees.predict(flat, raw_score=True, num_threads=1)
        logits: np.ndarray = head_start(filled) + corrections.reshape(filled.shape)
        return logits

    def order(self, features: np.ndarray, filled: np.ndarray) -> np.ndarray:
        """Each shortlist in its new order, as places in the old. Empty places stay last."""
        return np.argsort(np.where(filled, -self.logits(features, filled), np.inf), kind="stable")

    def stored(self) -> dict[str, np.ndarray]:
        text = "" if self.trees is None else self.trees.model_to_string()
        return {"slopes": self.slopes, "trees": np.frombuffer(text.encode(), np.uint8)}

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        if not len(arrays["trees"]):
            return cls(arrays["slopes"])
        import lightgbm

        return cls(arrays["slopes"], lightgbm.Booster(model_str=arrays["trees"].tobytes().decode()))
