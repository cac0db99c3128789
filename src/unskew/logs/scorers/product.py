"""The scorer of factor models: a vector and an offset for each user and each item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit

from unskew.core.model import Stored
from unskew.logs.scorers.base import CalibratableScorer, Ordering, Ranker, inner_products

Link: TypeAlias = Literal["logistic", "identity"]

_FLOATS_PER_BLOCK = 1 << 20
_CSR_ARRAYS = "data", "indices", "indptr"


@dataclass(frozen=True, eq=False)
class FactorScorer(CalibratableScorer):
    """score = link(users[u] · items[i] + user_offsets[u] + item_offsets[i]), clipped to the bounds.

    Each array ends with a row for unknown ids, which is where UNKNOWN (−1) points.
    """

    users: Any
    """Users × rank, as a dense array or a CSR matrix."""
    items: np.ndarray
    user_offsets: np.ndarray
    item_offsets: np.ndarray
    link: Link = "logistic"
    bounds: tuple[float, float] | None = None

    @classmethod
    def of_known_ids(
        cls,
        users: Any,
        items: np.ndarray,
        user_offsets: np.ndarray,
        item_offsets: np.ndarray,
        *,
        link: Link = "logistic",
        bounds: tuple[float, float] | None = None,
    ) -> Self:
        """Build a scorer that treats an unknown user or item as the average known one."""
        return cls(
            users=_with_mean_row(users),
            items=_with_mean_row(items),
            user_offsets=_with_mean_row(user_offsets),
            item_offsets=_with_mean_row(item_offsets),
            link=link,
            bounds=bounds,
        )

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = self.logits(users, items)
        if self.link == "logistic":
            scores = expit(scores)
        if self.bounds:
            scores = scores.clip(*self.bounds)
        return scores

    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        logits = self.user_offsets[users].astype(np.float64) + self.item_offsets[items]
        block_size = _FLOATS_PER_BLOCK // max(1, self.users.shape[1]) + 1
        for start in range(0, len(logits), block_size):
            block = slice(start, start + block_size)
            logits[block] += self._pair_products(users[block], items[block])
        return logits

    def ordering(self, items: np.ndarray) -> Ordering:
        """Leave out the link and the user's offset, which change no ranking."""
        selected: slice | np.ndarray = items
        if items[-1] == len(items) - 1:
            selected = slice(len(items))  # a slice makes no copy
        item_vectors = self.items[selected]
        item_offsets = self.item_offsets[selected]

        def order(users: np.ndarray) -> np.ndarray:
            values = inner_products(self._dense_vectors(users), item_vectors)
            values += item_offsets
            return values

        return order

    def ranker(self, items: np.ndarray) -> Ranker:
        import torch  # scoring pairs does without it

        item_vectors = torch.from_numpy(self.items[items])
        item_offsets = torch.from_numpy(self.item_offsets[items])

        def rank(users: np.ndarray, buffer: torch.Tensor) -> torch.Tensor:
            user_vectors = torch.from_numpy(self._dense_vectors(users))
            return torch.addmm(item_offsets, user_vectors, item_vectors.T, out=buffer)

        return rank

    def grid_scorer(self, items: np.ndarray) -> Ranker:
        import torch

        rank = self.ranker(items)

        def score(users: np.ndarray, buffer: torch.Tensor) -> torch.Tensor:
            scores = rank(users, buffer).add_(torch.from_numpy(self.user_offsets[users])[:, None])
            if self.link == "logistic":
                scores.sigmoid_()
            if self.bounds:
                scores.clamp_(*self.bounds)
            return scores

        return score

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        if sparse.issparse(self.users):
            return None
        # The item's offset becomes one more dimension, in which every user has a 1.
        users = np.column_stack([self.users, np.ones(len(self.users), np.float32)])
        items = np.column_stack([self.items, self.item_offsets])
        return users, items

    def calibrated(self, slope: float, intercept: float) -> Self:
        return replace(self.rescaled(slope, intercept), link="logistic")

    def rescaled(self, slope: float, intercept: float) -> Self:
        """Return a copy whose logit is `slope · logit + intercept`."""
        factor = np.float32(slope)
        return replace(
            self,
            users=factor * self.users,
            user_offsets=factor * self.user_offsets,
            item_offsets=factor * self.item_offsets + np.float32(intercept),
        )

    def stored(self) -> Stored:
        metadata = {"scorer": "product", "link": self.link, "bounds": self.bounds}
        arrays = {
            "items": self.items,
            "user_offsets": self.user_offsets,
            "item_offsets": self.item_offsets,
        }
        if sparse.issparse(self.users):
            arrays |= {f"users.{name}": getattr(self.users, name) for name in _CSR_ARRAYS}
        else:
            arrays["users"] = self.users
        return metadata, arrays

    def _dense_vectors(self, users: np.ndarray) -> np.ndarray:
        vectors = self.users[users]
        if sparse.issparse(vectors):
            return vectors.toarray()
        return vectors

    def _pair_products(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        vectors = self.users[users]
        if not sparse.issparse(vectors):
            return np.einsum("ij,ij->i", vectors, self.items[items])
        pair_of_entry = np.arange(len(items)).repeat(np.diff(vectors.indptr))
        terms = vectors.data * self.items[items[pair_of_entry], vectors.indices]
        return np.bincount(pair_of_entry, terms, len(items))


def restored(metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> FactorScorer:
    users = arrays.get("users")
    if users is None:
        shape = len(arrays["user_offsets"]), arrays["items"].shape[1]
        users = sparse.csr_array(tuple(arrays[f"users.{name}"] for name in _CSR_ARRAYS), shape)
    bounds = None
    if metadata["bounds"]:
        bounds = tuple(metadata["bounds"])
    return FactorScorer(
        users=users,
        items=arrays["items"],
        user_offsets=arrays["user_offsets"],
        item_offsets=arrays["item_offsets"],
        link=metadata["link"],
        bounds=bounds,
    )


def _with_mean_row(rows: Any) -> Any:
    mean = np.asarray(rows.mean(0, np.float64))[None]
    if sparse.issparse(rows):
        return sparse.vstack([rows, sparse.csr_array(mean)], "csr", np.float32)
    return np.concatenate([rows, mean], dtype=np.float32)
