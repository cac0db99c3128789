"""The usual scorer: a vector and an offset for each user and item."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit

from unskew.core.model import Stored
from unskew.logs.scorers.base import Adjustable, Ordering, Ranker, inner_products

Link: TypeAlias = Literal["logistic", "identity"]

_FLOATS_PER_BLOCK = 1 << 20
_SPARSE_PARTS = "data", "indices", "indptr"


@dataclass(frozen=True, eq=False)
class Product(Adjustable):
    """score = link(users[u] · items[i] + user_offsets[u] + item_offsets[i]), within the bounds.

    Each array ends with a row for unknown ids, which is where UNKNOWN (−1) points.
    """

    users: Any
    """Dense, or a CSR matrix."""
    items: np.ndarray
    user_offsets: np.ndarray
    item_offsets: np.ndarray
    link: Link = "logistic"
    bounds: tuple[float, float] | None = None

    @classmethod
    def of_known_ids(cls, *arrays: Any, **output: Any) -> Self:
        """An unknown user or item is scored as the average known one."""
        users, items, user_offsets, item_offsets = map(_with_mean_row, arrays)
        return cls(users, items, user_offsets, item_offsets, **output)

    def stored(self) -> Stored:
        metadata = {"scorer": "product", "link": self.link, "bounds": self.bounds}
        arrays = {name: getattr(self, name) for name in ("items", "user_offsets", "item_offsets")}
        if not sparse.issparse(self.users):
            return metadata, arrays | {"users": self.users}
        return metadata, arrays | {f"users.{p}": getattr(self.users, p) for p in _SPARSE_PARTS}

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        if sparse.issparse(self.users):
            return None
        users = np.column_stack([self.users, np.ones(len(self.users), np.float32)])
        return users, np.column_stack([self.items, self.item_offsets])

    def ordering(self, items: np.ndarray) -> Ordering:
        """The link and the user's offset change no ranking, so they are left out."""
        at = slice(len(items)) if items[-1] == len(items) - 1 else items  # a slice is no copy
        vectors, offsets = self.items[at], self.item_offsets[at]

        def order(users: np.ndarray) -> np.ndarray:
            rows = self.users[users]
            raw = inner_products(rows.toarray() if sparse.issparse(rows) else rows, vectors)
            raw += offsets
            return raw

        return order

    def ranker(self, items: np.ndarray) -> Ranker:
        import torch  # scoring pairs does without it

        vectors, offsets = (torch.from_numpy(a[items]) for a in (self.items, self.item_offsets))

        def rank(users: np.ndarray, buffer: torch.Tensor) -> torch.Tensor:
            rows = self.users[users]
            rows = torch.from_numpy(rows.toarray() if sparse.issparse(rows) else rows)
            return torch.addmm(offsets, rows, vectors.T, out=buffer)

        return rank

    def grid(self, items: np.ndarray) -> Ranker:
        import torch

        rank = self.ranker(items)

        def score(users: np.ndarray, buffer: torch.Tensor) -> torch.Tensor:
            raw = rank(users, buffer).add_(torch.from_numpy(self.user_offsets[users])[:, None])
            scores = raw.sigmoid_() if self.link == "logistic" else raw
            return scores.clamp_(*self.bounds) if self.bounds else scores

        return score

    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.raw(users, items)

    def calibrated(self, slope: float, intercept: float) -> Self:
        return replace(self.rescaled(slope, intercept), link="logistic")

    def rescaled(self, slope: float, intercept: float) -> Self:
        """With `slope · raw + intercept` in place of the raw score."""
        a, b = np.float32(slope), np.float32(intercept)
        offsets = {"user_offsets": a * self.user_offsets, "item_offsets": a * self.item_offsets + b}
        return replace(self, users=a * self.users, **offsets)

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        raw = self.raw(users, items)
        scores = expit(raw) if self.link == "logistic" else raw
        return scores.clip(*self.bounds) if self.bounds else scores

    def raw(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        raw = self.user_offsets[users].astype(np.float64) + self.item_offsets[items]
        size = _FLOATS_PER_BLOCK // max(1, self.users.shape[1]) + 1
        for start in range(0, len(raw), size):
            block = slice(start, start + size)
            raw[block] += self._products(self.users[users[block]], items[block])
        return raw

    def _products(self, vectors: Any, items: np.ndarray) -> np.ndarray:
        if not sparse.issparse(vectors):
            return np.einsum("ij,ij->i", vectors, self.items[items])
        row = np.arange(len(items)).repeat(np.diff(vectors.indptr))
        return np.bincount(row, vectors.data * self.items[items[row], vectors.indices], len(items))


def restored(metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Product:
    users, items, offsets = arrays.get("users"), arrays["items"], arrays["user_offsets"]
    if users is None:
        parts = tuple(arrays[f"users.{part}"] for part in _SPARSE_PARTS)
        users = sparse.csr_array(parts, (len(offsets), items.shape[1]))
    bounds = metadata["bounds"] and tuple(metadata["bounds"])
    return Product(users, items, offsets, arrays["item_offsets"], metadata["link"], bounds)


def _with_mean_row(known: Any) -> Any:
    mean = np.asarray(known.mean(0, np.float64))[None]
    if sparse.issparse(known):
        return sparse.vstack([known, sparse.csr_array(mean)], "csr", np.float32)
    return np.concatenate([known, mean], dtype=np.float32)
