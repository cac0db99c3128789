"""What a fitted list method reduces to: a way from any history to a score for every item."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from unskew.core.model import Stored
from unskew.core.storage import grouped, under
from unskew.logs.methods.topn.als_solver import Loss, user_vectors
from unskew.logs.methods.topn.histories import Histories, HistoryWeighting
from unskew.logs.scorers.base import inner_products
from unskew.logs.scorers.kernels import Csr, add_dense_product, add_product, csr


@dataclass(frozen=True, eq=False)
class Signal:
    """scores = (x · links + x · left · rightᵀ) · scale, where x is a user's weighted history."""

    scale: np.ndarray
    weighting: HistoryWeighting = field(default_factory=HistoryWeighting)
    links: sparse.csr_array | None = None
    """Items × items."""
    left: np.ndarray | None = None
    right: np.ndarray | None = None
    """Items × rank. Without `left`, a user's vector is not a sum but one of the next two."""
    loss: Loss | None = None
    """If given, the vector is fitted to the history under this. Otherwise it is (1, traits)."""

    def scores(self, users: Histories) -> np.ndarray:
        """Users × items."""
        history = self._history(users)
        if self.right is None:
            scores = np.zeros((len(users), users.n_items), np.float32)
        else:
            scores = inner_products(self._vectors(users, history), self.right)
        if self.links is not None:
            add_product(history, csr(self.links), scores)
        scores *= self.scale
        return scores

    def vectors(self, users: Histories) -> tuple[np.ndarray, np.ndarray]:
        """Of these users and of all items. Their products are the scores, less the links."""
        assert self.right is not None
        return self._vectors(users, self._history(users)), self.right * self.scale[:, None]

    def credits(self, users: Histories, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """What each of these rows of the histories adds to the score of the item beside it."""
        weights, sources = self.weighting(users), users.items[rows]
        credits = np.zeros(len(rows)) if self.links is None else self.links[sources, items]
        if self.right is not None and self.left is not None:
            credits += np.einsum("ij,ij->i", self.left[sources], self.right[items])
        elif self.right is not None and self.loss:  # to first order: own rows count as typical
            totals = np.bincount(users.users, weights)[users.users[rows]]
            curvature = self.loss.curvature(self._squares, len(self.right), totals)
            credits += (self.right[sources] * self.right[items] / curvature).sum(1)
        return weights[rows] * credits * self.scale[items]

    @property
    def reads_history(self) -> bool:
        return any(part is not None for part in (self.links, self.left, self.loss))

    def stored(self) -> Stored:
        arrays = {"scale": self.scale, "left": self.left, "right": self.right}
        if self.links is not None:
            arrays |= grouped("links", sparse_arrays(self.links))
        metadata = {"attention": asdict(self.weighting), "loss": self.loss and asdict(self.loss)}
        return metadata, {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        links, loss = under("links", arrays), metadata["loss"]
        return cls(
            arrays["scale"],
            HistoryWeighting(**metadata["attention"]),
            sparse_matrix(links) if links else None,
            arrays.get("left"),
            arrays.get("right"),
            loss and Loss(**loss),
        )

    def _history(self, users: Histories) -> Csr:
        return users.starts.astype(np.int32), users.items.view(np.uint32), self.weighting(users)

    def _vectors(self, users: Histories, history: Csr) -> np.ndarray:
        assert self.right is not None
        if self.loss:
            return user_vectors(history, self.right, self._squares, self.loss)
        if self.left is None:
            return np.column_stack([np.ones(len(users), np.float32), users.traits])
        vectors = np.zeros((len(users), self.left.shape[1]), np.float32)
        add_dense_product(history, self.left, 0, vectors)
        return vectors

    @cached_property
    def _squares(self) -> np.ndarray:
        assert self.right is not None
        return np.einsum("ij,ij->j", self.right, self.right)


def sparse_arrays(matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    return {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}


def sparse_matrix(arrays: Mapping[str, np.ndarray]) -> sparse.csr_array:
    """The inverse of `sparse_arrays`, for a square matrix."""
    size = len(arrays["indptr"]) - 1
    return sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), (size, size))
