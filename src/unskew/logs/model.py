"""A fitted recommender, whichever method made it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from unskew.core.model import Field, Model, Stored
from unskew.errors import ConfigError
from unskew.io import Source
from unskew.logs.data.observations import Feedback
from unskew.logs.readers.history import History
from unskew.logs.scorers.base import HistoryScorer
from unskew.logs.scorers.given import NEEDS_GIVEN
from unskew.logs.serving import answers, filters, lists
from unskew.logs.serving.catalogue import with_catalogue
from unskew.logs.serving.exploration import Exploration
from unskew.logs.serving.parts import RecommenderParts, RecommenderRecord
from unskew.logs.serving.predict import predict
from unskew.logs.serving.recommend import recommend
from unskew.logs.serving.requests import DEFAULT_K
from unskew.logs.serving.selection import Ids


class Recommender(Model):
    """A model of a log. It is built once from its parts, and never changed.

    With the rating task a score is on the label's scale. With debiasing it is a probability,
    except that top-N methods and logs of positives give a score that only ranks. A labelled random
    sample makes that of a log of positives a probability too.
    """

    _record: RecommenderRecord

    def __init__(self, parts: RecommenderParts, explore: float | None = None) -> None:
        self._parts = parts
        self._explore = explore  # a server's share, for requests that name none
        self._record = parts.record

    def __repr__(self) -> str:
        scores = self._parts.scores
        users = f"{len(scores.users):,} users"
        if self._parts.anonymous:
            users = "no user ids"
        return f"<Model {self.method}: {users}, {len(scores.items):,} items>"

    @property
    def _kind(self) -> str:
        if self._record.goal == "picked":
            return "top-N"
        return self.task

    def predict(
        self,
        rows: Source,
        *,
        interval: bool = False,
        history: History | None = None,
        force: bool = False,
    ) -> pd.DataFrame:
        """Return one row for each row in, in order: the id columns, `score` and `fallback`.

        `fallback` is true where the user or the item has no rows, in training or in `history`,
        and for a user whose history has no item that the model knows. With position bias a score
        is for the best slot. With context, each row must have those columns, and after a fit with
        `score`, that one.
        """
        return predict(self._parts, rows, interval, history)

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        items: Ids | None = None,
        *,
        history: History | None = None,
        exclude: Ids | None = None,
        where: Mapping[str, object] | None = None,
        show: str | Sequence[str] = (),
        item_features: Source | None = None,
        keep_seen: bool = False,
        drop_seen: bool = False,
        max_per: Mapping[str, int] | None = None,
        novelty: float = 0,
        explain: bool = False,
        explore: float | None = None,
        seed: int | None = None,
        device: str = "cpu",
    ) -> pd.DataFrame:
        """List the best items. With context, `users` may be a table of requests.

        Each request then gets a list, beside its context. Without user ids, `request` counts them.
        """
        self._require_own_scores()
        if explore is None:
            explore = self._explore
        parts = with_catalogue(self._parts, item_features)
        features = None
        if show:
            features = filters.item_table(parts)
        options = filters.list_options(
            parts,
            k,
            items=items,
            exclude=exclude,
            where=where,
            keep_seen=keep_seen,
            drop_seen=drop_seen,
            max_per=max_per,
            novelty=novelty,
            explain=explain,
            device=device,
            exploration=Exploration.of(explore, seed),
        )
        top_items = recommend(parts, users, history, options)
        if features:
            top_items = features.add_features(top_items, "item", show)
        if features and explain:
            top_items = features.add_features(top_items, "because", show, prefix="because_")
        return top_items

    def similar(
        self,
        items: Ids | None = None,
        k: int = 10,
        *,
        show: str | Sequence[str] = (),
        item_features: Source | None = None,
    ) -> pd.DataFrame:
        from unskew.logs.serving.vectors import similar  # Numba is slow to import

        self._require_own_scores()
        lists.require_k(k)
        parts = with_catalogue(self._parts, item_features)
        order = parts.list_ranking
        features = None
        if show:
            features = filters.item_table(parts)
        if items is None and parts.available is not None:
            queries = np.flatnonzero(parts.available)
        elif items is None:
            queries = np.arange(len(order.items))
        else:
            queries = filters.selection_of(parts).items(items, "--items")
        lists.require_memory(len(queries), min(k, len(order.items)), "--items")
        neighbours = similar(order, queries, k, parts.available)
        if features:
            return features.add_features(neighbours, "similar", show)
        return neighbours

    def export(self, folder: str | os.PathLike[str]) -> None:
        from unskew.logs.serving.vectors import export

        self._require_own_scores()
        export(self._parts.list_ranking, Path(folder))

    def _require_own_scores(self) -> None:
        if self._parts.reads_given:
            raise ConfigError(NEEDS_GIVEN)

    @property
    def _libraries(self) -> tuple[str, ...]:  # type: ignore[override]
        if isinstance(self._parts.list_ranking.scorer, HistoryScorer):
            return "threadpoolctl", "lightgbm"
        return ("threadpoolctl",)

    @property
    def _holds_rows(self) -> bool:
        """It stores every id, and who logged what."""
        return True

    def _summarise_lists(self, found: pd.DataFrame) -> dict[str, Any]:
        order = self._parts.list_ranking
        popularity = order.popularity
        listed = lists.positions(order.items, found["item"].to_numpy())
        users_of_listed = np.append(popularity, 0)[listed]  # an item may have come after the fit
        if self._parts.order:
            goal = "picked"
        elif self._record.goal:
            goal = self._record.goal
        elif self._record.kind is Feedback.POSITIVES:
            goal = "picked"
        else:
            goal = "liked"
        return {
            "goal": goal,
            "coverage": len(np.unique(listed[listed >= 0])) / len(popularity),
            "popularity": float(users_of_listed.sum() / max(1, len(listed)) / popularity.mean()),
        }

    def _recommend_columns(
        self, column: str, users: list[str], k: int | None
    ) -> Mapping[str, np.ndarray] | None:
        self._require_own_scores()
        parts = self._parts
        if k is None:
            k = DEFAULT_K
        if k < 1 or parts.reads_requests or column not in ("user", self._record.columns["user"]):
            return None
        ids = np.array(users, object)
        candidates = None
        if parts.available is not None:
            candidates = np.flatnonzero(parts.available)
        options = lists.ListOptions(
            k,
            candidates,
            keep_seen=parts.record.offers_again,
            exploration=Exploration.of(self._explore),
        )
        columns, _ = lists.top_lists(parts.list_ranking, parts.scores, ids, options)
        return columns

    def _with_catalogue(self, item_features: Source) -> Self:
        return type(self)(with_catalogue(self._parts, item_features), self._explore)

    def _exploring(self, share: float) -> Self:
        Exploration.of(share)
        return type(self)(self._parts, share)

    def _answer(self, request: pd.DataFrame) -> pd.DataFrame:
        return self._answer_with_options(request, {})

    def _answer_with_options(
        self, request: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> pd.DataFrame:
        return answers.answer(self, self._parts, request, options)

    def _signature(self) -> tuple[list[Field], list[Field]]:
        return answers.signature(self._parts)

    def _stored(self) -> Stored:
        return self._parts.stored()

    @classmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        return cls(RecommenderParts.restored(manifest, arrays))


def parts_of(model: Recommender) -> RecommenderParts:
    """For unskew's own use. As an attribute of the model, it would be part of the public API."""
    return model._parts
