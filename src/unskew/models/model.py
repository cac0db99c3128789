"""A fitted model, whichever method made it."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError
from scipy import sparse

from unskew import __version__
from unskew.data.interactions import as_ids
from unskew.data.observations import Kind
from unskew.data.profile import Profile
from unskew.data.vocabulary import UNKNOWN, Vocabulary
from unskew.errors import ConfigError, DataError
from unskew.models import storage
from unskew.models.scorer import Scorer
from unskew.readers.tables import Column, Source, read_table

log = logging.getLogger(__name__)


class Record(BaseModel):
    """How a model was made."""

    method: str
    label: str
    """The method's name in its experiment."""
    task: str
    kind: Kind
    settings: dict[str, Any]
    seed: int
    positive: str | None
    columns: dict[str, Column] = {"user": "user", "item": "item"}
    profile: Profile
    data_digest: str
    curves: dict[str, list[float]]
    trials: list[dict[str, float]]
    """Each setting that was tried, with its validation `loss`."""
    seconds: float
    written_by: str = __version__


class Model:
    """Scores pairs of the user's own ids. `unskew.fit` and `unskew.load` make one."""

    def __init__(
        self,
        record: Record,
        users: Vocabulary,
        items: Vocabulary,
        scorer: Scorer,
        seen: sparse.csr_array,
        extras: dict[str, np.ndarray],
    ) -> None:
        self._record, self._users, self._items = record, users, items
        self._scorer, self._seen, self._extras = scorer, seen, extras

    @property
    def method(self) -> str:
        return self._record.method

    @property
    def task(self) -> str:
        """With "rating" a score is on the label's scale. With "debiasing" it is a probability,
        except that `popular`, `ease` and logs of positives give a score that only ranks.
        """
        return self._record.task

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, with the values that were chosen on validation rows filled in."""
        return self._record.model_dump()["settings"]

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
        """The best `k` of `items` that each user has not logged; by default of all, for all.

        The columns are `user`, `rank`, `item`, `score` and `fallback`.
        """
        from unskew.models.top_n import top_n  # the only part of scoring that needs torch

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

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder. A model there is replaced atomically; anything else is refused."""
        arrays = {f"scorer.{name}": array for name, array in self._scorer.arrays().items()}
        arrays |= {f"extras.{name}": array for name, array in self._extras.items()}
        arrays |= {
            "ids.users": storage.pack_ids(self._users.ids.tolist()),
            "ids.items": storage.pack_ids(self._items.ids.tolist()),
            "seen.starts": self._seen.indptr,
            "seen.items": self._seen.indices,
        }
        output = {"link": self._scorer.link, "bounds": self._scorer.bounds}
        storage.write(Path(folder), self._record.model_dump(mode="json") | output, arrays)

    @classmethod
    def _load(cls, folder: Path) -> Self:
        manifest, arrays = storage.read(folder)
        try:
            record = Record.model_validate(manifest)
            scorer = Scorer.of_arrays(
                _under("scorer", arrays), manifest["link"], manifest["bounds"]
            )
        except (ValidationError, KeyError) as error:
            raise DataError(
                f"{folder / storage.MANIFEST} is damaged. Restore the model or fit it again."
            ) from error
        users = Vocabulary(storage.unpack_ids(arrays["ids.users"]))
        items = Vocabulary(storage.unpack_ids(arrays["ids.items"]))
        entries = np.ones(len(arrays["seen.items"]), np.bool_)
        seen = sparse.csr_array(
            (entries, arrays["seen.items"], arrays["seen.starts"]), (len(users) + 1, len(items))
        )
        return cls(record, users, items, scorer, seen, _under("extras", arrays))


def _listed(names: Iterable[object], what: str) -> pd.Categorical:
    ids = as_ids(pd.Series([names] if isinstance(names, str) else list(names), dtype=object))
    if "" in ids:
        raise DataError(f"The list of {what} has a blank. Remove it.")
    return ids


def _under(group: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {k.removeprefix(f"{group}."): v for k, v in arrays.items() if k.startswith(f"{group}.")}


# For unskew's own use. As attributes of Model, these would be part of the public API.


def load_model(folder: Path) -> Model:
    return Model._load(folder)


def reach_of(model: Model, lists: pd.DataFrame) -> dict[str, float]:
    """How much of the catalogue some recommendations cover, and how popular their items are."""
    users = np.bincount(model._seen.indices, minlength=len(model._items))
    listed = model._items.encode(as_ids(lists["item"]))
    return {
        "coverage": len(np.unique(listed)) / len(users),
        "popularity": float(users[listed].sum() / max(1, len(listed)) / users.mean()),
    }


def record_of(model: Model) -> Record:
    return model._record
