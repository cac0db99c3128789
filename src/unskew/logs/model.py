"""A fitted recommender, whichever method made it."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.core import storage
from unskew.core.model import FALLBACK, SCORE, Field, Model, Record, Stored
from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, read_table
from unskew.io.conventions import Conventions
from unskew.io.threshold import Threshold
from unskew.io.times import DateOrder, read_times
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback, Goal
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.readers.features import Descriptions
from unskew.logs.readers.history import ANONYMOUS, History, NewRows, read_history
from unskew.logs.scorers.base import FromHistories, Scorer
from unskew.logs.scorers.time_effects import TimeEffects
from unskew.logs.serving import lists
from unskew.logs.serving.item_table import ItemTable
from unskew.logs.serving.ranking import Ranking
from unskew.logs.serving.requests import (
    USUAL_K,
    ListRequest,
    require_servable,
    require_short,
    users_and_k,
)
from unskew.logs.serving.selection import Ids, ItemsByUser, Selection

logger = logging.getLogger(__name__)

_BY_ROLE: dict[str, Column] = {"user": "user", "item": "item"}


class RecommenderRecord(Record):
    kind: Feedback
    positive: str | None
    columns: dict[str, Column] = _BY_ROLE
    """The user's and the item's, and any others that a history must have."""
    profile: LogProfile
    described: tuple[int, int] = 0, 0
    """How many of the last users, and of the last items, are known by their features alone."""
    dates: DateOrder | None = None
    conventions: Conventions = Conventions()
    """How the log marked gaps and wrote decimals."""
    goal: Goal | None = None
    """The question that the order of its scores answers."""
    picks_positive: str | None = None
    """Which labels count as liked in the order of the lists, if that is not the order of scores."""


class Recommender(Model):
    """With the rating task a score is on the label's scale. With debiasing it is a probability,
    except that the list methods and logs of positives give a score that only ranks.
    """

    _record: RecommenderRecord
    _picks: Ranking | None = None
    """Sets the order of the lists, if the scores do not."""
    _item_table: ItemTable | None = None
    _time_effects: TimeEffects | None = None

    def __init__(
        self,
        record: RecommenderRecord,
        users: Vocabulary,
        items: Vocabulary,
        scorer: Scorer,
        seen: sparse.csr_array,
        extras: dict[str, np.ndarray],
    ) -> None:
        self._record, self._users, self._items = record, users, items
        self._scorer, self._seen, self._extras = scorer, seen, extras

    def __repr__(self) -> str:
        return f"<Model {self.method}: {len(self._users):,} users, {len(self._items):,} items>"

    def predict(
        self, rows: Source, *, interval: bool = False, history: History | None = None
    ) -> pd.DataFrame:
        """One row out for each row in, in order: the two id columns, `score` and `fallback`.

        `fallback` is true where the user or the item has no rows, in training or in `history`,
        and for a user whose history has no item that the model knows.
        """
        table, columns = self._read_pairs(rows)
        ids = {role: table.ids(role) for role in columns}
        scored = self._scored(self._ranking, ids["user"], ids["item"], interval)
        if history is not None:
            new = self._read_history(history, ids["user"].unique().tolist())
            if new.rows:
                folded = self._ranking.adding(new.rows, self.method)
                theirs = folded.users.encode(ids["user"]) != UNKNOWN
                again = self._scored(folded, ids["user"][theirs], ids["item"][theirs], interval)
                for name, values in again.items():
                    scored[name][theirs] = values
            scored["fallback"] |= ids["user"].isin(new.unheeded)
        if self._time_effects and "time" in table.columns:
            self._shift(scored, self._time_effects, table)
        out = pd.DataFrame(index=rows.index if isinstance(rows, pd.DataFrame) else None)
        for role, column in columns.items():
            keeps_its_name = isinstance(column, str) and column not in scored
            out[column if keeps_its_name else role] = np.asarray(ids[role], dtype=object)
        return out.assign(**scored)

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
        explain: bool = False,
        device: str = "cpu",
    ) -> pd.DataFrame:
        table = self._table(item_features, needed=bool(where or show))
        wishes = self._wishes(k, items, exclude, where, table, keep_seen, explain, device)
        order = self._order
        ids = None if users is None else self._selection.users(users)
        new = None
        if history is not None:
            new = self._read_history(history, [] if ids is None else ids.tolist())
        if ids is None:
            ids = (new.users.ids if new else order.users.ids[: order.trained[0]]).to_numpy()
        lists.require_memory_for(wishes, ids, len(order.items))
        if new and new.rows:
            found = self._lists_with(new.rows, ids, wishes)
        else:
            found = pd.DataFrame(lists.lists(order, self._ranking, ids, wishes)[0])
        if new:
            found["fallback"] |= found["user"].isin(new.unheeded)
        self._warn_of_empty_lists(found, len(ids), wishes)
        return table.beside(found, "item", show) if table and show else found

    def similar(
        self,
        items: Ids | None = None,
        k: int = 10,
        *,
        show: str | Sequence[str] = (),
        item_features: Source | None = None,
    ) -> pd.DataFrame:
        from unskew.logs.serving.vectors import similar

        lists.require_k(k)
        order, table = self._order, self._table(item_features, needed=bool(show))
        wanted = np.arange(len(order.items))
        if items is not None:
            wanted = self._selection.items(items, "--items")
        lists.require_memory(len(wanted), min(k, len(order.items)), "--items")
        found = similar(order, wanted, k)
        return table.beside(found, "similar", show) if table else found

    def export(self, folder: str | os.PathLike[str]) -> None:
        from unskew.logs.serving.vectors import export

        export(self._order, Path(folder))

    @property
    def _ranking(self) -> Ranking:
        return Ranking(self._users, self._items, self._scorer, self._seen, self._trained)

    @property
    def _order(self) -> Ranking:
        return self._picks or self._ranking

    @property
    def _selection(self) -> Selection:
        return Selection(self._record.columns, self._users, self._order.items)

    @property
    def _trained(self) -> tuple[int, int]:
        """How many users and items have rows. They come first."""
        users, items = self._record.described
        return len(self._users) - users, len(self._items) - items

    @property
    def _libraries(self) -> tuple[str, ...]:  # type: ignore[override]
        return "threadpoolctl", *["lightgbm"] * isinstance(self._order.scorer, FromHistories)

    @property
    def _holds_rows(self) -> bool:
        """It stores every id, and who logged what."""
        return True

    def _read_pairs(self, rows: Source) -> tuple[Table, dict[str, Column]]:
        """By the names that training had, or else as `user` and `item`."""
        columns = {role: self._record.columns[role] for role in _BY_ROLE}
        when = {"time": self._time_column} if self._time_effects else {}
        try:
            return read_table(rows, columns | when, when), columns
        except DataError:
            with suppress(DataError):
                return read_table(rows, _BY_ROLE | when, when), _BY_ROLE
            raise

    @property
    def _time_column(self) -> Column:
        """By its header only: rows to score need not have the log's layout."""
        column = self._record.columns.get("time")
        return column if isinstance(column, str) else "time"

    def _shift(self, scored: dict[str, np.ndarray], effects: TimeEffects, table: Table) -> None:
        times, blank = np.full(len(table.frame), np.nan), table.gaps("time")
        if not blank.all():
            times[~blank] = read_times(
                replace(table, frame=table.frame[~blank]), self._record.dates
            )[0]
        pairs = self._users.encode(table.ids("user")), self._items.encode(table.ids("item"))
        shifts, scale = effects(*pairs, times), self._record.profile.targets
        for name in scored.keys() - {"fallback"}:
            scored[name] = (scored[name] + shifts).clip(scale.minimum, scale.maximum)

    def _wishes(
        self,
        k: int,
        items: Ids | None,
        exclude: Ids | None,
        where: Mapping[str, object] | None,
        table: ItemTable | None,
        keep_seen: bool = False,
        explain: bool = False,
        device: str = "cpu",
    ) -> lists.Wishes:
        lists.require_k(k)
        known = self._order.items
        wanted, unwanted = [], None
        allowed_by_user = excluded_by_user = None
        if items is not None:
            allowed = self._selection.items_by_user(items, "--items")
            if isinstance(allowed, ItemsByUser):
                allowed_by_user = allowed
            else:
                wanted.append(allowed)
        if exclude is not None:
            excluded = self._selection.items_by_user(exclude, "--exclude")
            if isinstance(excluded, ItemsByUser):
                excluded_by_user = excluded
            else:
                unwanted = excluded
        if table and where:
            matching = lists.positions(known, table.matching(where))
            wanted.append(matching[matching != UNKNOWN])
        candidates = lists.candidates(len(known), wanted, unwanted)
        return lists.Wishes(
            k, candidates, allowed_by_user, excluded_by_user, keep_seen, explain, device
        )

    def _warn_of_empty_lists(self, found: pd.DataFrame, asked: int, wishes: lists.Wishes) -> None:
        if wishes.candidates is not None and not len(wishes.candidates):
            logger.warning("No item that the model knows meets all the conditions.")
        elif lacking := asked - np.sum(found["rank"].to_numpy() == 1):
            hint = "" if wishes.keep_seen else " --keep-seen allows repeats."
            logger.warning("Users with no item left get no list: %d.%s", lacking, hint)

    def _read_history(self, history: History, asked: Sequence[str]) -> NewRows:
        record = self._record
        as_logged = record.columns, record.kind, record.positive, self._items, record.dates
        best_rating = record.profile.targets.maximum
        return read_history(history, asked, *as_logged, best_rating, record.conventions)

    def _lists_with(
        self, rows: Interactions, ids: np.ndarray, wishes: lists.Wishes
    ) -> pd.DataFrame:
        """The lists of these users, some of whom have new rows."""
        order = scores = self._ranking.adding(rows, self.method)
        if self._picks:
            rows = rows[self._picks.items.encode(rows.items) != UNKNOWN]
            if rows.positive is None and self._record.picks_positive:
                rows = replace(rows, positive=Threshold.parse(self._record.picks_positive))
            order = self._picks.adding(rows, self.method, scores.users)
        theirs = lists.positions(scores.users, ids) != UNKNOWN
        groups = [((self._order, self._ranking), ~theirs), ((order, scores), theirs)]
        parts = []
        for rankings, wanted in groups:
            columns, row = lists.lists(*rankings, ids[wanted], wishes)
            parts.append(pd.DataFrame(columns, np.flatnonzero(wanted)[row]))
        return pd.concat(parts).sort_index(kind="stable", ignore_index=True)

    def _scored(
        self, ranking: Ranking, users: pd.Categorical, items: pd.Categorical, interval: bool
    ) -> dict[str, np.ndarray]:
        pairs = ranking.users.encode(users), ranking.items.encode(items)
        scored = {"score": ranking.scorer(*pairs), "fallback": ranking.lacks_rows(*pairs)}
        if interval:
            source = ranking.scorer
            if not (isinstance(source, FromHistories) and source.is_a_blend):
                source = ranking.posterior(f"A model of {self.method} gives no intervals")
            scored["low"], scored["high"] = source.interval(*pairs, around=scored["score"])
        return scored

    def _table(self, given: Source | None, needed: bool) -> ItemTable | None:
        if not needed:
            return None
        if given is None and self._item_table is None:
            raise ConfigError(
                "The model has no item features to show or to filter by. Give --item-features "
                "FILE, with the item ids in its first column."
            )
        if given is None:
            return self._item_table
        items = self._order.items, self._record.columns["item"]
        return ItemTable(Descriptions.read(given, "item", *items).as_written())

    def _describe(self, found: pd.DataFrame) -> dict[str, Any]:
        order = self._order
        popularity = np.bincount(order.seen.indices, minlength=len(order.items))
        listed = lists.positions(order.items, found["item"].to_numpy())
        usual = "picked" if self._record.kind is Feedback.POSITIVES else "liked"
        return {
            "goal": "picked" if self._picks else self._record.goal or usual,
            "coverage": len(np.unique(listed)) / len(popularity),
            "popularity": float(popularity[listed].sum() / max(1, len(listed)) / popularity.mean()),
        }

    def _usual_lists(
        self, column: str, users: list[str], k: int | None
    ) -> Mapping[str, np.ndarray] | None:
        k = USUAL_K if k is None else k
        if k < 1 or column not in ("user", self._record.columns["user"]):
            return None
        scores = self._ranking
        order = self._picks or scores
        return lists.lists(order, scores, np.array(users, object), lists.Wishes(k))[0]

    def _answer(self, request: pd.DataFrame) -> pd.DataFrame:
        """As `predict`. But rows that name no items ask for each user's top `k`."""
        return self._answer_with(request, {})

    def _answer_with(
        self, request: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> pd.DataFrame:
        asked = ListRequest.parse(options, "The request")
        names = set() if request is None else {str(name).casefold() for name in request}
        user, item = own = self._request_columns
        when = {"time": self._time_column} if self._time_effects else {}
        if user.casefold() not in names and "user" in names:
            user, item = _BY_ROLE
        if asked.similar is not None:
            asked.only("similar", "k", "show", why="beside 'similar'")
            require_servable(len(asked.similar), asked.k or USUAL_K, len(self._items))
            return self.similar(asked.similar, asked.k or USUAL_K, show=asked.show)
        if request is not None and (item.casefold() in names or names - {user.casefold(), "k"}):
            asked.only("history", why="where the rows name items to score")
            table = read_table(request, {"user": user, "item": item} | when, when)
            history = asked.rows(*own, list(table.ids("user").unique()))
            stored = {role: str(self._record.columns[role]) for role in _BY_ROLE} | when
            scores = self.predict(table.frame.rename(columns=stored), history=history)
            return scores.rename(columns=dict(zip(own, (user, item), strict=True)))
        users, k = (None, None) if request is None else users_and_k(request, user)
        if users is None and asked.history is None:
            raise DataError("The request names no users. Give a table of them, or a 'history'.")
        require_short(users or ())
        history = asked.rows(*own, users)
        k = next(count for count in (asked.k, k, USUAL_K) if count is not None)
        require_servable(len(users or asked.users_in_history(own[0])), k, len(self._items))
        return self.recommend(
            users or (None if history is not None else [ANONYMOUS]),
            k,
            history=history,
            **asked.model_dump(exclude={"k", "history", "similar"}),
        )

    def _signature(self) -> tuple[list[Field], list[Field]]:
        ids = [Field(name, required=False) for name in {*self._request_columns, *_BY_ROLE}]
        ids += [Field(str(self._time_column), required=False)] if self._time_effects else []
        answer = [*map(Field, self._request_columns), SCORE, FALLBACK]
        return [*sorted(ids, reverse=True), Field("k", "long", required=False)], answer

    @property
    def _request_columns(self) -> tuple[str, str]:
        """A request has no order of columns, so a role given by position goes by its name."""
        columns = self._record.columns
        user, item = (name if isinstance(name := columns[r], str) else r for r in _BY_ROLE)
        return user, item

    def _stored(self) -> Stored:
        metadata, arrays = self._ranking.stored()
        arrays |= storage.grouped("extras", self._extras)
        if self._picks:
            theirs, more = self._picks.stored()
            metadata |= {"picks": theirs | {"described": self._picks.described}}
            arrays |= storage.grouped("picks", more)
        if self._item_table:
            arrays |= storage.grouped("item_table", self._item_table.stored())
        if self._time_effects:
            arrays |= storage.grouped("time_effects", self._time_effects.stored())
        return metadata, arrays

    @classmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        record = RecommenderRecord.model_validate(manifest)
        own = Ranking.restored(manifest, arrays, record.described)
        extras = storage.under("extras", arrays)
        model = cls(record, own.users, own.items, own.scorer, own.seen, extras)
        if picks := manifest.get("picks"):
            theirs = storage.under("picks", arrays)
            model._picks = Ranking.restored(picks, theirs, picks["described"])
        if columns := storage.under("item_table", arrays):
            model._item_table = ItemTable.restored(columns)
        if effects := storage.under("time_effects", arrays):
            model._time_effects = TimeEffects.restored(effects)
        return model
