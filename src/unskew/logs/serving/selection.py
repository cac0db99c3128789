"""The users or items that a caller names: as ids, in a table, or in a file."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar
from scipy import sparse

from unskew.errors import ConfigError, DataError
from unskew.io import Column, Source, first_rows, read_ids, read_table
from unskew.io.header import plain
from unskew.io.ids import as_ids, places_in
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary

logger = logging.getLogger(__name__)

Ids: TypeAlias = Iterable[object] | Source


@dataclass(frozen=True, eq=False)
class ItemsByUser:
    users: pd.Index
    matrix: sparse.csr_array
    """Users × the model's items, with an empty last row for users who are not named."""

    @classmethod
    def of(cls, users: pd.Categorical, items: np.ndarray, n_items: int) -> Self:
        named = Vocabulary.of(users)
        known = items != UNKNOWN
        pairs = named.encode(users)[known], items[known]
        entries = np.ones(known.sum(), np.bool_)
        matrix = sparse.coo_array((entries, pairs), (len(named) + 1, n_items))
        return cls(named.ids, matrix.tocsr())

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """Each id's row, or UNKNOWN."""
        return places_in(self.users, pd.Index(ids, dtype=object))


@dataclass(frozen=True, eq=False)
class Selection:
    """Reads the arguments of one model's `recommend` and `similar`."""

    columns: Mapping[str, Column]
    """As in training."""
    known_users: Vocabulary
    known_items: Vocabulary

    def users(self, given: Ids) -> np.ndarray:
        source = self.table_in(given, "user", "--users")
        if source is None:
            return listed(given, "--users")
        return np.asarray(self._ids_in(source, "user"), object)

    def items(self, given: Ids, option: str) -> np.ndarray:
        """The positions of those that the model knows, in their order."""
        source = self.table_in(given, "item", option)
        if source is None:
            ids = pd.unique(listed(given, option))
            found = self.known_items.ids.get_indexer(ids)
        else:
            found = self.known_items.encode(self._ids_in(source, "item"))
        _check_known(found, source, option)
        return found[found != UNKNOWN]

    def items_by_user(self, given: Ids, option: str) -> np.ndarray | ItemsByUser:
        """As `items`, unless a table says whose each row is."""
        source = self.table_in(given, "item", option)
        if source is None:
            return self.items(given, option)
        top = first_rows(source)
        wanted = {role: self._column(top, role) for role in ("user", "item")}
        # With no user column, one column of ids needs no header.
        if top.shape[1] == 1 or (wanted["user"] not in top and sum(map(bool, top)) == 1):
            return self.items(source, option)
        if isinstance(wanted["user"], int) and not isinstance(wanted["item"], int):
            wanted["user"] = "user"
        table = read_table(source, wanted, optional=["user"]).complete_in("item")
        items = self.known_items.encode(table.ids("item"))
        _check_known(items, source, option)
        if "user" not in table.columns:
            self._refuse_unnamed_users(top.drop(columns=wanted["item"], errors="ignore"), option)
            return items[items != UNKNOWN]
        table.refuse("user", table.gaps("user"), "the user whom the row is for")
        users = table.ids("user")
        if isinstance(wanted["user"], int) and _none_known(self.known_users.encode(users)):
            raise DataError(
                f"{table.origin}: column {wanted['user']} held the user in training, and has no "
                f"known user here. To apply {option} to everyone, keep only the item column."
            )
        return ItemsByUser.of(users, items, len(self.known_items))

    def table_in(self, given: Any, role: str, option: str) -> Source | None:
        """The table or the path that was given. None if it is one id or several."""
        if isinstance(given, str):
            return given if self._is_path(given, role, option) else None
        if isinstance(given, list | tuple) and given and all(isinstance(r, Mapping) for r in given):
            return pd.DataFrame(given, dtype=object)
        is_table = hasattr(given, "columns") or getattr(given, "ndim", 1) == 2
        return given if is_table or isinstance(given, os.PathLike) else None

    def _is_path(self, text: str, role: str, option: str) -> bool:
        known = self.known_users if role == "user" else self.known_items
        is_id = text.strip() in known.ids
        is_file = os.path.exists(text) or any(glob.iglob(text))  # noqa: PTH110, PTH207
        if is_id and is_file:
            raise ConfigError(
                f"{option} is {text!r}, which is both a file and a known {role}. Give the file as "
                "a `Path`, or the id in a list."
            )
        # A new user gets a list that is flagged, but a mistyped file must not pass for one.
        is_new_user = role == "user" and not re.search(r"[./\\*]", text)
        if not (is_id or is_file or is_new_user):
            raise DataError(
                f"{option} is {text!r}, which is neither a file nor a known {role}. Correct the "
                "path, or give the id in a list."
            )
        return is_file

    def _ids_in(self, source: Source, role: str) -> pd.Categorical:
        top = first_rows(source)
        other = "item" if role == "user" else "user"
        if list(top) == [self._column(top, other)]:
            raise DataError(
                f"The table of {role}s has only the column {top.columns[0]!r}, which holds "
                f"{other}s. Give one with the column {self.columns[role]!r}."
            )
        return read_ids(source, role, self._column(top, role))

    def _column(self, top: pd.DataFrame, role: str) -> Column:
        """By its header in training, or else by the role's name."""
        trained = self.columns[role]
        headers = {plain(header): header for header in top}
        names = [role, f"{role}_id", f"{role}id", f"{role} id", f"{role}s"]
        if isinstance(trained, str):
            names.insert(0, plain(trained))
        return next((headers[name] for name in names if name in headers), trained)

    def _refuse_unnamed_users(self, others: pd.DataFrame, option: str) -> None:
        """Numbers prove nothing: a price or a stock may well be some user's id."""
        for header, cells in others.items():
            words = cells[pd.to_numeric(cells, errors="coerce").isna()]
            if 2 * sum(word in self.known_users.ids for word in words) > len(cells):
                raise DataError(
                    f"The column {header!r} of {option} holds users. Name it 'user' to apply each "
                    "row to its user, or remove it to apply all rows to everyone."
                )


def listed(given: Any, option: str) -> np.ndarray:
    """One id or several, as text."""
    if isinstance(given, Mapping | bytes):
        raise _not_ids(given, option)
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if all(type(name) is str for name in names):
        ids = np.array([name.strip() for name in names], object)
    else:
        for name in names:
            if isinstance(name, Iterable | os.PathLike) and not is_scalar(name):
                raise _not_ids(name, option)
        ids = np.asarray(as_ids(pd.Series(names, dtype=object)), object)
    if (ids == "").any():
        raise DataError(f"The list for {option} has a blank. Remove it.")
    return ids


def _not_ids(value: object, option: str) -> ConfigError:
    return ConfigError(
        f"{option} cannot take a {type(value).__name__} for ids. Give a list of ids, a table, or "
        "one path."
    )


def _none_known(positions: np.ndarray) -> bool:
    return len(positions) > 0 and bool((positions == UNKNOWN).all())


def _check_known(items: np.ndarray, source: Source | None, option: str) -> None:
    """A few ids may all be new. A file of candidates that has no known one is the wrong file."""
    unknown = np.sum(items == UNKNOWN)
    if option == "--exclude":
        if source is not None and _none_known(items):
            logger.warning("The model knows none of the items to exclude. Check their ids.")
    elif isinstance(source, str | os.PathLike) and _none_known(items):
        raise DataError(f"The model knows none of the items in {source}. Check their ids.")
    elif unknown:
        logger.warning("Items that the model has not seen are left out: %d.", unknown)
