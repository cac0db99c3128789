"""A blend and its users' histories, as the scorer of a recommender."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit, ndtri

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.item_statistics import Catalogue
from unskew.logs.scorers.base import Adjustable, FromHistories, Ordering, Ranker
from unskew.logs.scorers.kernels import by_blocks

if TYPE_CHECKING:
    from torch import Tensor

_OF_HISTORIES = "starts", "items", "strengths", "liked", "times", "traits"


@dataclass(frozen=True, eq=False)
class ListScorer(FromHistories, Adjustable):
    """It scores all items for a user at once, so a pair costs as much as a list."""

    blend: Blend
    histories: Histories
    """The last is empty, and is where UNKNOWN (−1) points."""
    calibration: tuple[float, float] | None = None

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.linked(self.logits(users, items))

    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """An unknown item scores 0, as one does that has nothing to do with the user."""
        order = np.argsort(users, kind="stable")
        distinct, firsts, row = np.unique(users[order], return_index=True, return_inverse=True)
        ends, logits = np.append(firsts, len(users)), np.empty(len(users))

        def fill(block: slice) -> None:
            pairs = slice(ends[block.start], ends[block.stop])
            scores = self.blend.scores(self.histories[distinct[block]])
            logits[order[pairs]] = scores[row[pairs] - block.start, items[order[pairs]]]

        by_blocks(fill, len(distinct), self.histories.n_items)
        return np.where(items == UNKNOWN, 0, logits)

    def linked(self, logits: np.ndarray) -> np.ndarray:
        if self.calibration is None:
            return logits
        return expit(self.calibration[0] * logits + self.calibration[1])

    def calibrated(self, slope: float, intercept: float) -> Self:
        return replace(self, calibration=(float(slope), float(intercept)))

    def ordering(self, items: np.ndarray) -> Ordering:
        at = slice(None) if len(items) == self.histories.n_items else items
        return lambda users: self.blend.scores(self.histories[users])[:, at]

    def ranker(self, items: np.ndarray) -> Ranker:
        return self.grid(items)

    def grid(self, items: np.ndarray) -> Ranker:
        import torch

        def score(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            logits = self.blend.scores(self.histories[users])[:, items] * (items != UNKNOWN)
            return buffer.copy_(torch.from_numpy(self.linked(logits)))

        return score

    @property
    def is_a_blend(self) -> bool:
        return self.blend.normalised

    def adding(
        self, earlier: np.ndarray, users: np.ndarray, items: np.ndarray, rows: Interactions
    ) -> Self:
        before = self.histories[np.append(earlier, UNKNOWN)]
        added = self.blend.catalogue.histories(users, items, rows, len(before))
        return replace(self, histories=before.joined(added))

    def untouched(self, users: np.ndarray) -> np.ndarray:
        return self.blend.summed(self.histories[users])[0]

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        first, *others = self.blend.signals.values()
        return None if others or first.links is not None else first.vectors(self.histories)

    def likeness(self, items: np.ndarray) -> np.ndarray:
        shape = len(items), self.histories.n_items
        signals = {name: s for name, s in self.blend.signals.items() if s.reads_history}
        blend = replace(self.blend, signals=signals or self.blend.signals)
        traits = self.histories.traits[np.full(len(items), UNKNOWN)]
        return blend.summed(Histories.of(np.arange(len(items)), items, shape, traits=traits))[0]

    def reasons(self, users: np.ndarray, lists: np.ndarray) -> np.ndarray:
        found = np.full(lists.shape, -1)

        def fill(block: slice) -> None:
            theirs = self.histories[users[block]]
            credits = self.blend.credits(theirs, lists[block].clip(0))
            for user in np.flatnonzero(theirs.counts):
                rows = slice(theirs.starts[user], theirs.starts[user + 1])
                most = theirs.items[rows][credits[rows].argmax(0)]
                found[block.start + user] = np.where(credits[rows].max(0) > 0, most, -1)

        by_blocks(fill, len(users), self.histories.n_items)
        return found

    def interval(
        self, users: np.ndarray, items: np.ndarray, around: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def variances(block: slice) -> np.ndarray:
            theirs = self.histories[users[block]]
            credits = self.blend.credits(theirs, items[block, None].clip(0))[:, 0]
            return np.bincount(theirs.users, credits**2, len(theirs))

        parts = by_blocks(variances, len(users), self.histories.n_items)
        reach = ndtri(0.95) * np.sqrt(np.concatenate(parts)) * (items != UNKNOWN)
        return around - reach, around + reach

    def stored(self) -> Stored:
        (metadata, arrays), catalogue = self.blend.stored(), self.blend.catalogue
        metadata |= {"calibration": self.calibration, "usual_weight": catalogue.usual_weight}
        return metadata | {"scorer": "lists"}, {
            **storage.grouped("blend", arrays),
            **storage.grouped(
                "log", {name: getattr(catalogue.log, name) for name in _OF_HISTORIES}
            ),
            "attributes": catalogue.attributes,
            "lots": catalogue.lots,
        }


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> ListScorer:
    log = Histories(**storage.under("log", arrays), n_items=len(arrays["lots"]))
    catalogue = Catalogue(log, arrays["attributes"], arrays["lots"], metadata["usual_weight"])
    blend = Blend.restored(metadata, storage.under("blend", arrays), catalogue)
    return ListScorer(blend, log, metadata["calibration"] and tuple(metadata["calibration"]))
