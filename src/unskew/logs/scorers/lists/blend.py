"""From histories to scores: a weighted sum of signals, whose top the trees reorder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs.scorers.lists.catalogue import Catalogue
from unskew.logs.scorers.lists.histories import Histories
from unskew.logs.scorers.lists.kernels import add_scaled, csr, links, spans, top
from unskew.logs.scorers.lists.signals import Signal

SHORTLIST = 100
_CREDITS_PER_BLOCK = 1 << 14


@dataclass(frozen=True, eq=False)
class Blend:
    signals: Mapping[str, Signal]
    weights: Mapping[str, float]
    catalogue: Catalogue
    normalised: bool = True
    """Whether each signal's scores for a user are first scaled to length 1."""
    trees: Any = None
    """A LightGBM booster."""

    def scores(self, users: Histories) -> np.ndarray:
        """Users × items. The trees deal out the shortlist's scores anew, so the scale holds."""
        total, parts, lengths = self.summed(users)
        if self.trees is not None and len(known := np.flatnonzero(users.counts)):
            items, features = self.shortlists(users, total, parts, lengths)
            items, rows = items[known], known[:, None].repeat(items.shape[1], 1)
            order, filled = reordered(self.trees, features[known], items >= 0), items >= 0
            anew = np.take_along_axis(items, order, 1)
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
        """Each user's best unseen items, and users × those × what the trees know of them.

        The first features are the signals' scaled scores.
        """
        items = best_unseen(total, users, SHORTLIST)
        rows = np.arange(len(users))[:, None]
        own, sums = [part[rows, items] for part in parts], total[rows, items]
        columns = [scores / length[:, None] for scores, length in zip(own, lengths, strict=True)]
        columns += [*own, *((-scores).argsort(kind="stable").argsort() for scores in own)]
        columns += [sums, sums / (np.abs(sums[:, :1]) + 1e-30), np.arange(items.shape[1])]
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
        signals, arrays = {}, {}
        for name, signal in self.signals.items():
            signals[name], own = signal.stored()
            arrays |= storage.grouped(name, own)
        if self.trees is not None:
            arrays["trees"] = np.frombuffer(self.trees.model_to_string().encode(), np.uint8)
        return {"signals": signals, "weights": self.weights, "normalised": self.normalised}, arrays

    @classmethod
    def restored(
        cls, metadata: Mapping[str, Any], arrays: dict[str, np.ndarray], catalogue: Catalogue
    ) -> Self:
        signals = {
            name: Signal.restored(own, storage.under(name, arrays))
            for name, own in metadata["signals"].items()
        }
        trees = None
        if "trees" in arrays:
            import lightgbm

            trees = lightgbm.Booster(model_str=arrays["trees"].tobytes().decode())
        return cls(signals, metadata["weights"], catalogue, metadata["normalised"], trees)


def head_start(length: int) -> np.ndarray:
    """The trees correct this score, which falls with the rank, and so start from its order."""
    return -0.7 * np.log(np.arange(length) + 3)


def reordered(trees: Any, features: np.ndarray, filled: np.ndarray | bool = True) -> np.ndarray:
    """Each user's shortlist in its new order, as positions in the old. Empty places stay last."""
    flat = trees.predict(features.reshape(-1, features.shape[2]), raw_score=True, num_threads=1)
    scores = flat.reshape(features.shape[:2]) + head_start(features.shape[1])
    return np.argsort(np.where(filled, -scores, np.inf), kind="stable")


def best_unseen(scores: np.ndarray, users: Histories, n: int) -> np.ndarray:
    """Users × their `n` best items that are not in their history, and −1 where none is left."""
    seen = users.users, users.items
    theirs, scores[seen] = scores[seen], -np.inf
    best = top(scores, n)
    scores[seen] = theirs
    return best
