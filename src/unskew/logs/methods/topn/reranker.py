"""The second stage of `auto`'s lists, which reorders each shortlist.

logit = −0.7 log(first-stage rank + 3) + slopes · features + trees(features)
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_RANK_PRIOR_SLOPE = -0.7
_PADDING_LOGIT = np.float32(-50)


def log_rank(ranks: np.ndarray) -> np.ndarray:
    """Compress ranks that start at 0. The offset keeps the first few close together."""
    return np.log(ranks + 3)


def rank_prior(is_filled: np.ndarray) -> np.ndarray:
    """Return logits that keep the first stage's order. The re-ranker learns to correct them."""
    by_rank = _RANK_PRIOR_SLOPE * log_rank(np.arange(is_filled.shape[1], dtype=np.float32))
    return np.where(is_filled, by_rank, _PADDING_LOGIT)


@dataclass(frozen=True, eq=False)
class Reranker:
    """A linear model of the shortlist's features, with optional boosted trees on top of it."""

    slopes: np.ndarray
    trees: Any = None
    """A LightGBM booster."""

    def logits(self, features: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
        """Map features of shape users × ranks × features to logits of shape users × ranks."""
        flat_features = features.reshape(-1, features.shape[2])
        corrections = np.einsum("ij,j->i", flat_features, self.slopes)
        if self.trees is not None:
            corrections += self.trees.predict(flat_features, raw_score=True, num_threads=1)
        return rank_prior(is_filled) + corrections.reshape(is_filled.shape)

    def order(self, features: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
        """Return the permutation that sorts each shortlist. Padding stays last."""
        keys = np.where(is_filled, -self.logits(features, is_filled), np.inf)
        return np.argsort(keys, kind="stable")

    def stored(self) -> dict[str, np.ndarray]:
        text = ""
        if self.trees is not None:
            text = self.trees.model_to_string()
        return {"slopes": self.slopes, "trees": np.frombuffer(text.encode(), np.uint8)}

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        text = arrays["trees"].tobytes().decode()
        if not text:
            return cls(arrays["slopes"])
        import lightgbm  # slow to import, and most models have no trees

        return cls(arrays["slopes"], lightgbm.Booster(model_str=text))
