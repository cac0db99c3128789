"""The form of every fitted top-N method: a map from a weighted history to all items' scores."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from unskew.core.model import Stored
from unskew.core.storage import prefix_group, select_group
from unskew.logs.methods.topn.als_solver import AlsLoss, solve_user_vectors
from unskew.logs.methods.topn.histories import Histories, HistoryWeighting
from unskew.logs.scorers.base import inner_products
from unskew.logs.scorers.kernels import Csr, add_dense_product, add_sparse_product, csr, spans
from unskew.logs.scorers.sparse_rows import (
    add_entries,
    add_inner_products,
    add_squared_norms,
    sparse_product,
)

_ITEMS_PER_BLOCK = 1 << 15


@dataclass(frozen=True, eq=False)
class Query:
    """A block of users as one signal reads them, from which any item's score is a look-up."""

    signal: "Signal"
    n_users: int
    linked: Csr | None
    """x · links · scale."""
    vectors: np.ndarray | None

    def scores_at(self, items: np.ndarray) -> np.ndarray:
        """Score each user's own `items`, of shape users × any. Padding of −1 scores 0."""
        signal = self.signal
        scores = np.zeros(items.shape, np.float32)
        if self.linked is not None:
            add_entries(self.linked, items, np.zeros(len(signal.scale) + 1, np.float32), scores)
        if self.vectors is not None:
            add_inner_products(self.vectors, signal.right, signal.scale, items, scores)
        return scores

    def norms(self) -> np.ndarray:
        """Return the Euclidean norm of each user's whole row, for a signal of one term."""
        squares = np.zeros(self.n_users, np.float32)
        if self.vectors is not None:
            assert self.linked is None
            squares += ((self.vectors @ self.signal.scaled_gram) * self.vectors).sum(1).clip(0)
        if self.linked is not None:
            add_squared_norms(self.linked, squares)
        return np.sqrt(squares + np.float32(1e-30))


@dataclass(frozen=True, eq=False)
class Signal:
    """scores = (x · links + user_vector · rightᵀ) · scale, where x is the weighted history.

    Either term may be absent. The user's vector is x · left if there is a `left`, the ALS solution
    for x if there is a `loss`, and otherwise a 1 followed by the user's features.
    """

    scale: np.ndarray
    """A factor for each item."""
    weighting: HistoryWeighting = field(default_factory=HistoryWeighting)
    links: sparse.csr_array | None = None
    """Item-item weights, from the history's item to the scored item."""
    left: np.ndarray | None = None
    """The vectors of history items, of shape items × rank."""
    right: np.ndarray | None = None
    """The vectors of scored items, of shape items × rank."""
    loss: AlsLoss | None = None

    @property
    def reads_history(self) -> bool:
        """Whether the scores depend on a user's rows, and not only on their features."""
        return any(part is not None for part in (self.links, self.left, self.loss))

    def scores(self, histories: Histories) -> np.ndarray:
        """Score all items, in an array of shape users × items."""
        weighted = self._weighted(histories)
        if self.right is None:
            scores = np.zeros((len(histories), histories.n_items), np.float32)
        else:
            scores = inner_products(self._user_vectors(weighted, histories.traits), self.right)
        if self.links is not None:
            add_sparse_product(weighted, csr(self.links), scores)
        scores *= self.scale
        return scores

    def query(self, histories: Histories) -> Query:
        weighted = self._weighted(histories)
        linked = None
        if self.links is not None:
            linked = sparse_product(weighted, csr(self.links), self.scale)
        vectors = None
        if self.right is not None:
            vectors = self._user_vectors(weighted, histories.traits)
        return Query(self, len(histories), linked, vectors)

    def user_vectors(self, histories: Histories) -> np.ndarray:
        """Return the users' vectors, of shape users × rank."""
        return self._user_vectors(self._weighted(histories), histories.traits)

    def scaled_item_vectors(self) -> np.ndarray:
        """Return the vectors whose products with `user_vectors` are the low-rank part's scores."""
        assert self.right is not None
        return self.right * self.scale[:, None]

    def contributions(
        self, histories: Histories, rows: np.ndarray, items: np.ndarray
    ) -> np.ndarray:
        """Return what the history row `rows[n]` adds to its user's score of `items[n]`."""
        weights = self.weighting(histories)
        history_items = histories.items[rows]
        if self.links is None:
            similarities = np.zeros(len(rows))
        else:
            similarities = self.links[history_items, items]

        if self.right is not None and self.left is not None:
            similarities += np.einsum("ij,ij->i", self.left[history_items], self.right[items])
        elif self.right is not None and self.loss:
            # Hu et al.'s (2008) explanation, with a diagonal in place of the user's Hessian.
            total_confidence = np.bincount(histories.users, weights)[histories.users[rows]]
            hessians = self.loss.approximate_hessians(
                self._gram_diagonal, len(self.right), total_confidence
            )
            similarities += (self.right[history_items] * self.right[items] / hessians).sum(1)
        return weights[rows] * similarities * self.scale[items]

    def reindexed(self, old_positions: np.ndarray) -> Self:
        """Move each item to a new position. One whose old position is −1 gets zeros."""
        is_known = old_positions >= 0
        parts = {}
        for name in "left", "right":
            if (vectors := getattr(self, name)) is not None:
                parts[name] = vectors[old_positions]
                parts[name][~is_known] = 0
        if self.links is not None:
            entries = np.ones(is_known.sum(), np.float32)
            positions = (
                np.flatnonzero(is_known).astype(np.int32),
                old_positions[is_known].astype(np.int32),
            )
            selection = sparse.csr_array((entries, positions), (len(is_known), len(self.scale)))
            parts["links"] = selection @ self.links @ selection.T
        return replace(self, scale=self.scale[old_positions] * is_known, **parts)

    def stored(self) -> Stored:
        metadata: dict[str, Any] = {"attention": asdict(self.weighting), "loss": None}
        if self.loss:
            metadata["loss"] = asdict(self.loss)
        dense = {"scale": self.scale, "left": self.left, "right": self.right}
        arrays = {name: array for name, array in dense.items() if array is not None}
        if self.links is not None:
            links = {name: getattr(self.links, name) for name in ("data", "indices", "indptr")}
            arrays |= prefix_group("links", links)
        return metadata, arrays

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        links = None
        if stored_links := select_group("links", arrays):
            n_items = len(stored_links["indptr"]) - 1
            csr_arrays = stored_links["data"], stored_links["indices"], stored_links["indptr"]
            links = sparse.csr_array(csr_arrays, (n_items, n_items))
        loss = None
        if metadata["loss"]:
            loss = AlsLoss(**metadata["loss"])
        return cls(
            scale=arrays["scale"],
            weighting=HistoryWeighting(**metadata["attention"]),
            links=links,
            left=arrays.get("left"),
            right=arrays.get("right"),
            loss=loss,
        )

    def _weighted(self, histories: Histories) -> Csr:
        starts = histories.starts.astype(np.int32)
        return starts, histories.items.view(np.uint32), self.weighting(histories)

    def _user_vectors(self, weighted: Csr, user_features: np.ndarray) -> np.ndarray:
        assert self.right is not None
        n_users = len(weighted[0]) - 1
        if self.loss:
            return solve_user_vectors(weighted, self.right, self._gram_diagonal, self.loss)
        if self.left is None:
            return np.column_stack([np.ones(n_users, np.float32), user_features])
        vectors = np.zeros((n_users, self.left.shape[1]), np.float32)
        add_dense_product(weighted, self.left, 0, vectors)
        return vectors

    @cached_property
    def scaled_gram(self) -> np.ndarray:
        """The Gram matrix of `scaled_item_vectors`."""
        assert self.right is not None
        gram = np.zeros((self.right.shape[1],) * 2, np.float32)
        for rows in spans(len(self.right), _ITEMS_PER_BLOCK):
            vectors = self.right[rows] * self.scale[rows, None]
            gram += vectors.T @ vectors
        return gram

    @cached_property
    def _gram_diagonal(self) -> np.ndarray:
        assert self.right is not None
        return np.einsum("ij,ij->j", self.right, self.right)
