"""A recommender that was fitted net of position, reads a request's context, or has no users."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse
from scipy.special import expit

from unskew.core import storage
from unskew.core.model import Field, Stored
from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, first_rows, read_table
from unskew.logs.context.effects import Effects, on_their_scale
from unskew.logs.data import context_columns
from unskew.logs.data.context_columns import Levels
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.model import Recommender
from unskew.logs.position.examination import Examination
from unskew.logs.readers.history import History
from unskew.logs.scorers.base import Adjustable, Ranker, Scorer
from unskew.logs.serving import lists
from unskew.logs.serving.ranking import Ranking
from unskew.logs.serving.requests import USUAL_K, ListRequest, require_servable, require_short
from unskew.logs.serving.selection import Ids

if TYPE_CHECKING:
    from torch import Tensor

logger = logging.getLogger(__name__)

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Impressions:
    levels: Levels
    anonymous: bool
    examination: Examination | None = None
    effects: Effects | None = None

    def recoded(self, columns: Columns | pd.DataFrame, levels: Levels, rows: int) -> Columns:
        """Context that was read with another data set's levels, under this model's."""
        if levels == self.levels:
            return {role: np.asarray(columns[role]) for role in context_columns.roles_of(levels)}
        written, roles = (
            context_columns.as_written(columns, levels),
            context_columns.roles_of(self.levels),
        )
        if not written.columns.isin(self.levels).any():
            return dict.fromkeys(roles, np.full(rows, np.nan))
        return context_columns.read_context(read_table(written, roles, optional=roles), self.levels)


@dataclass(frozen=True, eq=False)
class InContext(Scorer):
    """Its users are requests: each a user of `base`, and a context."""

    base: Scorer
    users: np.ndarray
    columns: Columns
    effects: Effects
    bounds: tuple[float, float] | None
    """Of ratings. Without them, scores are probabilities."""

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.moved(self.base(self.users[users], items), users, items)

    def moved(self, scores: np.ndarray, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        columns = {role: column[users] for role, column in self.columns.items()}
        linear = on_their_scale(scores, not self.bounds) + self.effects(columns, items)
        return linear.clip(*self.bounds) if self.bounds else expit(linear)

    def ranker(self, items: np.ndarray) -> Ranker:
        # The rankers of the other scorers give the scores themselves.
        grid = (self.base.grid if isinstance(self.base, Adjustable) else self.base.ranker)(items)

        def rank(users: np.ndarray, buffer: "Tensor") -> "Tensor":
            scores = on_their_scale(grid(self.users[users], buffer).numpy(), not self.bounds)
            buffer.numpy()[:] = scores + self.effects.grid(self.columns, users, items)
            return buffer

        return rank

    def stored(self) -> Stored:
        raise NotImplementedError("It lasts for one call. The model stores its parts.")


class ImpressionModel(Recommender):
    """A score is for the best slot. With context, each row to score must have those columns."""

    _impressions: Impressions

    @classmethod
    def around(cls, model: Recommender, impressions: Impressions) -> Self:
        wrapped = cls.__new__(cls)
        vars(wrapped).update(vars(model), _impressions=impressions)
        return wrapped

    def __repr__(self) -> str:
        if not self._impressions.anonymous:
            return super().__repr__()
        return f"<Model {self.method}: no user ids, {len(self._items):,} items>"

    def predict(
        self, rows: Source, *, interval: bool = False, history: History | None = None
    ) -> pd.DataFrame:
        if not self._reads_requests:
            return super().predict(rows, interval=interval, history=history)
        self._require_users_for(history)
        table = self._read(rows, "item")
        names = [str(self._record.columns[role]) for role in ("user", "item")]
        users, items = self._users_in(table), table.ids("item")
        pairs = pd.DataFrame(dict(zip(names, (users, items), strict=True)))
        out = super().predict(pairs, interval=interval, history=history)
        if self._impressions.effects:
            each = np.arange(len(out))
            columns = context_columns.read_context(table, self._impressions.levels)
            scorer = self._in_context(self._scorer, each, columns)
            for name in out.columns[2:].intersection(["score", "low", "high"]):
                out[name] = scorer.moved(out[name].to_numpy(), each, self._items.encode(items))
        out.index = rows.index if isinstance(rows, pd.DataFrame) else out.index
        return out.iloc[:, 1:] if self._impressions.anonymous else out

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
        """As for any recommender. `users` may also be a table of requests, with their context.

        Each request gets a list, beside its context. Without user ids, `request` counts them.
        """
        own = self._impressions
        if isinstance(users, Mapping):  # one request, or the columns of several
            several = any(map(is_list_like, users.values()))
            users = pd.DataFrame(users if several else [users])
        self._require_users_for(history)
        keep_seen = keep_seen or own.anonymous
        given = self._requests_in(users)
        if given is None or not own.levels:
            if own.effects:
                logger.warning(
                    "With no %s, these lists are for the usual context.", " or ".join(own.levels)
                )
            found = super().recommend(
                None if own.anonymous else users,
                k,
                items,
                history=history,
                exclude=exclude,
                where=where,
                show=show,
                item_features=item_features,
                keep_seen=keep_seen,
                explain=explain,
                device=device,
            )
            if own.anonymous:
                return found.assign(user=1).rename(columns={"user": "request"})
            return found
        if explain:
            raise ConfigError(
                "--explain names a logged item, and cannot speak for a context. Omit it."
            )
        features = self._table(item_features, needed=bool(where or show))
        wishes = self._wishes(k, items, exclude, where, features, keep_seen, device=device)
        table = self._read(given)
        if not own.anonymous:
            table.refuse("user", table.gaps("user"), "an id")
            table = replace(table, frame=table.frame.drop_duplicates())
        found = self._lists_in_context(table, history, wishes)
        if features and show:
            found = features.beside(found, "item", show)
        if own.anonymous:
            who = {"request": found.index + 1}
        else:
            who = {"user": np.asarray(table.ids("user"))[found.index]}
        context = {
            header: table.frame[role].to_numpy()[found.index]
            for role, header in context_columns.roles_of(own.levels).items()
            if header not in (*found, *who)
        }
        return pd.DataFrame(who | context | {name: found[name].to_numpy() for name in found})

    def _requests_in(self, users: Ids | None) -> Source | None:
        """A table of users is one of requests if it has any column of their context."""
        if users is None:
            return None
        own = self._impressions
        source = self._selection.table_in(users, "user", "--users")
        if own.anonymous and source is None:
            raise ConfigError(
                "This model knows no users. Give a table of requests with their context."
            )
        if own.anonymous or source is None:
            return source
        headers = {header.strip().casefold() for header in first_rows(source)}
        return source if headers & set(map(str.casefold, own.levels)) else None

    def _wishes(self, *arguments: Any, **keywords: Any) -> lists.Wishes:
        wishes = super()._wishes(*arguments, **keywords)
        if self._impressions.anonymous and (wishes.allowed or wishes.excluded):
            raise ConfigError(
                "This model learnt from no user ids, so --items and --exclude cannot be for one "
                "user. Remove their user column."
            )
        return wishes

    def _lists_in_context(
        self, table: Table, history: History | None, wishes: lists.Wishes
    ) -> pd.DataFrame:
        """Indexed by each request's place in the table."""
        ids = self._users_in(table)
        columns = context_columns.read_context(table, self._impressions.levels)
        lists.require_memory_for(wishes, np.asarray(ids), len(self._items))
        new = None if history is None else self._read_history(history, ids.unique().tolist())
        theirs = np.zeros(len(ids), np.bool_)
        parts = []
        if new and new.rows:
            folded = self._ranking.adding(new.rows, self.method)
            theirs = folded.users.encode(ids) != UNKNOWN
            parts.append(self._lists(folded, ids, columns, np.flatnonzero(theirs), wishes))
        parts.append(self._lists(self._ranking, ids, columns, np.flatnonzero(~theirs), wishes))
        found = pd.concat(parts).sort_index(kind="stable")
        if new:
            found["fallback"] |= ids.isin(new.unheeded)[found.index]
        self._warn_of_empty_lists(found, len(ids), wishes)
        return found

    def _lists(
        self,
        ranking: Ranking,
        ids: pd.Categorical,
        columns: Columns,
        at: np.ndarray,
        wishes: lists.Wishes,
    ) -> pd.DataFrame:
        """For the requests `at`, indexed by them. Their ranking takes each for a user."""
        users, names = ranking.users.encode(ids[at]), at.astype(str).astype(object)
        context = {role: column[at] for role, column in columns.items()}
        of_requests = replace(
            ranking,
            users=Vocabulary(names),
            scorer=self._in_context(ranking.scorer, users, context),
            seen=ranking.seen[np.append(users, UNKNOWN)],
        )
        found, row = lists.lists(of_requests, of_requests, names, wishes, np.asarray(ids[at]))
        del found["user"]
        items = lists.positions(ranking.items, found["item"])
        found["fallback"] = ranking.lacks_rows(users[row], items)
        return pd.DataFrame(found, at[row])

    @property
    def _reads_requests(self) -> bool:
        return bool(self._impressions.levels or self._impressions.anonymous)

    def _require_users_for(self, history: object) -> None:
        if history is not None and self._impressions.anonymous:
            raise ConfigError("This model learnt from no user ids, so it has no use for --history.")

    def _read(self, rows: Source, *more: str) -> Table:
        """The user, the context and further roles. Ids go by their names in training, or roles."""
        roles = (*more, *["user"] * (not self._impressions.anonymous))
        context = context_columns.roles_of(self._impressions.levels)
        own: dict[str, Column] = {role: self._record.columns[role] for role in roles}
        try:
            return read_table(rows, own | context)
        except DataError as error:
            try:
                return read_table(rows, {role: role for role in roles} | context)
            except DataError:
                raise error from None

    def _users_in(self, table: Table) -> pd.Categorical:
        anonymous = self._impressions.anonymous
        return context_columns.anyone(len(table.frame)) if anonymous else table.ids("user")

    def _in_context(self, base: Scorer, users: np.ndarray, columns: Columns) -> InContext:
        scale, effects = self._record.profile.targets, self._impressions.effects
        assert effects
        bounds = None if self._record.positive else (scale.minimum, scale.maximum)
        return InContext(base, users, columns, effects, bounds)

    def _as_shown(self, scores: np.ndarray, rows: pd.DataFrame, levels: Levels) -> np.ndarray:
        """Plain scores, moved to the slot and the context of a data set's own rows."""
        own, each = self._impressions, np.arange(len(rows))
        if own.effects:
            scorer = self._in_context(self._scorer, each, own.recoded(rows, levels, len(rows)))
            scores = scorer.moved(scores, each, self._items.encode(pd.Categorical(rows["item"])))
        return scores * own.examination(rows) if own.examination else scores

    def _held_out(self, rows: pd.DataFrame, levels: Levels) -> np.ndarray:
        """What a comparison judges: each row's expected label, where and when it was shown."""
        users = context_columns.anyone(len(rows)) if self._impressions.anonymous else rows["user"]
        items = self._items.encode(pd.Categorical(rows["item"]))
        scores = self._scorer(self._users.encode(pd.Categorical(users)), items)
        return self._as_shown(scores, rows, levels)

    def _mark_seen(self, rows: Interactions) -> None:
        """With the rows that were never looked at, too."""
        pairs = self._users.encode(rows.users), self._items.encode(rows.items)
        entries = np.ones(len(rows), np.bool_), pairs
        self._seen = sparse.coo_array(entries, self._seen.shape).tocsr()

    def _answer_with(
        self, request: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> pd.DataFrame:
        asked, own = ListRequest.parse(options, "The request"), self._impressions
        if not self._reads_requests or asked.similar is not None:
            return super()._answer_with(request, options)
        if request is None and not own.anonymous:
            return super()._answer_with(request, options)
        names = {} if request is None else {str(name).casefold(): name for name in request}
        user, item = self._request_columns
        users = None if own.anonymous else list(self._read(request).ids("user").unique())
        history = asked.rows(user, item, users)
        if names.keys() & {item.casefold(), "item"}:
            asked.only("history", why="where the rows name items to score")
            return self.predict(request, history=history)
        for odd in names.keys() - {name.casefold() for name in (user, "user", "k", *own.levels)}:
            raise DataError(
                f"The request has the column {names[odd]!r}, which the model does not read. "
                f"Remove it, or name it {item!r}."
            )
        ks = set(read_table(request, {"k": "k"}).numbers("k")) if "k" in names else {USUAL_K}
        if len(ks) > 1 or any(k % 1 for k in ks):
            raise DataError("The column k must hold one whole number, the same in every row.")
        k = int(ks.pop()) if asked.k is None else asked.k
        if request is not None:
            require_short(request.to_numpy(object).ravel())
        require_servable(1 if request is None else len(request), k, len(self._items))
        wishes = asked.model_dump(exclude={"k", "history", "similar"})
        return self.recommend(request if own.levels else None, k, history=history, **wishes)

    def _usual_lists(self, column: str, users: list[str], k: int | None) -> Any:
        return None if self._reads_requests else super()._usual_lists(column, users, k)

    def _signature(self) -> tuple[list[Field], list[Field]]:
        asked, answer = super()._signature()
        if self._impressions.anonymous:
            asked, answer = [field for field in asked if field.name != "user"], answer[1:]
        return [*asked, *(Field(name, required=False) for name in self._impressions.levels)], answer

    def _stored(self) -> Stored:
        (metadata, arrays), own = super()._stored(), self._impressions
        effects, theirs = own.effects.stored() if own.effects else (None, {})
        described = {
            "levels": list(own.levels.items()),
            "anonymous": own.anonymous,
            "examination": own.examination and own.examination.stored(),
            "effects": effects,
        }
        metadata |= {"model": "impressions", "impressions": described}
        return metadata, arrays | storage.grouped("effects", theirs)

    @classmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        model, own = super()._restored(manifest, arrays), manifest["impressions"]
        model._impressions = Impressions(
            dict(own["levels"]),
            own["anonymous"],
            own["examination"] and Examination.restored(own["examination"]),
            own["effects"] and Effects.restored(own["effects"], storage.under("effects", arrays)),
        )
        return model
