"""Score an item that no one has chosen yet through the trained items that are described alike.

A user's scores of a new item's nearest neighbours N are interpolated by kernel ridge regression:

    score = mean + k(new, N) (k(N, N) + λI)⁻¹ (scores of N − mean)

The weights do not depend on the user, so they serve any model, and need no refit. The result is
rescaled to the scores of the items that the user lacks, with which a new item competes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from unskew.logs.serving.item_kernel import ItemKernel

_NEIGHBOURS = 200
_PENALTY = 1.0
_OWN_ITEM_BONUS = 5.0
"""In standard deviations of a user's scores. Most methods give a user's own items no credit."""
_KERNEL_ENTRIES_PER_BLOCK = 1 << 22


@dataclass(frozen=True, eq=False)
class StandIns:
    items: np.ndarray
    """The positions of the items that are scored this way."""
    weights: sparse.csr_array
    """Of shape those items × trained items."""
    n_scored: int
    """How many items the scorer itself has positions for."""

    @classmethod
    def of(cls, items: np.ndarray, new: "ItemKernel", trained: "ItemKernel", n_scored: int) -> Self:
        n_neighbours = min(_NEIGHBOURS, len(trained))
        columns = np.zeros((len(new), n_neighbours), np.int32)
        weights = np.zeros(columns.shape, np.float32)
        ridge = _PENALTY * np.eye(n_neighbours)
        size = max(1, _KERNEL_ENTRIES_PER_BLOCK // len(trained))
        for start in range(0, len(new), size):
            for row, alike in enumerate(new[start : start + size].between(trained), start):
                columns[row] = np.argpartition(-alike, n_neighbours - 1)[:n_neighbours]
                neighbours = trained[columns[row]]
                gram = neighbours.between(neighbours)
                weights[row] = np.linalg.solve(gram + ridge, alike[columns[row]])
        arrays = weights.ravel(), columns.ravel(), np.arange(len(new) + 1) * n_neighbours
        return cls(items, sparse.csr_array(arrays, (len(new), len(trained))), n_scored)

    def joined(self, later: Self) -> Self:
        weights = sparse.csr_array(sparse.vstack([self.weights, later.weights], "csr"))
        return type(self)(np.append(self.items, later.items), weights, self.n_scored)

    def extend(self, scores: np.ndarray, had: sparse.csr_array | None = None) -> np.ndarray:
        """Fill in, or append, these items' columns of an array of users × scored items."""
        n_trained = self.weights.shape[1]
        trained = scores[:, :n_trained]
        mean = trained.mean(1, keepdims=True)
        deviations = trained - mean
        if had is not None:
            is_own = had[:, :n_trained].toarray().astype(np.bool_)
            deviations += _OWN_ITEM_BONUS * trained.std(1, keepdims=True) * is_own
            mean, deviations = _on_unseen_scale(trained, is_own, deviations)
        extended = np.zeros((len(scores), max(self.n_scored, self.items.max() + 1)), scores.dtype)
        extended[:, : self.n_scored] = scores
        extended[:, self.items] = mean + (self.weights @ deviations.T).T
        return extended

    def extend_similarities(self, similarities: np.ndarray, queries: np.ndarray) -> np.ndarray:
        """Extend an array of queries × scored items. One of these items is like its stand-ins."""
        is_new = np.isin(queries, self.items)
        own_weights = self.weights[np.searchsorted(self.items, queries[is_new])].toarray()
        similarities[is_new] = 0
        similarities[is_new, : own_weights.shape[1]] = own_weights
        # A trained item is at least as like itself as any other is.
        rows = np.flatnonzero(~is_new)
        similarities[rows, queries[rows]] = similarities[rows].max(1, initial=0)
        return self.extend(similarities)

    def nearest(self, items: np.ndarray) -> np.ndarray:
        """Replace each item that the scorer has no position for by its weightiest stand-in."""
        is_new = items >= self.n_scored
        replaced = items.copy()
        if is_new.any():
            rows = np.searchsorted(self.items, items[is_new])
            replaced[is_new] = self.weights[rows].argmax(axis=1)
        return replaced

    def stored(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self.weights, name) for name in ("data", "indices", "indptr")}
        return arrays | {"items": self.items}

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray], n_trained: int, n_scored: int) -> Self:
        csr_arrays = arrays["data"], arrays["indices"], arrays["indptr"]
        weights = sparse.csr_array(csr_arrays, (len(arrays["items"]), n_trained))
        return cls(arrays["items"], weights, n_scored)


def _on_unseen_scale(
    scores: np.ndarray, is_own: np.ndarray, deviations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's mean score of unseen items, and deviations that reach up to their best.

    A user's own items say most about a new one. But they score far above all others, so on their
    scale anything that is described like them would top the list.
    """
    is_unseen = ~is_own | is_own.all(1, keepdims=True)
    mean = scores.mean(1, keepdims=True, where=is_unseen)
    reach = scores.max(1, keepdims=True, where=is_unseen, initial=-np.inf) - mean
    highest = deviations.max(1, keepdims=True)
    factor = np.ones_like(reach)
    np.divide(reach, highest, out=factor, where=(reach > 0) & (highest > 0))
    return mean, factor * deviations
