"""Two-stage scoring: a weighted sum of signals, and a re-ranker for each user's shortlist."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs.methods.topn.first_stage import FirstStage, Shortlist
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.item_statistics import Catalogue
from unskew.logs.methods.topn.reranker import Reranker
from unskew.logs.methods.topn.reranker_features import shortlist_features
from unskew.logs.methods.topn.retrieval import Index, IndexLayout, growing_layouts
from unskew.logs.methods.topn.signals import Query, Signal
from unskew.logs.scorers.kernels import by_blocks, compiled, spans
from unskew.logs.scorers.top_k import Exclusions, TopK, top_k

SHORTLIST_LENGTH = 100
"""How many of a user's best items the re-ranker reorders."""
SOLE_SIGNAL = "only"
"""The stored name of the signal in a model of one method."""

_CONTRIBUTIONS_PER_BLOCK = 1 << 14
_FEWEST_ITEMS_TO_INDEX = 8000
_USERS_TO_CHOOSE_AN_INDEX = 256
_CHECKED_PLACES = 10
_WANTED_RECALL = 0.992
_LEAST_RECALL = 0.98
_RECALL_NOISE = 0.004
_LINKED_WIDTH = 20_000


@dataclass(frozen=True, eq=False)
class Blend:
    """A top-N model: one method's signal, or the weighted signals of `auto` and its re-ranker."""

    signals: Mapping[str, Signal]
    weights: Mapping[str, float]
    catalogue: Catalogue
    normalised: bool = True
    """Whether each signal's scores for a user are first scaled to a Euclidean norm of 1."""
    reranker: Reranker | None = None
    layout: IndexLayout | None = None
    """If given, shortlists are retrieved by an index of this layout."""

    @classmethod
    def of_one(cls, signal: Signal, catalogue: Catalogue) -> Self:
        return cls({SOLE_SIGNAL: signal}, {SOLE_SIGNAL: 1}, catalogue, normalised=False)

    def best_unseen(self, histories: Histories) -> TopK:
        """Return each user's shortlist in its final order."""
        return self._reranked(histories, self.shortlist(histories))

    def scores(self, histories: Histories) -> np.ndarray:
        """Score all items, in an array of shape users × items that agrees with `best_unseen`."""
        first_stage = self.first_stage(histories)
        scores = first_stage.total
        if self.layout is not None:
            items, values = self.best_unseen(histories)
            # An item that retrieval missed follows the shortlist.
            seen = histories.users, histories.items
            seen_scores = scores[seen]
            np.minimum(
                scores, np.nextafter(values[:, -1:], -np.inf), out=scores, where=items[:, -1:] >= 0
            )
            scores[seen] = seen_scores
        elif self.reranker is not None:
            best = top_unseen(scores, histories, SHORTLIST_LENGTH)
            items, values = self._reranked(histories, first_stage.at(best))
        else:
            return scores
        is_filled = items >= 0
        scores[is_filled.nonzero()[0], items[is_filled]] = values[is_filled]
        return scores

    def _reranked(self, histories: Histories, shortlist: Shortlist) -> TopK:
        """The shortlist's scores are only permuted, so they stay above those of all other items."""
        items = shortlist.items
        is_filled = items >= 0
        if self.reranker is not None and histories.counts.any():
            order = self.reranker.order(self.features(histories, shortlist), is_filled)
            # The re-ranker has learnt nothing of users with no rows.
            items = np.where(
                histories.counts[:, None] > 0, np.take_along_axis(items, order, 1), items
            )
        return TopK(items, np.where(is_filled, shortlist.total, np.float32(-np.inf)))

    def first_stage(self, histories: Histories) -> FirstStage:
        by_signal = [signal.scores(histories) for signal in self.signals.values()]
        norms = np.ones((len(by_signal), len(histories)), np.float32)
        total = np.tile(self.catalogue.tie_breaks, (len(histories), 1))
        for name, scores, signal_norms in zip(self.signals, by_signal, norms, strict=True):
            _add_weighted(scores, float(self.weights[name]), self.normalised, signal_norms, total)
        return FirstStage(total, by_signal, norms)

    def shortlist(self, histories: Histories, length: int = SHORTLIST_LENGTH) -> Shortlist:
        """Return each user's best unseen items, by the first stage."""
        if self.layout is None:
            first_stage = self.first_stage(histories)
            return first_stage.at(top_unseen(first_stage.total, histories, length))

        queries, norms = self._queries(histories)
        factors = self._factors(norms)
        items = self._index.candidates(histories, queries, factors, length)
        by_signal = [query.scores_at(items) for query in queries]
        total = np.where(items >= 0, self.catalogue.tie_breaks[items], np.float32(-np.inf))
        for scores, factor in zip(by_signal, factors, strict=True):
            total += factor[:, None] * scores
        places = top_k(total, length).indices
        best = FirstStage(total, by_signal, norms).at(places)
        items = np.where(places >= 0, np.take_along_axis(items, places, 1), -1)
        return best._replace(items=items, total=np.where(places >= 0, best.total, 0))

    def indexed(self, seed: int) -> Self:
        """Return a copy that has the smallest index, if any, that keeps some users' exact lists."""
        log = self.catalogue.log
        if log.n_items < _FEWEST_ITEMS_TO_INDEX:
            return self
        users = np.random.default_rng(seed).permutation(np.flatnonzero(log.counts))
        users = users[:_USERS_TO_CHOOSE_AN_INDEX]

        def top_items(blend: Blend) -> np.ndarray:
            def of_block(block: slice) -> np.ndarray:
                return blend.best_unseen(log[users[block]]).indices[:, :_CHECKED_PLACES]

            return np.concatenate(by_blocks(of_block, len(users), blend.shortlist_width))

        exact = top_items(replace(self, layout=None))
        queries, norms = self._queries(log[users])
        factors = self._factors(norms)
        recalls = {}
        for layout in growing_layouts(queries, factors, self.catalogue.tie_breaks, seed):
            found = top_items(replace(self, layout=layout))
            recalls[layout] = (exact[:, :, None] == found[:, None]).any(2).mean()
            if recalls[layout] >= _WANTED_RECALL:
                return replace(self, layout=layout)

        # A re-ranker magnifies a shortlist's last differences, so recall may level off sooner.
        level = max(_LEAST_RECALL, max(recalls.values(), default=0) - _RECALL_NOISE)
        good = (layout for layout, recall in recalls.items() if recall >= level)
        return replace(self, layout=next(good, None))

    @property
    def shortlist_width(self) -> int:
        """About how many scores `shortlist` holds for each user, which sizes blocks of users."""
        if self.layout is None:
            return self.catalogue.log.n_items
        return self.layout.width + _LINKED_WIDTH

    @cached_property
    def _index(self) -> Index:
        assert self.layout is not None
        return Index.of(self.layout, list(self.signals.values()), self.catalogue.tie_breaks)

    def _queries(self, histories: Histories) -> tuple[list[Query], np.ndarray]:
        queries = [signal.query(histories) for signal in self.signals.values()]
        if self.normalised:
            return queries, np.array([query.norms() for query in queries])
        return queries, np.ones((len(queries), len(histories)), np.float32)

    def _factors(self, norms: np.ndarray) -> np.ndarray:
        weights = np.array([self.weights[name] for name in self.signals], np.float32)
        return weights[:, None] / norms

    def features(self, histories: Histories, shortlist: Shortlist) -> np.ndarray:
        """Describe a shortlist for the re-ranker."""
        return shortlist_features(shortlist, histories, self.signals.values(), self.catalogue)

    def contributions(self, histories: Histories, items: np.ndarray) -> np.ndarray:
        """Return what each history row adds to the first-stage scores of its user's `items`.

        `items` has the shape users × k, and the result history rows × k.
        """
        norms = self.first_stage(histories).norms
        k = items.shape[1]
        total = np.zeros((len(histories.items), k))
        for block in spans(len(total), max(1, _CONTRIBUTIONS_PER_BLOCK // k)):
            users = histories.users[block]
            rows = np.arange(block.start, block.stop).repeat(k)
            for (name, signal), signal_norms in zip(self.signals.items(), norms, strict=True):
                terms = signal.contributions(histories, rows, items[users].ravel()).reshape(-1, k)
                total[block] += terms * self.weights[name] / signal_norms[users, None]
        return total

    def stored(self) -> Stored:
        signals = {}
        arrays: dict[str, np.ndarray] = {}
        for name, signal in self.signals.items():
            signals[name], signal_arrays = signal.stored()
            arrays |= storage.prefix_group(name, signal_arrays)
        if self.reranker:
            arrays |= storage.prefix_group("reranker", self.reranker.stored())
        if self.layout is not None:
            arrays |= storage.prefix_group("index", self.layout.stored())
        return {"signals": signals, "weights": self.weights, "normalised": self.normalised}, arrays

    @classmethod
    def restored(
        cls, metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], catalogue: Catalogue
    ) -> Self:
        signals = {
            name: Signal.restored(signal_metadata, storage.select_group(name, arrays))
            for name, signal_metadata in metadata["signals"].items()
        }
        reranker = None
        if reranker_arrays := storage.select_group("reranker", arrays):
            reranker = Reranker.restored(reranker_arrays)
        weights = metadata["weights"]
        layout = None
        if layout_arrays := storage.select_group("index", arrays):
            layout = IndexLayout.restored(layout_arrays)
        return cls(signals, weights, catalogue, metadata["normalised"], reranker, layout)


def top_unseen(scores: np.ndarray, histories: Histories, k: int) -> np.ndarray:
    """List each user's `k` best items that are not in their history, padded with −1."""
    seen = Exclusions(histories.starts, histories.items, np.arange(len(histories)))
    return top_k(scores, k, seen).indices


@compiled
def _add_weighted(
    scores: np.ndarray, weight: float, normalise: bool, norms: np.ndarray, total: np.ndarray
) -> None:
    """Add weight · scores / norms to `total`. With `normalise`, first set each row's norm."""
    for row in range(len(total)):
        row_scores = scores[row]
        row_total = total[row]
        if normalise:
            sum_of_squares = np.float32(1e-30)
            for item in range(len(row_scores)):
                sum_of_squares += row_scores[item] * row_scores[item]
            norms[row] = np.sqrt(sum_of_squares)
        factor = np.float32(weight) / norms[row]
        for item in range(len(row_scores)):
            row_total[item] += factor * row_scores[item]
