"""Base class of fitted models, and the record of how one was made. Imports no torch."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import BaseModel

from unskew import __version__
from unskew.core import storage
from unskew.errors import ConfigError, DataError

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

    from unskew.io import Source

Stored: TypeAlias = tuple[dict[str, Any], dict[str, np.ndarray]]
"""Metadata for a manifest, and named arrays."""


class Field(NamedTuple):
    """A column of a request or of an answer, with MLflow's name for its type."""

    name: str
    type: str = "string"
    required: bool = True


SCORE = Field("score", "double")
FALLBACK = Field("fallback", "boolean")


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
    member_settings: dict[str, dict[str, float]] = {}
    """For `auto`: by member, the settings that a search chose."""
    kept: int | None = None
    """The epoch or tree of `curves` whose weights were kept, if training could stop early."""
    seconds: float
    notes: list[str] = []
    """Sentences about the fit that its user should read, such as what `auto` chose."""
    written_by: str = __version__


class Model(ABC):
    """A fitted model. `unskew.fit`, `unskew.compare` and `unskew.load` make one.

    Examples:
        >>> model = unskew.fit(log, user="user", item="item", label="stars", method="offsets")
        >>> model.predict(log).columns.tolist()
        ['user', 'item', 'score', 'fallback']
    """

    _record: Record
    _libraries: ClassVar[tuple[str, ...]] = ()
    """The libraries that scoring needs, besides those that every model needs."""

    @property
    def method(self) -> str:
        """The name of the method that trained it."""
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
        self,
        rows: "Source",
        *,
        interval: bool = False,
        history: "Source | None" = None,
        force: bool = False,
    ) -> pd.DataFrame:
        """Score some rows.

        Args:
            rows: A file or frame whose columns are named as in training.
            interval: Add the 90% posterior interval, as `low` and `high`. For `bayes` and `auto`.
            history: Rows that a recommender has not seen. They follow a known user's log.
            force: Score a table that seems to be in other units, or cells that lack many genes.

        Returns:
            One row for each row in, in order: the id columns, `score` and `fallback`.
        """

    def recommend(
        self,
        users: "Iterable[object] | Source | None" = None,
        k: int = 10,
        items: "Iterable[object] | Source | None" = None,
        *,
        history: "Source | Sequence[object] | None" = None,
        exclude: "Iterable[object] | Source | None" = None,
        where: "Mapping[str, object] | None" = None,
        show: "str | Sequence[str]" = (),
        item_features: "Source | None" = None,
        keep_seen: bool = False,
        drop_seen: bool = False,
        max_per: "Mapping[str, int] | None" = None,
        novelty: float = 0,
        explain: bool = False,
        explore: float | None = None,
        seed: int | None = None,
        device: str = "cpu",
    ) -> pd.DataFrame:
        """List each user's best items. Those that they have are left out, unless users come back.

        `users`, `items` and `exclude` each take ids, a table or a path. A lone string is the file
        or the id of that name.

        Args:
            users: Their ids. By default, those of `history` or else all that were trained on.
            k: How many items each list has.
            items: The only items that may be listed. By default, all. In a table with a user
                column, a row is for its user, and users with no row may get any item.
            history: Rows that the model has not seen, with the log's columns. Or the item ids of
                one session, oldest first, which is anonymous unless `users` names one.
            exclude: Items that may not be listed. In a table with a user column, a row is for its
                user.
            where: For some item features, the value that an item must have, or a list of values.
            show: Item features to add as columns, such as a title.
            item_features: The catalogue as it is now, in place of the table from training. Its new
                items may be listed, and items that it lacks are not.
            keep_seen: Allow the items that a user has, whatever the log shows.
            drop_seen: Leave those out, whatever the log shows.
            max_per: For some item features, the most items of a list that may share a value.
            novelty: From 0 to 1. It trades hits for less popular items.
            explain: Add `because`: the user's logged item that adds most to this one's score.
                With `show`, that item's features are added too, as in `because_title`.
            explore: The chance that a slot holds an item drawn uniformly from those allowed. Adds
                `random`, and `propensity`: the chance that this slot got this item.
            seed: Makes `explore` repeat its draws for the same users. By default they are new.
            device: `cuda` ranks on a GPU, except with a re-ranker or a blend of probabilities.

        Returns:
            The columns `user`, `rank`, `item`, `score` and `fallback`.

        Examples:
            >>> model = unskew.fit(log, user="user", item="item", method="ease")
            >>> model.recommend(history=log["item"][:2].tolist(), k=3)["rank"].tolist()
            [1, 2, 3]
        """
        raise self._has_no_items()

    def similar(
        self,
        items: "Iterable[object] | Source | None" = None,
        k: int = 10,
        *,
        show: "str | Sequence[str]" = (),
        item_features: "Source | None" = None,
    ) -> pd.DataFrame:
        """List the items that are most like each item.

        Args:
            items: Their ids, or a table or a path that has them. By default, all known items.
            k: How many items each list has.
            show: Features of the similar items to add as columns, such as a title.
            item_features: The catalogue as it is now, as for `recommend`.

        Returns:
            The columns `item`, `rank`, `similar` and `score`.

        Examples:
            >>> model = unskew.fit(log, user="user", item="item", method="ease")
            >>> model.similar(k=2).columns.tolist()
            ['item', 'rank', 'similar', 'score']
        """
        raise self._has_no_items()

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write `users.parquet` and `items.parquet`: ids and vectors for a nearest-neighbour index.

        The larger the inner product of a user's vector with an item's, the better the item.

        Args:
            folder: Where the two files go.

        Examples:
            >>> unskew.fit(log, user="user", item="item", method="als").export("vectors")
        """
        raise self._has_no_items()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder. A model there is replaced atomically; anything else is refused."""
        storage.write(Path(folder), *serialise(self))

    @property
    def _kind(self) -> str:
        """The word before "model" in a message."""
        return self.task

    def _has_no_items(self) -> ConfigError:
        return ConfigError(f"A {self.task} model has no items to recommend. Use `predict`.")

    def _with_catalogue(self, item_features: "Source") -> Self:
        """Return a model that answers as `recommend` does with these `item_features`."""
        raise self._has_no_items()

    def _summarise_lists(self, lists: pd.DataFrame) -> dict[str, Any]:
        """Summarise recommendation lists: their goal, coverage and popularity."""
        raise self._has_no_items()

    def _exploring(self, share: float) -> Self:
        """Return this model with lists that explore by default, for a server."""
        raise ConfigError(f"A {self.task} model makes no lists to explore in. Omit --explore.")

    def _answer_with_options(
        self, request: pd.DataFrame | None, options: "Mapping[str, Any]"
    ) -> pd.DataFrame:
        """Answer an HTTP request that has options, and perhaps no table."""
        raise DataError(
            f"The request has the key {next(iter(options))!r}, which a {self.task} model does not "
            "take. Remove it."
        )

    def _recommend_columns(
        self, column: str, users: list[str], k: int | None
    ) -> "Mapping[str, np.ndarray] | None":
        """Return the columns of `recommend(users, k)` without the cost of building a frame.

        Return None if a request whose only column is `column` asks this model for something else.
        """
        return None

    def _answer(self, request: pd.DataFrame) -> pd.DataFrame:
        """Answer an HTTP request that is only a table."""
        return self.predict(request)

    @abstractmethod
    def _signature(self) -> tuple[list[Field], list[Field]]:
        """Return the columns of a request, or none if any may come, and those of its answer."""

    @property
    def _holds_rows(self) -> bool:
        """Whether it keeps training rows, and so is as private as they are."""
        return False

    @abstractmethod
    def _stored(self) -> Stored:
        """Return all that must be saved, apart from the record."""

    @classmethod
    @abstractmethod
    def _restored(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Rebuild a model from what `serialise` returned."""


def record_of(model: Model) -> Record:
    """Return a model's record. It is no attribute, so that it stays out of the public API."""
    return model._record


def serialise(model: Model) -> Stored:
    """Return the manifest, with the record in it, and the arrays."""
    metadata, arrays = model._stored()
    return model._record.model_dump(mode="json") | metadata, arrays
