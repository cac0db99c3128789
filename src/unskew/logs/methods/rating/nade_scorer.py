"""The scorer of CF-NADE and CF-UIcA: a probability for each level of a rating, and their mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from unskew.core.model import Stored
from unskew.logs.scorers.base import Ranker, Scorer

_FLOATS_PER_BLOCK = 1 << 20
_STORED_ARRAYS = "codes", "decoder", "offsets"


@dataclass(frozen=True, eq=False)
class LevelLogits:
    """What one network adds to each level's logit: codes[row] · decoder[column] + offsets[column].

    Each array ends with a row for unknown ids, which is where UNKNOWN (−1) points.
    """

    codes: np.ndarray
    """(rows, hidden)"""
    decoder: np.ndarray
    """(columns, levels, hidden)"""
    offsets: np.ndarray
    """(columns, levels)"""

    @classmethod
    def of_known_ids(cls, codes: np.ndarray, decoder: np.ndarray, offsets: np.ndarray) -> Self:
        """Add the rows for unknown ids, which are scored as the average known id."""
        return cls(_append_mean(codes), _append_mean(decoder), _append_mean(offsets))

    def logits(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the logits of the pairs (rows[i], columns[i]), of shape (pairs, levels)."""
        products = np.einsum("ij,ikj->ik", self.codes[rows], self.decoder[columns])
        return products.astype(np.float64) + self.offsets[columns]


def _append_mean(array: np.ndarray) -> np.ndarray:
    mean = array.mean(0, np.float64, keepdims=True)
    return np.concatenate([array, mean], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class NadeScorer(Scorer):
    """Scores a pair by its expected rating: values · softmax(the sum of the sides' logits)."""

    values: np.ndarray
    """The rating that each level stands for."""
    sides: Mapping[str, LevelLogits]
    """The networks, by whose rows they read: `user`, `item` or both."""

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        floats_per_pair = max(side.decoder[0].size for side in self.sides.values())
        block_size = _FLOATS_PER_BLOCK // floats_per_pair + 1

        scores = np.empty(len(users))
        for start in range(0, len(scores), block_size):
            block = slice(start, start + block_size)
            logits = sum(self._side_logits(name, users[block], items[block]) for name in self.sides)
            scores[block] = (softmax(logits, axis=1) * self.values).sum(1)
        return scores

    def _side_logits(self, name: str, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        if name == "user":
            return self.sides[name].logits(rows=users, columns=items)
        return self.sides[name].logits(rows=items, columns=users)

    def ranker(self, items: np.ndarray) -> Ranker:
        """Return a function that fills a buffer (users, items) with the scores of these items."""
        import torch  # scoring pairs does without it

        values = torch.tensor(self.values, dtype=torch.float32)
        user_side = self.sides.get("user")
        if user_side:
            # (levels · items, hidden), so that one product gives the logits of every level.
            item_decoder = torch.from_numpy(user_side.decoder[items]).permute(1, 0, 2).flatten(0, 1)
            item_offsets = torch.from_numpy(user_side.offsets[items]).T
        item_side = self.sides.get("item")
        if item_side:
            item_codes = torch.from_numpy(item_side.codes[items])

        def rank(users: np.ndarray, buffer: torch.Tensor) -> torch.Tensor:
            block_size = _FLOATS_PER_BLOCK // (len(values) * len(items)) + 1
            for start in range(0, len(users), block_size):
                block_users = users[start : start + block_size]
                logits = torch.zeros(len(block_users), len(values), len(items))
                if user_side:
                    user_codes = torch.from_numpy(user_side.codes[block_users])
                    logits += (user_codes @ item_decoder.T).view_as(logits) + item_offsets
                if item_side:
                    logits += torch.from_numpy(item_side.decoder[block_users]) @ item_codes.T
                    logits += torch.from_numpy(item_side.offsets[block_users])[..., None]
                buffer[start : start + block_size] = values @ logits.softmax(1)
            return buffer

        return rank

    def stored(self) -> Stored:
        """Return the metadata and the arrays that `restored` reads."""
        arrays = {}
        for name, side in self.sides.items():
            for field in _STORED_ARRAYS:
                arrays[f"{name}.{field}"] = getattr(side, field)
        arrays["values"] = self.values
        return {"scorer": "levels", "sides": list(self.sides)}, arrays


def restored(metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> NadeScorer:
    """Rebuild a scorer from what `Levels.stored` returned."""
    sides = {}
    for name in metadata["sides"]:
        sides[name] = LevelLogits(**{field: arrays[f"{name}.{field}"] for field in _STORED_ARRAYS})
    return NadeScorer(arrays["values"], sides)
