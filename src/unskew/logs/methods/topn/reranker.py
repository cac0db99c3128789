"""The second stage of `auto`'s lists, which reorders each shortlist.

logit = −0.7 log(first-stage rank + 3) + slopes · features + trees(features)
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.methods.topn.trees import Trees

_RANK_PRIOR_SLOPE = -0.7
PADDING_LOGIT = np.float32(-50)


def log_rank(ranks: np.ndarray) -> np.ndarray:
    """Compress ranks that start at 0. The offset keeps the first few close together."""
    return np.log(ranks + 3)


def rank_prior(is_filled: np.ndarray) -> np.ndarray:
    """Return logits that keep the first stage's order. The re-ranker learns to correct them."""
    by_rank = _RANK_PRIOR_SLOPE * log_rank(np.arange(is_filled.shape[1], dtype=np.float32))
    return np.where(is_filled, by_rank, PADDING_LOGIT)


@dataclass(frozen=True, eq=False)
class Reranker:
    """A linear model of the shortlist's features, with optional boosted trees on top of it."""

    slopes: np.ndarray
    trees: Trees | None = None

    def corrections(self, features: np.ndarray) -> np.ndarray:
        """Map features of shape users × ranks × features to logits, less the rank's prior."""
        columns = np.ascontiguousarray(features.transpose(2, 0, 1)).reshape(len(self.slopes), -1)
        corrections = np.einsum("ij,i->j", columns, self.slopes)
        if self.trees is not None:
            corrections += self.trees.predict(columns)
        return corrections.reshape(features.shape[:2])

    def order(self, features: np.ndarray, is_filled: np.ndarray) -> np.ndarray:
        """Return the permutation that sorts each shortlist. Padding stays last."""
        logits = rank_prior(is_filled) + self.corrections(features)
        keys = np.where(is_filled, -logits, np.inf)
        return np.argsort(keys, kind="stable")

    def stored(self) -> dict[str, np.ndarray]:
        text = ""
        if self.trees is not None:
            text = self.trees.text
        return {"slopes": self.slopes, "trees": np.frombuffer(text.encode(), np.uint8)}

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        text = arrays["trees"].tobytes().decode()
        if not text:
            return cls(arrays["slopes"])
        import lightgbm  # slow to import, and most models have no trees

        return cls(arrays["slopes"], Trees.of(lightgbm.Booster(model_str=text)))
