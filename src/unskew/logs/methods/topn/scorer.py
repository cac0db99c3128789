"""The scorer of a top-N model: a blend, and the histories of the users whom it serves."""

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
from unskew.logs.scorers.base import CalibratableScorer, HistoryScorer, Ordering, Ranker
from unskew.logs.scorers.kernels import by_blocks, one_blas_thread
from unskew.logs.scorers.top_k import TopK

if TYPE_CHECKING:
    from torch import Tensor

_STORED_HISTORY_ARRAYS = "starts", "items", "strengths", "liked", "times", "traits"


@dataclass(frozen=True, eq=False)
class ListScorer(HistoryScorer, CalibratableScorer):
    """Scores all items for a user at once, so one pair costs as much as a whole list."""

    blend: Blend
    histories: Histories
    """The last history is empty, and is where UNKNOWN (−1) points."""
    calibration: tuple[float, float] | None = None
    """The slope and the intercept of a logistic link."""

    @property
    def is_a_blend(self) -> bool:
        return self.blend.normalised

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.apply_link(self.logits(users, items))

    def scores(self, users: np.ndarray) -> np.ndarray:
        """Score all items, in an array of shape users × items."""
        return self.blend.scores(self.histories[users])

    def logits(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Score each distinct user once. An unknown item gets 0, as an unrelated item does."""
        by_user = np.argsort(users, kind="stable")
        distinct_users, starts, user_index = np.unique(
            users[by_user], return_index=True, return_inverse=True
        )
        starts = np.append(starts, len(users))
        logits = np.empty(len(users))

        def score_block(block: slice) -> None:
            span = slice(starts[block.start], starts[block.stop])
            pairs = by_user[span]
            scores = self.scores(distinct_users[block])
            logits[pairs] = scores[user_index[span] - block.start, items[pairs]]

        by_blocks(score_block, len(distinct_users), self.histories.n_items)
        return np.where(items == UNKNOWN, 0, logits)

    def apply_link(self, logits: np.ndarray) -> np.ndarray:
        if self.calibration is None:
            return logits
        slope, intercept = self.calibration
        return expit(slope * logits + intercept)

    def calibrated(self, slope: float, intercept: float) -> Self:
        return replace(self, calibration=(float(slope), float(intercept)))

    def ordering(self, items: np.ndarray) -> Ordering:
        selected: slice | np.ndarray = items
        if len(items) == self.histories.n_items:
            selected = slice(None)  # a slice makes no copy
        return lambda users: self.scores(users)[:, selected]

    def best_unseen(self, users: np.ndarray) -> TopK | None:
        """Return the start of each user's list of new items, if that is quicker than `ordering`."""
        blend = self.blend
        if blend.layout is None and blend.reranker is None:
            return None

        def of_block(block: slice) -> TopK:
            return blend.best_unseen(self.histories[users[block]])

        with one_blas_thread():  # a request's products are too small to pay for waking more
            return TopK.concatenate(by_blocks(of_block, len(users), blend.shortlist_width))

    def ranker(self, items: np.ndarray) -> Ranker:
        return self.grid_scorer(items)

    def grid_scorer(self, items: np.ndarray) -> Ranker:
        import torch

        def score(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            logits = self.scores(users)[:, items] * (items != UNKNOWN)
            return buffer.copy_(torch.from_numpy(self.apply_link(logits)))

        return score

    def with_new_rows(
        self, old_positions: np.ndarray, users: np.ndarray, items: np.ndarray, rows: Interactions
    ) -> Self:
        old = self.histories[np.append(old_positions, UNKNOWN)]
        new = self.blend.catalogue.new_histories(users, items, rows, len(old))
        return replace(self, histories=old.followed_by(new))

    def scores_before_reranking(self, users: np.ndarray) -> np.ndarray:
        return self.blend.first_stage(self.histories[users]).total

    def vectors(self) -> tuple[np.ndarray, np.ndarray] | None:
        signal, *other_signals = self.blend.signals.values()
        if other_signals or signal.links is not None:
            return None
        return signal.user_vectors(self.histories), signal.scaled_item_vectors()

    def item_similarities(self, items: np.ndarray) -> np.ndarray:
        blend = self.blend
        # A signal that ignores the history would add the same scores for every item.
        personal = {name: signal for name, signal in blend.signals.items() if signal.reads_history}
        if personal:
            blend = replace(blend, signals=personal)
        one_item_each = Histories.of(
            users=np.arange(len(items)),
            items=items,
            shape=(len(items), self.histories.n_items),
            traits=self.histories.traits[np.full(len(items), UNKNOWN)],
        )
        return blend.first_stage(one_item_each).total

    def explain(self, users: np.ndarray, lists: np.ndarray) -> np.ndarray:
        causes = np.full(lists.shape, -1)

        def explain_block(block: slice) -> None:
            histories = self.histories[users[block]]
            contributions = self.blend.contributions(histories, lists[block].clip(0))
            for user in np.flatnonzero(histories.counts):
                rows = slice(histories.starts[user], histories.starts[user + 1])
                strongest = histories.items[rows][contributions[rows].argmax(0)]
                is_positive = contributions[rows].max(0) > 0
                causes[block.start + user] = np.where(is_positive, strongest, -1)

        by_blocks(explain_block, len(users), self.histories.n_items)
        return causes

    def interval(
        self, users: np.ndarray, items: np.ndarray, around: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def block_variances(block: slice) -> np.ndarray:
            histories = self.histories[users[block]]
            contributions = self.blend.contributions(histories, items[block, None].clip(0))[:, 0]
            # Under a Poisson bootstrap, the variance of a sum is the sum of its squared terms.
            return np.bincount(histories.users, contributions**2, len(histories))

        variances = np.concatenate(by_blocks(block_variances, len(users), self.histories.n_items))
        half_width = ndtri(0.95) * np.sqrt(variances) * (items != UNKNOWN)
        return around - half_width, around + half_width

    def stored(self) -> Stored:
        catalogue = self.blend.catalogue
        metadata, blend_arrays = self.blend.stored()
        metadata |= {
            "calibration": self.calibration,
            "usual_weight": catalogue.usual_weight,
            "scorer": "lists",
        }
        history_arrays = {name: getattr(catalogue.log, name) for name in _STORED_HISTORY_ARRAYS}
        return metadata, {
            **storage.prefix_group("blend", blend_arrays),
            **storage.prefix_group("log", history_arrays),
            "attributes": catalogue.attributes,
            "lots": catalogue.id_hashes,
        }


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> ListScorer:
    histories = Histories(**storage.select_group("log", arrays), n_items=len(arrays["lots"]))
    catalogue = Catalogue(histories, arrays["attributes"], arrays["lots"], metadata["usual_weight"])
    blend = Blend.restored(metadata, storage.select_group("blend", arrays), catalogue)
    calibration = None
    if metadata["calibration"]:
        calibration = tuple(metadata["calibration"])
    return ListScorer(blend, histories, calibration)
