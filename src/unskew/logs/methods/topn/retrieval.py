"""Find a user's best items without scoring the whole catalogue.

Item-item weights reach only the neighbours of a history, so their scores are sparse. Low-rank
scores are dense, but large only for the head: the items whose vectors are long. The candidates
are the head's best by both, and the best of the linked items, which cover the tail.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.signals import Query, Signal
from unskew.logs.scorers.base import inner_products
from unskew.logs.scorers.kernels import Csr, add_sparse_product, spans
from unskew.logs.scorers.sparse_rows import weighted_sum
from unskew.logs.scorers.top_k import top_k, top_positive

_LINKED_PER_PLACE = 1.5
"""Linked candidates for each place of the shortlist."""
_HIDDEN = -1e30
_SMALLEST_HEAD = 1024
_LARGEST_HEAD_SHARE = 0.5
_MISSED_SHARE = 0.004
"""Of the exact shortlists, where a place counts about as often as it ends in the top ten."""
_ITEMS_PER_BLOCK = 1 << 15


@dataclass(frozen=True, eq=False)
class Index:
    """The head's columns of a blend's signals."""

    head: np.ndarray
    vectors: np.ndarray
    """The scaled vectors of all low-rank signals, side by side."""
    tie_breaks: np.ndarray
    to_head: Csr
    """The items × head matrix that picks the head's columns."""
    ones: np.ndarray

    @classmethod
    def of(cls, head: np.ndarray, signals: Sequence[Signal], tie_breaks: np.ndarray) -> Self:
        """`head` is ascending."""
        vectors = [np.zeros((len(head), 0), np.float32)]
        for signal in signals:
            if signal.right is not None:
                vectors.append(signal.right[head] * signal.scale[head, None])
        ones = np.ones(len(tie_breaks), np.float32)
        starts = np.searchsorted(head, np.arange(len(ones) + 1)).astype(np.int32)
        to_head = starts, np.arange(len(head), dtype=np.uint32), ones[: len(head)]
        return cls(head, np.hstack(vectors), tie_breaks[head], to_head, ones)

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
        add_sparse_product(linked, self.to_head, scores)

        columns, values = top_k(scores, length)
        of_head = np.where(values > _HIDDEN / 2, self.head[columns], -1)
        items = np.hstack([of_head, top_positive(linked, round(_LINKED_PER_PLACE * length))])
        items.sort(axis=1)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        return items


def choose_head(
    histories: Histories,
    queries: Sequence[Query],
    factors: np.ndarray,
    tie_breaks: np.ndarray,
    exact: np.ndarray,
) -> np.ndarray | None:
    """Return the smallest head that recovers these users' `exact` shortlists, if it saves work."""
    n_items = len(tie_breaks)
    energies = tie_breaks.astype(float) ** 2
    for query, factor in zip(queries, factors, strict=True):
        if query.vectors is not None:
            energies += _mean_squared_scores(query.vectors * factor[:, None], query.signal)
    by_energy = np.argsort(-energies, kind="stable")
    places = np.empty(n_items, int)
    places[by_energy] = np.arange(n_items)

    linked = _linked_sum(histories, queries, factors, np.ones(n_items, np.float32))
    of_links = top_positive(linked, round(_LINKED_PER_PLACE * exact.shape[1]))
    is_linked = (exact[:, :, None] == of_links[:, None]).any(2)
    needed = np.where(is_linked | (exact < 0), 0, places[exact] + 1)
    importance = np.broadcast_to((np.arange(exact.shape[1]) + 3.0) ** -1.5, exact.shape)
    size = np.quantile(needed, 1 - _MISSED_SHARE, weights=importance, method="inverted_cdf")
    size = max(size, _SMALLEST_HEAD)
    if size > _LARGEST_HEAD_SHARE * n_items:
        return None
    return np.sort(by_energy[:size]).astype(np.int32)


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
