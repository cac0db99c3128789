"""The scorer of a log whose users come back: it ranks their own items and new ones together.

A user's shortlist holds their own items, the blend's best new ones, and today's bestsellers. The
re-ranker's softmax over it is each item's expected share of the next basket.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from unskew.core import storage
from unskew.core.model import Stored
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN
from unskew.logs.methods.topn import scorer
from unskew.logs.methods.topn.basket_features import Sales
from unskew.logs.methods.topn.basket_network import BasketNetwork
from unskew.logs.methods.topn.blend import Blend, top_unseen
from unskew.logs.methods.topn.events import ROW_COLUMNS, Events
from unskew.logs.methods.topn.first_stage import FirstStage
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.reranker_features import score_features
from unskew.logs.methods.topn.scorer import ListScorer
from unskew.logs.scorers.top_k import top_k

_OWN_ITEMS = 100
_NEW_ITEMS = 70
_BESTSELLERS = 30
_SHORTLIST_LENGTH = _OWN_ITEMS + _NEW_ITEMS + _BESTSELLERS
_RESAMPLES = 20
_STORED_EVENT_ARRAYS = "starts", "kind_codes", *ROW_COLUMNS
_CSR_ARRAYS = "data", "indices", "indptr"


@dataclass(frozen=True, eq=False, kw_only=True)
class BasketScorer(ListScorer):
    """Without a re-ranker, a user's items go by their number of baskets, and the others follow."""

    sales: Sales
    events: Events
    """Of the same users as `histories`."""
    reranker: BasketNetwork | None = None

    def scores(self, users: np.ndarray) -> np.ndarray:
        return self._scores(self.histories[users], self.events[users])

    def best_unseen(self, users: np.ndarray) -> None:
        """Its shortlists hold the users' own items too."""

    def _scores(self, histories: Histories, events: Events) -> np.ndarray:
        first_stage = self.blend.first_stage(histories)
        scores = _below_one(first_stage.total)
        if self.reranker is None:
            bought = events.purchases
            np.add.at(scores, (bought.users, bought.items), 1)
            return scores

        # The re-ranker has learnt nothing of users with no rows.
        users = np.flatnonzero(histories.counts)
        if not len(users):
            return scores
        items, features = shortlists(self.sales, histories, events, first_stage)
        items = items[users]
        is_filled = items >= 0
        logits = np.where(is_filled, self.reranker.logits(features[users]), -np.inf)
        shares = softmax(logits, axis=1).clip(1e-20)
        scores[users] *= np.where(is_filled, shares, 1).min(1, keepdims=True).astype(np.float32)
        scores[users[is_filled.nonzero()[0]], items[is_filled]] = shares[is_filled]
        return scores

    def with_new_rows(
        self, old_positions: np.ndarray, users: np.ndarray, items: np.ndarray, rows: Interactions
    ) -> Self:
        old = self.events[np.append(old_positions, UNKNOWN)]
        # Rows without times are one more basket, after all that the log has.
        next_time = np.nextafter(self.sales.end, np.inf)
        new = Events.of(users, items, rows, len(old), old.kind_codes, next_time)
        extended = super().with_new_rows(old_positions, users, items, rows)
        return replace(extended, events=old.joined(new))

    def explain(self, users: np.ndarray, lists: np.ndarray) -> np.ndarray:
        """An item that the user has a row for is its own cause."""
        is_own = self.histories[users].contains(np.arange(len(users))[:, None], lists)
        return np.where(is_own, lists, super().explain(users, lists))

    def interval(
        self, users: np.ndarray, items: np.ndarray, around: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score each pair again on resamples of its user's baskets."""
        draws = [self._resampled(draw)(users, items) for draw in range(_RESAMPLES)]
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        return np.minimum(low, around), np.maximum(high, around)

    def vectors(self) -> None:
        """No inner product counts a user's baskets."""

    def _resampled(self, draw: int) -> Self:
        """Keep the baskets that a Poisson bootstrap draws. They are chosen by their times."""
        hashes = pd.util.hash_array(pd.util.hash_array(self.events.times) + np.uint64(draw))
        events = self.events.filter_rows(hashes / 2.0**64 > np.exp(-1))
        stride = np.int64(self.histories.n_items)
        remains = np.isin(
            self.histories.users * stride + self.histories.items,
            events.users * stride + events.items,
        )
        return replace(self, events=events, histories=self.histories.filter_rows(remains))

    def stored(self) -> Stored:
        metadata, arrays = super().stored()
        log = {name: getattr(self.sales.log, name) for name in _STORED_EVENT_ARRAYS}
        together = {name: getattr(self.sales.together, name) for name in _CSR_ARRAYS}
        arrays |= storage.prefix_group("events", log) | storage.prefix_group("together", together)
        if self.reranker:
            arrays |= storage.prefix_group("basket_reranker", self.reranker.stored())
        return metadata | {"scorer": "baskets"}, arrays


def basket_scorer(
    blend: Blend, sales: Sales, reranker: BasketNetwork | None = None
) -> BasketScorer:
    """Make the scorer of the training log's users."""
    log = blend.catalogue.log
    return BasketScorer(blend, log, sales=sales, events=sales.log, reranker=reranker)


def restored(metadata: Mapping[str, Any], arrays: dict[str, np.ndarray]) -> BasketScorer:
    plain = scorer.restored(metadata, arrays)
    n_items = plain.histories.n_items
    csr_arrays = tuple(arrays[f"together.{name}"] for name in _CSR_ARRAYS)
    together = sparse.csr_array(csr_arrays, (n_items, n_items))
    sales = Sales(Events(**storage.select_group("events", arrays)), n_items, together)
    reranker = None
    if reranker_arrays := storage.select_group("basket_reranker", arrays):
        reranker = BasketNetwork.restored(reranker_arrays)
    return replace(basket_scorer(plain.blend, sales, reranker), calibration=plain.calibration)


def shortlists(
    sales: Sales, histories: Histories, events: Events, first_stage: FirstStage
) -> tuple[np.ndarray, np.ndarray]:
    """Return each user's candidates, padded with −1, and the re-ranker's features of them."""
    items = _candidates(sales, histories, events, first_stage.total)
    columns = score_features(first_stage.at(items))
    columns[-1] = columns[-2] / (np.abs(first_stage.total).max(1, keepdims=True) + 1e-30)
    columns += sales.features(events, items)

    features = np.zeros((*items.shape, len(columns)), np.float32)
    for index, column in enumerate(columns):
        features[..., index] = column
    features[items < 0] = 0
    return items, features


def _candidates(
    sales: Sales, histories: Histories, events: Events, total: np.ndarray
) -> np.ndarray:
    """List the user's own items first. Where they are few, more new items fill the room."""
    evidence = np.zeros(total.shape, np.float32)
    np.add.at(evidence, (events.users, events.items), sales.evidence(events) + 1e-9)
    habits = np.where(evidence > 0, evidence * (1 + _below_one(total)), -np.inf)
    own = top_k(habits, _OWN_ITEMS).indices
    new = top_unseen(total, histories, _SHORTLIST_LENGTH)
    bestsellers = np.argsort(-sales.trends[0], kind="stable")[:_BESTSELLERS]
    offers = own, new[:, :_NEW_ITEMS], np.tile(bestsellers, (len(own), 1)), new[:, _NEW_ITEMS:]
    offered = np.hstack(offers)

    by_item = np.argsort(offered, axis=1, kind="stable")
    is_again = np.diff(np.take_along_axis(offered, by_item, 1), prepend=-1) == 0
    is_dropped = np.empty_like(is_again)
    np.put_along_axis(is_dropped, by_item, is_again, 1)
    offered[is_dropped] = -1
    length = min(_SHORTLIST_LENGTH, total.shape[1])
    return np.take_along_axis(offered, np.argsort(offered < 0, kind="stable")[:, :length], 1)


def _below_one(scores: np.ndarray) -> np.ndarray:
    """Scale each row into [−½, ½], keeping its order."""
    return scores / (2 * np.abs(scores).max(1, keepdims=True) + np.float32(1e-30))
