"""A fitted recommender, whichever method made it."""

import logging
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from unskew.data.interactions import as_ids
from unskew.data.observations import Kind
from unskew.data.profile import Profile
from unskew.data.vocabulary import UNKNOWN, Vocabulary
from unskew.errors import ConfigError, DataError
from unskew.models import scorers, storage
from unskew.models.model import Model, Record, Stored
from unskew.models.scorers import Scorer
from unskew.readers.tables import Column, Source, read_table

log = logging.getLogger(__name__)


class PairRecord(Record):
    kind: Kind
    positive: str | None
    columns: dict[str, Column] = Field({"user": "user", "item": "item"})
    profile: Profile


class PairModel(Model):
    """With the rating task a score is on the label's scale. With debiasing it is a probability,
    except that `popular`, `ease` and logs of positives give a score that only ranks.
    """

    _record: PairRecord

    def __init__(
        self,
        record: PairRecord,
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

    def predict(self, rows: Source) -> pd.DataFrame:
        """One row out for each row in, in order: the two id columns, `score` and `fallback`.

        `fallback` is true where the user or the item was not seen in training.
        """
        table = read_table(rows, self._record.columns)
        ids = {role: table.ids(role) for role in ("user", "item")}
        users, items = self._users.encode(ids["user"]), self._items.encode(ids["item"])
        out = pd.DataFrame(index=rows.index if isinstance(rows, pd.DataFrame) else None)
        for role, column in self._record.columns.items():
            keeps_its_name = isinstance(column, str) and column not in ("score", "fallback")
            out[column if keeps_its_name else role] = np.asarray(ids[role], dtype=object)
        fallback = (users == UNKNOWN) | (items == UNKNOWN)
        return out.assign(score=self._scorer(users, items), fallback=fallback)

    def recommend(
        self,
        users: Iterable[object] | None = None,
        k: int = 10,
        items: Iterable[object] | None = None,
    ) -> pd.DataFrame:
        from unskew.models.pairs.top_n import top_n  # the only part of scoring that needs torch

        if k < 1:
            raise ConfigError(f"k is {k}. Ask for at least one item.")
        ids = _listed(self._users.ids if users is None else users, "users")
        candidates = None if items is None else self._candidates(items)
        codes = self._users.encode(ids)
        best, filled = top_n(self._scorer, self._seen, codes, k, candidates)
        row, place = filled.nonzero()
        return pd.DataFrame(
            {
                "user": np.asarray(ids, dtype=object)[row],
                "rank": place + 1,
                "item": self._items.ids[best[filled]],
                "score": self._scorer(codes[row], best[filled]),
                "fallback": codes[row] == UNKNOWN,
            }
        )

    def _candidates(self, items: Iterable[object]) -> np.ndarray:
        codes = self._items.encode(_listed(items, "items").unique())
        if (codes == UNKNOWN).all():
            raise DataError("The model knows none of the candidate items. Check their ids.")
        if unknown := np.sum(codes == UNKNOWN):
            log.warning("Candidates that the model has not seen are left out: %d.", unknown)
        return np.sort(codes[codes != UNKNOWN])

    def _stored(self) -> Stored:
        facts, arrays = self._scorer.stored()
        return facts, {
            **storage.grouped("scorer", arrays),
            **storage.grouped("extras", self._extras),
            "ids.users": storage.pack_ids(self._users.ids.tolist()),
            "ids.items": storage.pack_ids(self._items.ids.tolist()),
            "seen.starts": self._seen.indptr,
            "seen.items": self._seen.indices,
        }

    @classmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        record = PairRecord.model_validate(manifest)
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


def reach_of(model: PairModel, lists: pd.DataFrame) -> dict[str, float]:
    """How much of the catalogue some recommendations cover, and how popular their items are."""
    users = np.bincount(model._seen.indices, minlength=len(model._items))
    listed = model._items.encode(as_ids(lists["item"]))
    return {
        "coverage": len(np.unique(listed)) / len(users),
        "popularity": float(users[listed].sum() / max(1, len(listed)) / users.mean()),
    }
