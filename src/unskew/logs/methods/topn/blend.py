"""From histories to scores: a weighted sum of signals, whose top a re-ranker reorders."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.item_statistics import Catalogue
from unskew.logs.methods.topn.reranker import Reranker
from unskew.logs.methods.topn.signals import Signal
from unskew.logs.scorers.kernels import add_scaled, csr, links, spans, top

SHORTLIST = 100
_CREDITS_PER_BLOCK = 1 << 14


@dataclass(frozen=True, eq=False)
class Blend:
    signals: Mapping[str, Signal]
    weights: Mapping[str, float]
    catalogue: Catalogue
    normalised: bool = True
    """Whether each signal's scores for a user are first scaled to length 1."""
    reranker: Reranker | None = None

    def scores(self, users: Histories) -> np.ndarray:
        """Users × items. The re-ranker deals the shortlist's scores anew, so the scale holds."""
        total, parts, lengths = self.summed(users)
        if self.reranker and len(known := np.flatnonzero(users.counts)):
            items, features = (a[known] for a in self.shortlists(users, total, parts, lengths))
            rows, filled = known[:, None].repeat(items.shape[1], 1), items >= 0
            anew = np.take_along_axis(items, self.reranker.order(features, filled), 1)
            total[rows[filled], anew[filled]] = total[rows, items][filled]
        return total

    def summed(self, users: Histories) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """The weighted sum, each signal's own scores, and what they were divided by."""
        parts = [signal.scores(users) for signal in self.signals.values()]
        lengths = np.ones((len(parts), len(users)), np.float32)
        total = np.tile(self.catalogue.tie_breaks, (len(users), 1))
        for name, part, length in zip(self.signals, parts, lengths, strict=True):
            add_scaled(part, float(self.weights[name]), self.normalised, length, total)
        return total, parts, lengths

    def shortlists(
        self, users: Histories, total: np.ndarray, parts: list[np.ndarray], lengths: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's best unseen items, and users × those × what a re-ranker knows of them.

        The first features are the signals' scaled scores.
        """
        items = best_unseen(total, users, SHORTLIST)
        rows = np.arange(len(users))[:, None]
        own, sums = [part[rows, items] for part in parts], total[rows, items]
        columns = [scores / length[:, None] for scores, length in zip(own, lengths, strict=True)]
        ranks = [(-scores).argsort(kind="stable").argsort() for scores in (*own, sums)]
        columns += [*own, *(np.log(rank + 3) for rank in ranks)]
        columns += [sums, sums / (np.abs(sums[:, :1]) + 1e-30)]
        columns += self.catalogue.describe(users, items)
        # Without times, which of a user's rows come last says nothing.
        width = 4 if self.catalogue.log.usual_gap else 2
        for signal in self.signals.values():
            if signal.links is not None:
                found = links(users.starts, users.items, csr(signal.links), items, users.n_items)
                columns += list(found.transpose(2, 0, 1)[:width])
        features = np.empty((*items.shape, len(columns)), np.float32)
        for at, column in enumerate(columns):
            features[..., at] = column
        features[items < 0] = 0
        return items, features

    def credits(self, users: Histories, items: np.ndarray) -> np.ndarray:
        """The histories' rows × what each adds to the score of each of its user's `items`."""
        lengths, width = self.summed(users)[2], items.shape[1]
        credits = np.zeros((len(users.items), width))
        for rows in spans(len(credits), max(1, _CREDITS_PER_BLOCK // width)):
            whose, each = users.users[rows], np.arange(rows.start, rows.stop).repeat(width)
            for (name, signal), length in zip(self.signals.items(), lengths, strict=True):
                own = signal.credits(users, each, items[whose].ravel()).reshape(-1, width)
                credits[rows] += own * self.weights[name] / length[whose, None]
        return credits

    def stored(self) -> Stored:
        signals = {}
        arrays: dict[str, np.ndarray] = {}
        for name, signal in self.signals.items():
            signals[name], own = signal.stored()
            arrays |= storage.grouped(name, own)
        arrays |= storage.grouped("reranker", self.reranker.stored() if self.reranker else {})
        return {"signals": signals, "weights": self.weights, "normalised": self.normalised}, arrays

    @classmethod
    def restored(
        cls, metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], catalogue: Catalogue
    ) -> Self:
        signals = {
            name: Signal.restored(own, storage.under(name, arrays))
            for name, own in metadata["signals"].items()
        }
        reranker = Reranker.restored(own) if (own := storage.under("reranker", arrays)) else None
        return cls(signals, metadata["weights"], catalogue, metadata["normalised"], reranker)


def best_unseen(scores: np.ndarray, users: Histories, n: int) -> np.ndarray:
    """Users × their `n` best items that are not in their history, and −1 where none is left."""
    seen = users.users, users.items
    theirs, scores[seen] = scores[seen], -np.inf
    best = top(scores, n)
    scores[seen] = theirs
    return best
