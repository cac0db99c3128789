"""Find a user's best items without scoring the whole catalogue.

Item-item weights reach only the neighbours of a history, so their scores are sparse. Low-rank
scores are dense, but large only for the head: the items whose vectors are long. The candidates
are the head's best by both, and the best of the linked items, which cover the tail.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.signals import Query, Signal
from unskew.logs.scorers.base import inner_products
from unskew.logs.scorers.kernels import Csr, spans
from unskew.logs.scorers.sparse_rows import add_to_columns, weighted_sum
from unskew.logs.scorers.top_k import top_k, top_positive

_LINKED_PER_PLACE = 1.5
"""Linked candidates for each place of the shortlist."""
_HIDDEN = -1e30
_SPARE_COLUMNS = 16
"""With one, each addition to it would wait for the last."""
_SMALLEST_HEAD = 1024
_LARGEST_HEAD_SHARE = 0.5
_ITEMS_PER_BLOCK = 1 << 15


@dataclass(frozen=True, eq=False)
class Index:
    """The head's columns of a blend's signals."""

    head: np.ndarray
    vectors: np.ndarray
    """The scaled vectors of all low-rank signals, side by side."""
    tie_breaks: np.ndarray
    places: np.ndarray
    """Each item's column. Those of the tail share a few spare ones, after the head's."""
    ones: np.ndarray

    @classmethod
    def of(cls, head: np.ndarray, signals: Sequence[Signal], tie_breaks: np.ndarray) -> Self:
        vectors = [np.zeros((len(head), 0), np.float32)]
        for signal in signals:
            if signal.right is not None:
                vectors.append(signal.right[head] * signal.scale[head, None])
        n_items = len(tie_breaks)
        places = len(head) + np.arange(n_items, dtype=np.uint32) % _SPARE_COLUMNS
        places[head] = np.arange(len(head))
        return cls(
            head=head,
            vectors=np.pad(np.hstack(vectors), ((0, _SPARE_COLUMNS), (0, 0))),
            tie_breaks=np.append(tie_breaks[head], np.full(_SPARE_COLUMNS, -np.inf, np.float32)),
            places=places,
            ones=np.ones(n_items, np.float32),
        )

    def candidates(
        self, histories: Histories, queries: Sequence[Query], factors: np.ndarray, length: int
    ) -> np.ndarray:
        """Return unseen items among which the `length` best should be, ascending after any −1.

        `factors`, of shape signals × users, turn the signals' scores into terms of their sum.
        """
        linked = _linked_sum(histories, queries, factors, self.ones)
        users = [np.zeros((len(histories), 0), np.float32)]
        for query, factor in zip(queries, factors, strict=True):
            if query.vectors is not None:
                users.append(query.vectors * factor[:, None])
        scores = inner_products(np.hstack(users), self.vectors)
        scores += self.tie_breaks
        add_to_columns(linked, self.places, scores)

        columns, values = top_k(scores, length)
        of_head = np.where(values > _HIDDEN / 2, self.head[columns], -1)
        items = np.hstack([of_head, top_positive(linked, round(_LINKED_PER_PLACE * length))])
        items.sort(axis=1)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        return items


def growing_heads(
    queries: Sequence[Query], factors: np.ndarray, tie_breaks: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield ever more of the items that score most for these users, while that saves work."""
    energies = tie_breaks.astype(float) ** 2
    for query, factor in zip(queries, factors, strict=True):
        if query.vectors is not None:
            energies += _mean_squared_scores(query.vectors * factor[:, None], query.signal)
    # In this order, a heap of the best changes least.
    by_energy = np.argsort(-energies, kind="stable").astype(np.int32)
    size = _SMALLEST_HEAD
    while size <= _LARGEST_HEAD_SHARE * len(by_energy):
        yield by_energy[:size].copy()
        size = size * 3 // 2


def _linked_sum(
    histories: Histories, queries: Sequence[Query], factors: np.ndarray, ones: np.ndarray
) -> Csr:
    """Add up the sparse scores, with a vast negative one for each item of the history."""
    seen = (
        histories.starts.astype(np.int32),
        histories.items.view(np.uint32),
        np.ones(len(histories.items), np.float32),
    )
    matrices = [seen]
    row_factors = [np.full(len(histories), _HIDDEN)]
    for query, factor in zip(queries, factors, strict=True):
        if query.linked is not None:
            matrices.append(query.linked)
            row_factors.append(factor)
    return weighted_sum(matrices, row_factors, ones)


def _mean_squared_scores(users: np.ndarray, signal: Signal) -> np.ndarray:
    assert signal.right is not None
    moments = users.T @ users / np.float32(len(users))
    blocks = [
        ((signal.right[rows] @ moments) * signal.right[rows]).sum(1)
        for rows in spans(len(signal.right), _ITEMS_PER_BLOCK)
    ]
    return np.concatenate(blocks) * signal.scale**2
