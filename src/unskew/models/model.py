"""What every fitted model has, whatever its task."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import BaseModel

from unskew import __version__
from unskew.errors import ConfigError
from unskew.models import storage

if TYPE_CHECKING:
    from collections.abc import Iterable

    from unskew.readers.tables import Source

Stored: TypeAlias = tuple[dict[str, Any], dict[str, np.ndarray]]
"""Facts for a manifest, and named arrays."""


class Record(BaseModel):
    """How a model was made."""

    method: str
    label: str
    """The method's name in its experiment."""
    task: str
    settings: dict[str, Any]
    seed: int
    data_digest: str
    curves: dict[str, list[float]]
    trials: list[dict[str, float]]
    """Each setting that was tried, with its validation `loss`."""
    seconds: float
    notes: list[str] = []
    """Sentences about the fit that its user should read, such as what `auto` chose."""
    written_by: str = __version__


class Model(ABC):
    """A fitted model. `unskew.fit` and `unskew.load` make one."""

    _record: Record

    @property
    def method(self) -> str:
        return self._record.method

    @property
    def task(self) -> str:
        """One of debiasing, rating, table, series, counts and density."""
        return self._record.task

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, with the values that were chosen on validation rows filled in."""
        return self._record.model_dump()["settings"]

    @abstractmethod
    def predict(
        self, rows: "Source", *, interval: bool = False, history: "Source | None" = None
    ) -> pd.DataFrame:
        """One row out for each row in, in order: the id columns, `score` and `fallback`.

        Where a recommender can, `interval` adds the 90% posterior interval as `low` and `high`,
        and `history` gives it the logs of new users.
        """

    def recommend(
        self,
        users: "Iterable[object] | None" = None,
        k: int = 10,
        items: "Iterable[object] | None" = None,
        *,
        history: "Source | None" = None,
    ) -> pd.DataFrame:
        """The best `k` of `items` that each user has not logged; by default of all, for all.

        The columns are `user`, `rank`, `item`, `score` and `fallback`.
        """
        raise ConfigError(f"A {self.task} model has no items to recommend. Use `predict`.")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder. A model there is replaced atomically; anything else is refused."""
        storage.write(Path(folder), *stored_whole(self))

    @abstractmethod
    def _stored(self) -> Stored:
        """All but the record."""

    @classmethod
    @abstractmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self: ...


def record_of(model: Model) -> Record:
    """For unskew's own use. As an attribute of Model, it would be part of the public API."""
    return model._record


def stored_whole(model: Model) -> Stored:
    facts, arrays = model._stored()
    return model._record.model_dump(mode="json") | facts, arrays
