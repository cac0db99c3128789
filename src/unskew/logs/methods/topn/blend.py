"""Two-stage scoring: a weighted sum of signals, and a re-ranker for each user's shortlist."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.item_statistics import Catalogue
from unskew.logs.methods.topn.reranker import Reranker, log_rank
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.kernels import Csr, compiled, csr, spans
from unskew.logs.scorers.top_k import Exclusions, top_k

SHORTLIST_LENGTH = 100
"""How many of a user's best items the re-ranker reorders."""
SOLE_SIGNAL = "only"
"""The stored name of the signal in a model of one method."""

_CONTRIBUTIONS_PER_BLOCK = 1 << 14


class FirstStage(NamedTuple):
    """The scores of a block of users before re-ranking."""

    total: np.ndarray
    """The weighted sum, of shape users × items."""
    by_signal: list[np.ndarray]
    """Each signal's scores, before they were normalised."""
    norms: np.ndarray
    """What those scores were divided by, of shape signals × users."""


@dataclass(frozen=True, eq=False)
class Blend:
    """A top-N model: one method's signal, or the weighted signals of `auto` and its re-ranker."""

    signals: Mapping[str, Signal]
    weights: Mapping[str, float]
    catalogue: Catalogue
    normalised: bool = True
    """Whether each signal's scores for a user are first scaled to a Euclidean norm of 1."""
    reranker: Reranker | None = None

    @classmethod
    def of_one(cls, signal: Signal, catalogue: Catalogue) -> Self:
        return cls({SOLE_SIGNAL: signal}, {SOLE_SIGNAL: 1}, catalogue, normalised=False)

    def scores(self, histories: Histories) -> np.ndarray:
        """Score all items, in an array of shape users × items."""
        first_stage = self.first_stage(histories)
        scores = first_stage.total
        if self.reranker is None or not histories.counts.any():
            return scores

        users = np.flatnonzero(histories.counts)
        items, features = self.shortlists(histories, first_stage)
        items = items[users]
        features = features[users]
        is_filled = items >= 0
        reranked = np.take_along_axis(items, self.reranker.order(features, is_filled), 1)
        # The shortlist's scores are only permuted, so they stay above those of all other items.
        rows = users[:, None].repeat(items.shape[1], 1)
        scores[rows[is_filled], reranked[is_filled]] = scores[rows, items][is_filled]
        return scores

    def first_stage(self, histories: Histories) -> FirstStage:
        by_signal = [signal.scores(histories) for signal in self.signals.values()]
        norms = np.ones((len(by_signal), len(histories)), np.float32)
        total = np.tile(self.catalogue.tie_breaks, (len(histories), 1))
        for name, scores, signal_norms in zip(self.signals, by_signal, norms, strict=True):
            _add_weighted(scores, float(self.weights[name]), self.normalised, signal_norms, total)
        return FirstStage(total, by_signal, norms)

    def shortlists(
        self, histories: Histories, first_stage: FirstStage
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each user's best unseen items, and the re-ranker's features of those items.

        The shapes are users × ranks and users × ranks × features. The first features are the
        signals' normalised scores. Stored re-rankers depend on the order of the features.
        """
        items = top_unseen(first_stage.total, histories, SHORTLIST_LENGTH)
        columns = score_features(first_stage, items)
        columns += self.catalogue.reranker_features(histories, items)
        columns += self._neighbour_features(histories, items)

        features = np.empty((*items.shape, len(columns)), np.float32)
        for index, column in enumerate(columns):
            features[..., index] = column
        features[items < 0] = 0
        return items, features

    def _neighbour_features(self, histories: Histories, items: np.ndarray) -> list[np.ndarray]:
        columns = []
        for signal in self.signals.values():
            if signal.links is None:
                continue
            largest, share_positive, from_last, from_second_last = _summarise_links(
                histories.starts, histories.items, csr(signal.links), items, histories.n_items
            ).transpose(2, 0, 1)
            columns += [largest, share_positive]
            # Without times, which of a user's rows come last says nothing.
            if self.catalogue.log.median_gap:
                columns += [from_last, from_second_last]
        return columns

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
        return cls(signals, metadata["weights"], catalogue, metadata["normalised"], reranker)


def top_unseen(scores: np.ndarray, histories: Histories, k: int) -> np.ndarray:
    """List each user's `k` best items that are not in their history, padded with −1."""
    seen = Exclusions(histories.starts, histories.items, np.arange(len(histories)))
    return top_k(scores, k, seen).indices


def score_features(first_stage: FirstStage, items: np.ndarray) -> list[np.ndarray]:
    """Describe shortlisted items by their scores and ranks, under each signal and in total."""
    users = np.arange(len(items))[:, None]
    by_signal = [scores[users, items] for scores in first_stage.by_signal]
    total = first_stage.total[users, items]

    normalised = [
        scores / norms[:, None] for scores, norms in zip(by_signal, first_stage.norms, strict=True)
    ]
    log_ranks = [
        log_rank((-scores).argsort(kind="stable").argsort()) for scores in (*by_signal, total)
    ]
    relative_to_best = total / (np.abs(total[:, :1]) + 1e-30)
    return [*normalised, *by_signal, *log_ranks, total, relative_to_best]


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


@compiled
def _summarise_links(
    starts: np.ndarray, history_items: np.ndarray, links: Csr, shortlists: np.ndarray, n_items: int
) -> np.ndarray:
    """Summarise the weights from each user's history to each shortlisted item.

    The result has the shape users × ranks × 4. Its last axis holds the largest weight, the share
    of the history with a positive weight, and the weights from the last and the second-last item.
    """
    link_starts, link_targets, link_weights = links
    summary = np.zeros((len(shortlists), shortlists.shape[1], 4), np.float32)
    rank_of_item = np.full(n_items + 1, -1, np.int16)  # the last entry takes the padding of −1
    for user in range(len(shortlists)):
        start = starts[user]
        end = starts[user + 1]
        for rank in range(shortlists.shape[1]):
            rank_of_item[shortlists[user, rank]] = rank

        for row in range(start, end):
            source = history_items[row]
            for link in range(link_starts[source], link_starts[source + 1]):
                target_rank = rank_of_item[link_targets[link]]
                if target_rank >= 0:
                    weight = link_weights[link]
                    summary[user, target_rank, 0] = max(summary[user, target_rank, 0], weight)
                    summary[user, target_rank, 1] += (weight > 0) / (end - start)
                    if end - row <= 2:
                        summary[user, target_rank, 1 + end - row] = weight

        for item in shortlists[user]:
            rank_of_item[item] = -1
    return summary
