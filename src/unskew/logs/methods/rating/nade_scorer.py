"""The scorer of CF-NADE and CF-UIcA: a probability for each level of a rating, and their mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from unskew.core.model import Stored
from unskew.logs.scorers.base import Ranker, Scorer

_FLOATS_PER_BLOCK = 1 << 20
_ARRAYS = "codes", "decoder", "offsets"


@dataclass(frozen=True, eq=False)
class LevelLogits:
    """What one encoder adds to each level's logit: codes[row] · decoder[column] + offsets[column].

    Each array ends with a row for unknown ids, which is where UNKNOWN (−1) points.
    """

    codes: np.ndarray
    """Rows × units."""
    decoder: np.ndarray
    """Columns × levels × units."""
    offsets: np.ndarray
    """Columns × levels."""

    @classmethod
    def of_known_ids(cls, *arrays: np.ndarray) -> Self:
        """An unknown row or column is scored as the average known one."""
        means = (known.mean(0, np.float64, keepdims=True) for known in arrays)
        return cls(*(np.concatenate(p, dtype=np.float32) for p in zip(arrays, means, strict=True)))

    def logits(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        products = np.einsum("ij,ikj->ik", self.codes[rows], self.decoder[columns])
        return products.astype(np.float64) + self.offsets[columns]


@dataclass(frozen=True, eq=False)
class Levels(Scorer):
    """score = values · softmax(the sum of the sides' logits)"""

    values: np.ndarray
    sides: Mapping[str, LevelLogits]
    """By what their rows are: `user`, `item` or both."""

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        pairs = {"user": (users, items), "item": (items, users)}
        scores = np.empty(len(users))
        size = _FLOATS_PER_BLOCK // max(side.decoder[0].size for side in self.sides.values()) + 1
        for start in range(0, len(scores), size):
            block = slice(start, start + size)
            logits = sum(
                side.logits(*(ids[block] for ids in pairs[name]))
                for name, side in self.sides.items()
            )
            scores[block] = (softmax(logits, axis=1) * self.values).sum(1)
        return scores

    def ranker(self, items: np.ndarray) -> Ranker:
        import torch  # scoring pairs does without it

        def tensor(array: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(array)

        values = torch.tensor(self.values, dtype=torch.float32)
        if by_user := self.sides.get("user"):
            decoder = tensor(by_user.decoder[items]).permute(1, 0, 2).flatten(0, 1)
            offsets = tensor(by_user.offsets[items]).T
        if by_item := self.sides.get("item"):
            codes = tensor(by_item.codes[items])

        def rank(users: np.ndarray, buffer: torch.Tensor) -> torch.Tensor:
            size = _FLOATS_PER_BLOCK // (len(values) * len(items)) + 1
            for start in range(0, len(users), size):
                some = users[start : start + size]
                logits = torch.zeros(len(some), len(values), len(items))
                if by_user:
                    logits += (tensor(by_user.codes[some]) @ decoder.T).view_as(logits) + offsets
                if by_item:
                    logits += tensor(by_item.decoder[some]) @ codes.T
                    logits += tensor(by_item.offsets[some])[..., None]
                buffer[start : start + size] = values @ logits.softmax(1)
            return buffer

        return rank

    def stored(self) -> Stored:
        arrays = {f"{n}.{a}": getattr(side, a) for n, side in self.sides.items() for a in _ARRAYS}
        return {"scorer": "levels", "sides": list(self.sides)}, arrays | {"values": self.values}


def restored(metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Levels:
    sides = {
        name: LevelLogits(*(arrays[f"{name}.{a}"] for a in _ARRAYS)) for name in metadata["sides"]
    }
    return Levels(arrays["values"], sides)
