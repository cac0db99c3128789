"""Find a user's best items without scoring the whole catalogue.

Item-item weights reach only the neighbours of a history, so their scores are sparse. Low-rank
scores are dense, but mostly large for the head: the items whose vectors are long. The candidates
are the head's best by both, the best of the linked items, and in a vast catalogue the items of
the few cells of the tail that point the user's way.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from unskew.logs.methods.topn.cells import CELL_SIZE, cells_of
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.signals import Query, Signal
from unskew.logs.scorers.base import inner_products
from unskew.logs.scorers.kernels import Csr, spans
from unskew.logs.scorers.sparse_rows import add_entries, add_to_columns, weighted_sum
from unskew.logs.scorers.top_k import top_k, top_positive

_LINKED_PER_PLACE = 1.5
"""Linked candidates for each place of the shortlist."""
_LINKED_PER_PROBE = 40
_HIDDEN = -1e30
_SPARE_COLUMNS = 16
"""With one, each addition to it would wait for the last."""
_SMALLEST_HEAD = 1024
_LARGEST_HEAD_SHARE = 0.5
FEWEST_ITEMS_FOR_CELLS = 100_000
_HEAD_BESIDE_CELLS = 3000
_PROBES = 4, 6, 9, 14, 21, 32, 48, 72, 108
_ITEMS_PER_BLOCK = 1 << 15


@dataclass(frozen=True, eq=False)
class IndexLayout:
    """Which items retrieval looks at. It is all that a model stores of its index."""

    head: np.ndarray
    cells: np.ndarray
    """Items of the tail, of shape cells × items and padded with −1. There may be none."""
    n_probes: int
    """How many cells each user gets."""

    @property
    def width(self) -> int:
        """How many inner products it takes for each user."""
        return len(self.head) + len(self.cells) + self.n_probes * self.cells.shape[1]

    def stored(self) -> dict[str, np.ndarray]:
        return {"head": self.head, "cells": self.cells, "probes": np.array([self.n_probes])}

    @classmethod
    def restored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(arrays["head"], arrays["cells"], int(arrays["probes"][0]))


@dataclass(frozen=True, eq=False)
class Index:
    """A layout with the vectors of a blend's low-rank signals, which lie side by side."""

    layout: IndexLayout
    head_vectors: np.ndarray
    centres: np.ndarray
    """For each cell, its mean direction at the length of its longest vector."""
    tie_breaks: np.ndarray
    places: np.ndarray
    """Each item's column. Those of the tail share a few spare ones, after the head's."""
    ones: np.ndarray

    @classmethod
    def of(cls, layout: IndexLayout, signals: Sequence[Signal], tie_breaks: np.ndarray) -> Self:
        head = layout.head
        n_items = len(tie_breaks)
        places = len(head) + np.arange(n_items, dtype=np.uint32) % _SPARE_COLUMNS
        places[head] = np.arange(len(head))
        return cls(
            layout=layout,
            head_vectors=np.pad(_item_vectors(signals, head), ((0, _SPARE_COLUMNS), (0, 0))),
            centres=_centres(signals, layout.cells),
            tie_breaks=np.append(tie_breaks[head], np.full(_SPARE_COLUMNS, -np.inf, np.float32)),
            places=places,
            ones=np.ones(n_items, np.float32),
        )

    def candidates(
        self, histories: Histories, queries: Sequence[Query], factors: np.ndarray, length: int
    ) -> np.ndarray:
        """Return distinct unseen items among which the `length` best should be, and some −1.

        `factors`, of shape signals × users, turn the signals' scores into terms of their sum.
        """
        linked = _linked_sum(histories, queries, factors, self.ones)
        users = _user_vectors(queries, factors)
        scores = inner_products(users, self.head_vectors)
        scores += self.tie_breaks
        add_to_columns(linked, self.places, scores)

        columns, values = top_k(scores, length)
        n_linked = round(_LINKED_PER_PLACE * length) + _LINKED_PER_PROBE * self.layout.n_probes
        offers = [
            np.where(values > _HIDDEN / 2, self.layout.head[columns], -1),
            top_positive(linked, n_linked),
        ]
        if self.layout.n_probes:
            probed = top_k(inner_products(users, self.centres), self.layout.n_probes).indices
            of_cells = self.layout.cells[probed].reshape(len(users), -1)
            sums = np.zeros(of_cells.shape, np.float32)
            add_entries(linked, of_cells, np.zeros(len(self.ones) + 1, np.float32), sums)
            offers.append(np.where(sums > _HIDDEN / 2, of_cells, -1))
        items = np.hstack(offers)
        items.sort(axis=1)
        items[:, 1:][items[:, 1:] == items[:, :-1]] = -1
        return items


def growing_layouts(
    queries: Sequence[Query], factors: np.ndarray, tie_breaks: np.ndarray, seed: int
) -> Iterator[IndexLayout]:
    """Yield layouts that look at ever more items for such users, while that saves work."""
    signals = [query.signal for query in queries]
    users = _user_vectors(queries, factors)
    moments = users.T @ users / np.float32(len(users))
    n_items = len(tie_breaks)
    energies = tie_breaks.astype(float) ** 2
    for block in spans(n_items, _ITEMS_PER_BLOCK):
        vectors = _item_vectors(signals, block)
        energies[block] += np.einsum("ij,ij->i", vectors @ moments, vectors)
    # In this order, a heap of the best changes least.
    by_energy = np.argsort(-energies, kind="stable").astype(np.int32)

    is_vast = n_items >= FEWEST_ITEMS_FOR_CELLS
    largest_head = _LARGEST_HEAD_SHARE * n_items
    if is_vast:
        largest_head = 4 * _HEAD_BESIDE_CELLS
    size = _SMALLEST_HEAD
    while size <= largest_head:
        yield IndexLayout(by_energy[:size].copy(), np.zeros((0, 0), np.int32), 0)
        size = size * 3 // 2
    if not is_vast:
        return

    spreads = np.sqrt(moments.diagonal())
    head, tail = np.split(by_energy, [_HEAD_BESIDE_CELLS])
    cells = cells_of(np.sort(tail), lambda items: _item_vectors(signals, items) * spreads, seed)
    for n_probes in _PROBES:
        yield IndexLayout(head.copy(), cells, n_probes)


def _user_vectors(queries: Sequence[Query], factors: np.ndarray) -> np.ndarray:
    parts = [np.zeros((factors.shape[1], 0), np.float32)]
    for query, factor in zip(queries, factors, strict=True):
        if query.vectors is not None:
            parts.append(query.vectors * factor[:, None])
    return np.hstack(parts)


def _item_vectors(signals: Sequence[Signal], items: np.ndarray | slice) -> np.ndarray:
    parts = [np.zeros((len(signals[0].scale[items]), 0), np.float32)]
    for signal in signals:
        if signal.right is not None:
            parts.append(signal.right[items] * signal.scale[items, None])
    return np.hstack(parts)


def _centres(signals: Sequence[Signal], cells: np.ndarray) -> np.ndarray:
    centres = [_item_vectors(signals, slice(0))]
    for block in spans(len(cells), _ITEMS_PER_BLOCK // CELL_SIZE):
        is_filled = cells[block] >= 0
        starts = np.append(0, is_filled.sum(1).cumsum()[:-1])
        vectors = _item_vectors(signals, cells[block][is_filled])
        sums = np.add.reduceat(vectors, starts)
        longest = np.maximum.reduceat(np.linalg.norm(vectors, axis=1), starts)
        centres.append(sums * (longest / (np.linalg.norm(sums, axis=1) + 1e-30))[:, None])
    return np.vstack(centres)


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
