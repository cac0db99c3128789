"""The order of lists that were made elsewhere. A file that leaves it in doubt is refused."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import Table

_NAMES_A_MODEL = r"(algo(rithm)?|model|method|recommender|system|run|variant|fold|seed)(.?\w+)?"
_MOSTLY = 0.75
_ADD_RANK = "Add a column `rank` that counts 1, 2, 3 down each user's list."
_ONE_LIST = "Give one list for each user: put each algorithm's lists in a file of their own"


@dataclass(frozen=True, eq=False)
class Order:
    rows: np.ndarray
    """Rows of the file, each list's from its first item to its last."""
    tiers: np.ndarray | None = None
    """Where equal scores leave the order open: a rising number for each row, the same in a tie."""


def order_of(table: Table) -> Order:
    """By `rank`, else by falling `score`, else as the file has them."""
    return _ListFile(table).order()


@dataclass(frozen=True, eq=False)
class _ListFile:
    table: Table

    def order(self) -> Order:
        if "rank" in self.table.columns:
            return self._by_rank()
        if "score" in self.table.columns:
            return self._by_score()
        return self._as_written()

    def _by_rank(self) -> Order:
        ranks = self.table.numbers("rank")
        rows = self._sorted_by(ranks)
        tied = self._repeated(rows, ranks)
        if tied.any():
            self._refuse_stacked_lists(rows, ranks)
            row = rows[tied.argmax()]
            raise DataError(
                f"{self._at(row)} has two items of rank {ranks[row]:g}. {_ONE_LIST}, and break "
                "ties as they would be served."
            )
        self._refuse_repeated_items(rows)
        expected = self._places(rows) + int(ranks.min() != 0)
        skipped = ranks[rows] != expected
        if skipped.any():
            first = skipped.argmax()
            raise DataError(
                f"{self._at(rows[first])} has rank {ranks[rows[first]]:g} where "
                f"{expected[first]} is due, so the item's place is unclear. Give whole lists, and "
                "number each 1, 2, 3 after any filter."
            )
        if "score" in self.table.columns:
            steps = self._steps(rows, self.table.parsed("score")[0])
            if np.sum(steps > 0) > _MOSTLY * np.sum(np.abs(steps) > 0):
                raise DataError(
                    f"{self.table.origin}: `score` rises down the lists, so `rank` puts the lowest "
                    "score first. Rank by falling score, or remove `score` if lower is better."
                )
        return Order(rows)

    def _by_score(self) -> Order:
        scores = self.table.numbers("score")
        rows = self._sorted_by(-scores)
        self._refuse_repeated_items(rows)
        self._refuse_several_models()
        counted = False
        for header, numbers in self._other_numbers():
            if self._counts_down(rows, numbers):
                counted = True
            elif self._counts_down(rows[np.lexsort((numbers[rows], self._users[rows]))], numbers):
                raise DataError(
                    f"{self.table.origin}: column {header!r} numbers each list in another order "
                    "than `score`. Name it `rank` if it is the order, or else remove it."
                )
        steps = self._steps(np.sort(rows), scores)
        if counted or ((steps <= 0).all() and np.sum(steps < 0) >= np.sum(steps == 0)):
            return Order(rows)  # whoever sorted the file broke its ties
        return Order(rows, np.cumsum(~self._repeated(rows, scores)))

    def _as_written(self) -> Order:
        rows = np.argsort(self._users, kind="stable")
        self._refuse_repeated_items(rows)
        self._refuse_several_models()
        others = dict(self._other_numbers())
        for numbers in others.values():
            if self._counts_down(rows, numbers) or (self._steps(rows, numbers) <= 0).all():
                return Order(rows)
        lacks = f"{self.table.origin} has no column `rank` or `score`"
        if others:
            raise DataError(
                f"{lacks}, and its rows do not follow {' or '.join(map(repr, others))}. Name the "
                "column that orders the lists `rank` (lowest first) or `score` (highest first)."
            )
        if (self._steps(rows, np.arange(len(rows))) > 1).any():
            raise DataError(f"{lacks}, and a user's rows are not together. {_ADD_RANK}")
        if self._sorted_by_id(rows):
            raise DataError(f"{lacks}, and every list is sorted by item id. {_ADD_RANK}")
        return Order(rows)

    @cached_property
    def _users(self) -> np.ndarray:
        return np.asarray(self.table.ids("user").codes)

    @cached_property
    def _items(self) -> np.ndarray:
        return np.asarray(self.table.ids("item").codes)

    def _at(self, row: int) -> str:
        return f"{self.table.origin}: the list of user {self.table.ids('user')[row]!r}"

    def _sorted_by(self, keys: np.ndarray) -> np.ndarray:
        """Exact copies are left out, since two like requests get the same list twice."""
        copies = pd.DataFrame({"user": self._users, "item": self._items, "key": keys}).duplicated()
        rows = np.lexsort((keys, self._users))
        return rows[~copies.to_numpy()[rows]]

    def _places(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place in its list, from 0."""
        return np.asarray(pd.Series(rows).groupby(self._users[rows]).cumcount())

    def _steps(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The change from each row to the next of the same list."""
        rows = rows[np.argsort(self._users[rows], kind="stable")]
        return np.asarray(np.diff(values[rows])[np.diff(self._users[rows]) == 0])

    def _repeated(self, rows: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        """Whether an earlier row of the same user has the same values."""
        keys = self._users, *columns
        values = pd.DataFrame({index: column[rows] for index, column in enumerate(keys)})
        return np.asarray(values.duplicated())

    def _counts_down(self, rows: np.ndarray, numbers: np.ndarray) -> bool:
        places = self._places(rows)
        return np.array_equal(numbers[rows], places) or np.array_equal(numbers[rows], places + 1)

    def _other_numbers(self) -> Iterator[tuple[str, np.ndarray]]:
        """The columns that might order a list."""
        rows = np.arange(len(self._users))
        for header, role in self.table.others().items():
            if self.table.is_index(role):
                continue
            numbers, gaps = self.table.parsed(role, words=False)
            numeric = np.isfinite(numbers[~gaps]).all()
            if numeric and (np.abs(self._steps(rows, numbers)) > 0).any():
                yield header, numbers

    def _labels(self, role: str) -> tuple[np.ndarray, pd.Index]:
        return pd.factorize(self.table.frame[role].astype(str))

    def _sorted_by_id(self, rows: np.ndarray) -> bool:
        ids = self.table.ids("item")
        texts = ids.categories.to_numpy().argsort().argsort()
        numbers = pd.to_numeric(ids.categories, errors="coerce").to_numpy(float)
        for keys in texts, numbers:
            steps = self._steps(rows, keys[ids.codes])
            # A few steps may rise by chance, and so may one list that every user gets.
            if len(steps) >= 10 and len(np.unique(self._items)) > 10 and (steps > 0).all():
                return True
        return False

    def _refuse_repeated_items(self, rows: np.ndarray) -> None:
        again = self._repeated(rows, self._items)
        if again.any():
            self._refuse_several_models()
            row = rows[again.argmax()]
            raise DataError(
                f"{self._at(row)} has item {self.table.ids('item')[row]!r} twice. {_ONE_LIST}, "
                "and remove repeats and padding."
            )

    def _refuse_several_models(self) -> None:
        for header, role in self.table.others().items():
            if not re.fullmatch(_NAMES_A_MODEL, header, re.I):
                continue
            codes, names = self._labels(role)
            varies = self._steps(np.arange(len(codes)), codes).any()
            if varies and len(names) <= np.bincount(self._users).max() / 2:
                raise self._stacked(header, names)

    def _refuse_stacked_lists(self, rows: np.ndarray, ranks: np.ndarray) -> None:
        """If a column tells apart the rows of equal rank, as a model's name or a day does."""
        most_lists = pd.Series(rows).groupby([self._users[rows], ranks[rows]]).size().max()
        for header, role in self.table.others().items():
            codes, names = self._labels(role)
            if len(names) <= 2 * most_lists and not self._repeated(rows, ranks, codes).any():
                raise self._stacked(header, names)

    def _stacked(self, header: str, names: pd.Index) -> DataError:
        return DataError(
            f"{self.table.origin} holds a list for each value of column {header!r}, such as "
            f"{names[0]!r} and {names[1]!r}, and one figure would blend them. Put each in a file "
            "of its own."
        )
