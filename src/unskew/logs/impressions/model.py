"""A recommender that was fitted net of position, reads a request's context, or has no users."""

import logging
import os
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from unskew.core import storage
from unskew.core.model import Field, Stored
from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, first_rows, read_table
from unskew.logs.data import requests
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.requests import Levels
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.impressions.effects import Effects, on_their_scale
from unskew.logs.impressions.position import Examination
from unskew.logs.model import Recommender
from unskew.logs.readers.history import History
from unskew.logs.scorers.base import Adjustable, Ranker, Scorer
from unskew.logs.serving.ranking import Ranking
from unskew.logs.serving.requests import USUAL_K, ListRequest, require_servable

if TYPE_CHECKING:
    from torch import Tensor

log = logging.getLogger(__name__)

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
            return {role: np.asarray(columns[role]) for role in requests.roles_of(levels)}
        written, roles = requests.as_written(columns, levels), requests.roles_of(self.levels)
        if not written.columns.isin(self.levels).any():
            return dict.fromkeys(roles, np.full(rows, np.nan))
        return requests.read_context(read_table(written, roles, optional=roles), self.levels)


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
            columns = requests.read_context(table, self._impressions.levels)
            scorer = self._in_context(self._scorer, each, columns)
            for name in out.columns[2:].intersection(["score", "low", "high"]):
                out[name] = scorer.moved(out[name].to_numpy(), each, self._items.encode(items))
        out.index = rows.index if isinstance(rows, pd.DataFrame) else out.index
        return out.iloc[:, 1:] if self._impressions.anonymous else out

    def recommend(
        self,
        users: "Iterable[object] | Source | None" = None,
        k: int = 10,
        items: Iterable[object] | None = None,
        **wishes: Any,
    ) -> pd.DataFrame:
        """As for any recommender. `users` may also be a table of requests, with their context.

        Each request gets a list, beside its context. Without user ids, `request` counts them.
        """
        own, given = self._impressions, _as_table(users, self._impressions.anonymous)
        if own.anonymous:
            self._require_users_for(wishes.get("history"))
            wishes["keep_seen"] = True
        if given is None or not own.levels:
            if own.effects:
                log.warning(
                    "With no %s, these lists are for the usual context.", " or ".join(own.levels)
                )
            found = super().recommend(None if own.anonymous else users, k, items, **wishes)  # type: ignore[arg-type]
            return (
                found.assign(user=1).rename(columns={"user": "request"}) if own.anonymous else found
            )
        if wishes.get("explain"):
            raise ConfigError(
                "--explain names a logged item, and cannot speak for a context. Omit it."
            )
        table = self._read(given)
        if not own.anonymous:
            table.refuse("user", table.gaps("user"), "an id")
            table = replace(table, frame=table.frame.drop_duplicates())
        ids, columns = self._users_in(table), requests.read_context(table, own.levels)
        rankings, history = [self._ranking], wishes.pop("history", None)
        if history is not None:
            rankings.append(self._ranking.adding(self._read_history(history), self.method))
        latest = (rankings[-1].users.encode(ids) != UNKNOWN) * (len(rankings) - 1)
        parts = []
        for number in np.unique(latest):
            at = np.flatnonzero(latest == number)
            parts.append(
                self._lists(rankings[number], ids, columns, at, k=k, items=items, **wishes)
            )
        found = pd.concat(parts).sort_index(kind="stable")
        who = (
            {"request": found.index + 1}
            if own.anonymous
            else {"user": np.asarray(ids)[found.index]}
        )
        context = {
            header: table.frame[role].to_numpy()[found.index]
            for role, header in requests.roles_of(own.levels).items()
            if header not in (*found, *who)
        }
        return pd.DataFrame(who | context | {name: found[name].to_numpy() for name in found})

    def _lists(
        self, ranking: Ranking, ids: pd.Categorical, columns: Columns, at: np.ndarray, **wishes: Any
    ) -> pd.DataFrame:
        """For the requests `at`, indexed by them. A copy of the model takes each for a user."""
        users, names = ranking.users.encode(ids[at]), at.astype(str).tolist()
        asked = copy(self)
        asked._users, asked._seen = Vocabulary(names), ranking.seen[np.append(users, UNKNOWN)]
        asked._scorer = self._in_context(
            ranking.scorer, users, {r: c[at] for r, c in columns.items()}
        )
        found = Recommender.recommend(asked, names, **wishes)
        found.index = pd.Index(found.pop("user").to_numpy().astype(int))
        pairs = users[np.searchsorted(at, found.index)], self._items.ids.get_indexer(found["item"])
        return found.assign(fallback=ranking.lacks_rows(*pairs))

    @property
    def _reads_requests(self) -> bool:
        return bool(self._impressions.levels or self._impressions.anonymous)

    def _require_users_for(self, history: object) -> None:
        if history is not None and self._impressions.anonymous:
            raise ConfigError("This model learnt from no user ids, so it has no use for --history.")

    def _read(self, rows: Source, *more: str) -> Table:
        """The user, the context and further roles. Ids go by their names in training, or roles."""
        roles = (*more, *["user"] * (not self._impressions.anonymous))
        context = requests.roles_of(self._impressions.levels)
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
        return requests.anyone(len(table.frame)) if anonymous else table.ids("user")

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
        users = requests.anyone(len(rows)) if self._impressions.anonymous else rows["user"]
        items = self._items.encode(pd.Categorical(rows["item"]))
        scores = self._scorer(self._users.encode(pd.Categorical(users)), items)
        return self._as_shown(scores, rows, levels)

    def _mark_seen(self, rows: Interactions) -> None:
        """With the rows that were never looked at, too."""
        pairs = self._users.encode(rows.users), self._items.encode(rows.items)
        entries = np.ones(len(rows), np.bool_), pairs
        self._seen = sparse.coo_array(entries, self._seen.shape).tocsr()

    def _listed_in(self, file: Path, role: str) -> Any:
        """A file of users is one of requests, if it has any of their columns."""
        own = self._impressions
        if role == "user" and own.levels:
            headers = {header.strip().casefold() for header in first_rows(file)}
            if own.anonymous or headers & set(map(str.casefold, own.levels)):
                return file
        return super()._listed_in(file, role)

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


def _as_table(users: Any, anonymous: bool) -> Source | None:
    """The requests, if `users` is a table, a path, one request as a dict, or a list of those."""
    if isinstance(users, Mapping):
        return pd.DataFrame(users if any(map(np.ndim, users.values())) else [users])
    if isinstance(users, list | tuple) and users and isinstance(users[0], Mapping):
        return pd.DataFrame(users)
    if isinstance(users, os.PathLike) or hasattr(users, "columns"):
        return users
    if anonymous and isinstance(users, str):
        return users
    if anonymous and users is not None:
        raise ConfigError("This model knows no users. Give a table of requests with their context.")
    return None
