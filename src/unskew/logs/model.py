"""A fitted recommender, whichever method made it."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.core import storage
from unskew.core.model import FALLBACK, SCORE, Field, Model, Record, Stored
from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, Table, read_ids, read_table
from unskew.io.ids import as_ids
from unskew.logs import scorers
from unskew.logs.data.observations import Feedback
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.readers.history import read_history
from unskew.logs.scorers.base import Scorer
from unskew.logs.scorers.posterior import Posterior

log = logging.getLogger(__name__)

_BY_ROLE: dict[str, Column] = {"user": "user", "item": "item"}
_USUAL_K = 10


class RecommenderRecord(Record):
    kind: Feedback
    positive: str | None
    columns: dict[str, Column] = _BY_ROLE
    """The user's and the item's, and any that hold the label or the conversion."""
    profile: LogProfile
    described: tuple[int, int] = 0, 0
    """How many of the last users, and of the last items, are known by their features alone."""


class Recommender(Model):
    """With the rating task a score is on the label's scale. With debiasing it is a probability,
    except that `popular`, `ease` and logs of positives give a score that only ranks.
    """

    _record: RecommenderRecord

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
        self, rows: Source, *, interval: bool = False, history: Source | None = None
    ) -> pd.DataFrame:
        """One row out for each row in, in order: the two id columns, `score` and `fallback`.

        `fallback` is true where the user or the item has no rows, in training or in `history`.
        """
        table, columns = self._read_pairs(rows)
        ids = {role: table.ids(role) for role in columns}
        scored = self._scored(ids["user"], ids["item"], interval)
        if folded := self._folded(history):
            theirs = folded._users.encode(ids["user"]) != UNKNOWN
            again = folded._scored(ids["user"][theirs], ids["item"][theirs], interval)
            for name, values in again.items():
                scored[name][theirs] = values
        out = pd.DataFrame(index=rows.index if isinstance(rows, pd.DataFrame) else None)
        for role, column in columns.items():
            keeps_its_name = isinstance(column, str) and column not in scored
            out[column if keeps_its_name else role] = np.asarray(ids[role], dtype=object)
        return out.assign(**scored)

    def recommend(
        self,
        users: Iterable[object] | None = None,
        k: int = 10,
        items: Iterable[object] | None = None,
        *,
        history: Source | None = None,
    ) -> pd.DataFrame:
        if k < 1:
            raise ConfigError(f"k is {k}. Ask for at least one item.")
        folded = self._folded(history)
        usual = folded or self
        ids = _listed(usual._users.ids[: usual._trained[0]] if users is None else users, "users")
        candidates = None if items is None else self._candidates(items)
        if not folded:
            return self._lists(ids, np.arange(len(ids)), k, candidates).reset_index(drop=True)
        theirs = folded._users.encode(ids) != UNKNOWN
        groups = (self, np.flatnonzero(~theirs)), (folded, np.flatnonzero(theirs))
        lists = pd.concat(model._lists(ids, wanted, k, candidates) for model, wanted in groups)
        return lists.sort_index(kind="stable").reset_index(drop=True)

    def _read_pairs(self, rows: Source) -> tuple[Table, dict[str, Column]]:
        """By the names that training had, or else as `user` and `item`."""
        columns = {role: self._record.columns[role] for role in _BY_ROLE}
        try:
            return read_table(rows, columns), columns
        except DataError:
            with suppress(DataError):
                return read_table(rows, _BY_ROLE), _BY_ROLE
            raise

    def _recommend_files(
        self, k: int, users: Path | None, items: Path | None, history: Path | None
    ) -> tuple[pd.DataFrame, dict[str, float]]:
        wanted, allowed = (
            read_ids(file, role, self._record.columns[role]) if file else None
            for role, file in (("user", users), ("item", items))
        )
        lists = self.recommend(wanted, k, allowed, history=history)
        popularity = np.bincount(self._seen.indices, minlength=len(self._items))
        listed = self._items.encode(as_ids(lists["item"]))
        return lists, {
            "coverage": len(np.unique(listed)) / len(popularity),
            "popularity": float(popularity[listed].sum() / max(1, len(listed)) / popularity.mean()),
        }

    def _answer(self, request: pd.DataFrame) -> pd.DataFrame:
        """As `predict`. But rows that name no items ask for each user's top `k`."""
        names = {str(name).casefold() for name in request}
        user, item = self._request_columns
        if user.casefold() not in names and "user" in names:
            user, item = _BY_ROLE
        if item.casefold() in names or names - {user.casefold(), "k"}:
            table = read_table(request, {"user": user, "item": item})
            own = [str(self._record.columns[role]) for role in _BY_ROLE]
            scores = self.predict(table.frame.set_axis(own, axis=1))
            return scores.rename(
                columns=dict(zip(self._request_columns, (user, item), strict=True))
            )
        table = read_table(request, {"user": user, "k": "k"}, optional=["k"])
        ks = set(table.numbers("k")) if "k" in table.columns else set()
        if len(ks) > 1 or any(k % 1 for k in ks):
            raise DataError("The column k must hold one whole number, the same in every row.")
        return self.recommend(table.ids("user").unique(), int(next(iter(ks), _USUAL_K)))

    def _signature(self) -> tuple[list[Field], list[Field]]:
        ids = [Field(name, required=False) for name in {*self._request_columns, *_BY_ROLE}]
        answer = [*map(Field, self._request_columns), SCORE, FALLBACK]
        return [*sorted(ids, reverse=True), Field("k", "long", required=False)], answer

    @property
    def _request_columns(self) -> list[str]:
        """A request has no order of columns, so a role given by position goes by its name."""
        columns = self._record.columns
        return [name if isinstance(name := columns[role], str) else role for role in _BY_ROLE]

    @property
    def _trained(self) -> tuple[int, int]:
        """How many users and items have rows. They come first."""
        users, items = self._record.described
        return len(self._users) - users, len(self._items) - items

    def _lacks_rows(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        unknown = (users == UNKNOWN) | (items == UNKNOWN)
        return unknown | (users >= self._trained[0]) | (items >= self._trained[1])

    def _scored(
        self, user_ids: pd.Categorical, item_ids: pd.Categorical, interval: bool
    ) -> dict[str, np.ndarray]:
        pairs = self._users.encode(user_ids), self._items.encode(item_ids)
        scored = {"score": self._scorer(*pairs), "fallback": self._lacks_rows(*pairs)}
        if interval:
            posterior = self._posterior("gives no intervals")
            scored["low"], scored["high"] = posterior.interval(*pairs, around=scored["score"])
        return scored

    def _lists(
        self, ids: pd.Categorical, wanted: np.ndarray, k: int, candidates: np.ndarray | None
    ) -> pd.DataFrame:
        """The top items of `ids[wanted]`, indexed by the user's place in `ids`."""
        from unskew.logs.top_n import top_n  # the only part of scoring that needs torch

        codes = self._users.encode(ids[wanted])
        best, filled = top_n(self._scorer, self._seen, codes, k, candidates)
        row, place = filled.nonzero()
        lists = {
            "user": np.asarray(ids[wanted], dtype=object)[row],
            "rank": place + 1,
            "item": self._items.ids[best[filled]],
            "score": self._scorer(codes[row], best[filled]),
            "fallback": self._lacks_rows(codes[row], best[filled]),
        }
        return pd.DataFrame(lists, index=wanted[row])

    def _posterior(self, otherwise: str) -> Posterior:
        if isinstance(posterior := self._scorer.leading, Posterior):
            return posterior
        raise ConfigError(f"A model of {self.method} {otherwise}. Fit one with bayes or auto.")

    def _folded(self, history: Source | None) -> "Recommender | None":
        """A model of the history's users alone."""
        if history is None:
            return None
        posterior, record = self._posterior("cannot add users from a history"), self._record
        from unskew.logs.bayes.folding import folded

        rows = read_history(history, record.columns, record.kind, record.positive, self._items)
        users = Vocabulary.of(rows.users)
        earlier = self._users.encode(as_ids(users.ids))
        if again := np.sum((earlier != UNKNOWN) & (earlier < self._trained[0])):
            log.warning("Known users who are now scored from the history alone: %d.", again)
        pairs = users.encode(rows.users), self._items.encode(rows.items)
        shape = len(users) + 1, len(self._items)
        seen = sparse.coo_array((np.ones(len(rows), np.bool_), pairs), shape).tocsr()
        scorer = folded(posterior, earlier, *pairs, rows)
        record = record.model_copy(update={"described": (0, record.described[1])})
        seen += self._seen[np.append(earlier, UNKNOWN)]
        return Recommender(record, users, self._items, scorer, seen, {})

    def _candidates(self, items: Iterable[object]) -> np.ndarray:
        codes = self._items.encode(_listed(items, "items").unique())
        if (codes == UNKNOWN).all():
            raise DataError("The model knows none of the candidate items. Check their ids.")
        if unknown := np.sum(codes == UNKNOWN):
            log.warning("Candidates that the model has not seen are left out: %d.", unknown)
        return np.sort(codes[codes != UNKNOWN])

    def _stored(self) -> Stored:
        metadata, arrays = self._scorer.stored()
        return metadata, {
            **storage.grouped("scorer", arrays),
            **storage.grouped("extras", self._extras),
            "ids.users": storage.pack_ids(self._users.ids.tolist()),
            "ids.items": storage.pack_ids(self._items.ids.tolist()),
            "seen.starts": self._seen.indptr,
            "seen.items": self._seen.indices,
        }

    @classmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        record = RecommenderRecord.model_validate(manifest)
        scorer = scorers.restored(manifest, storage.under("scorer", arrays))
        users = Vocabulary(storage.unpack_ids(arrays["ids.users"]))
        items = Vocabulary(storage.unpack_ids(arrays["ids.items"]))
        entries = np.ones(len(arrays["seen.items"]), np.bool_)
        seen = sparse.csr_array(
            (entries, arrays["seen.items"], arrays["seen.starts"]), (len(users) + 1, len(items))
        )
        return cls(record, users, items, scorer, seen, storage.under("extras", arrays))


def _listed(names: Iterable[object], what: str) -> pd.Categorical:
    ids = as_ids(pd.Series([names] if isinstance(names, str) else list(names), dtype=object))
    if "" in ids:
        raise DataError(f"The list of {what} has a blank. Remove it.")
    return ids
