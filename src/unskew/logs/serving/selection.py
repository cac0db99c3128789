"""Read the users or items that a caller names: as ids, in a table, or in a file."""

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

_OTHER_ROLE = {"user": "item", "item": "user"}
_PATH_CHARACTERS = re.compile(r"[./\\*]")


@dataclass(frozen=True, eq=False)
class ItemsByUser:
    """A set of items for each of some users."""

    users: pd.Index
    matrix: sparse.csr_array
    """Users × the model's items, with an empty last row for users who are not named."""

    @classmethod
    def of(cls, users: pd.Categorical, items: np.ndarray, n_items: int) -> Self:
        """Group item positions by user id. A user whose items are all UNKNOWN gets an empty set."""
        vocabulary = Vocabulary.of(users)
        is_known = items != UNKNOWN
        pairs = vocabulary.encode(users)[is_known], items[is_known]
        entries = np.ones(is_known.sum(), np.bool_)
        matrix = sparse.coo_array((entries, pairs), (len(vocabulary) + 1, n_items))
        return cls(vocabulary.ids, matrix.tocsr())

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """Return each user's row of the matrix, or UNKNOWN."""
        return places_in(self.users, pd.Index(ids, dtype=object))


@dataclass(frozen=True, eq=False)
class Selection:
    """Reads the arguments of one model's `recommend` and `similar`.

    Each `option` is the flag, such as `--items`, by which messages name the argument.
    """

    columns: Mapping[str, Column]
    """The column of each role in the training log."""
    known_users: Vocabulary
    known_items: Vocabulary

    def users(self, argument: Ids) -> np.ndarray:
        """Return the users' ids, known or not."""
        source = self.as_source(argument, "user", "--users")
        if source is None:
            return _as_id_array(argument, "--users")
        return np.asarray(self._read_ids(source, "user"), object)

    def items(self, argument: Ids, option: str) -> np.ndarray:
        """Return the positions of the items that the model knows, in the order given."""
        source = self.as_source(argument, "item", option)
        if source is None:
            ids = pd.unique(_as_id_array(argument, option))
            positions = self.known_items.ids.get_indexer(ids)
        else:
            positions = self.known_items.encode(self._read_ids(source, "item"))
        _report_unknown_items(positions, source, option)
        return positions[positions != UNKNOWN]

    def items_by_user(self, argument: Ids, option: str) -> np.ndarray | ItemsByUser:
        """Return each user's items if a table has a user column, and otherwise `items`."""
        source = self.as_source(argument, "item", option)
        if source is None:
            return self.items(argument, option)

        preview = first_rows(source)
        columns = {role: self._find_column(preview, role) for role in ("user", "item")}
        # With no user column, one column of ids needs no header. An index column has a blank one.
        n_named_columns = sum(bool(header) for header in preview)
        if preview.shape[1] == 1 or (columns["user"] not in preview and n_named_columns == 1):
            return self.items(source, option)
        # If the items were found by their header, a column number from training does not apply.
        if isinstance(columns["user"], int) and not isinstance(columns["item"], int):
            columns["user"] = "user"

        table = read_table(source, columns, optional=["user"]).complete_in("item")
        items = self.known_items.encode(table.ids("item"))
        _report_unknown_items(items, source, option)
        if "user" not in table.columns:
            other_columns = preview.drop(columns=columns["item"], errors="ignore")
            self._refuse_unnamed_users(other_columns, option)
            return items[items != UNKNOWN]

        table.refuse("user", table.gaps("user"), "the user whom the row is for")
        users = table.ids("user")
        if isinstance(columns["user"], int) and _all_unknown(self.known_users.encode(users)):
            raise DataError(
                f"{table.origin}: column {columns['user']} held the user in training, and has no "
                f"known user here. To apply {option} to everyone, keep only the item column."
            )
        return ItemsByUser.of(users, items, len(self.known_items))

    def as_source(self, argument: Any, role: str, option: str) -> Source | None:
        """Return an argument that is a table or a path, and None for one id or several."""
        if isinstance(argument, str):
            if self._is_path(argument, role, option):
                return argument
            return None
        if _is_list_of_records(argument):
            return pd.DataFrame(argument, dtype=object)
        is_table = hasattr(argument, "columns") or getattr(argument, "ndim", 1) == 2
        if is_table or isinstance(argument, os.PathLike):
            return argument
        return None

    def _is_path(self, text: str, role: str, option: str) -> bool:
        """Tell a path from an id, and refuse a text that could be both or is neither."""
        vocabulary = self.known_items
        if role == "user":
            vocabulary = self.known_users
        is_id = text.strip() in vocabulary.ids
        is_file = os.path.exists(text) or any(glob.iglob(text))  # noqa: PTH110, PTH207
        if is_id and is_file:
            raise ConfigError(
                f"{option} is {text!r}, which is both a file and a known {role}. Give the file as "
                "a `Path`, or the id in a list."
            )
        # A new user gets a list that is flagged, but a mistyped file must not pass for one.
        is_new_user = role == "user" and not _PATH_CHARACTERS.search(text)
        if not (is_id or is_file or is_new_user):
            raise DataError(
                f"{option} is {text!r}, which is neither a file nor a known {role}. Correct the "
                "path, or give the id in a list."
            )
        return is_file

    def _read_ids(self, source: Source, role: str) -> pd.Categorical:
        preview = first_rows(source)
        other_role = _OTHER_ROLE[role]
        if list(preview) == [self._find_column(preview, other_role)]:
            raise DataError(
                f"The table of {role}s has only the column {preview.columns[0]!r}, which holds "
                f"{other_role}s. Give one with the column {self.columns[role]!r}."
            )
        return read_ids(source, role, self._find_column(preview, role))

    def _find_column(self, preview: pd.DataFrame, role: str) -> Column:
        """Find a role's column by its header in training, or else by the role's name."""
        training_column = self.columns[role]
        names = [role, f"{role}_id", f"{role}id", f"{role} id", f"{role}s"]
        if isinstance(training_column, str):
            names.insert(0, plain(training_column))
        headers = {plain(header): header for header in preview}
        for name in names:
            if name in headers:
                return headers[name]
        return training_column

    def _refuse_unnamed_users(self, other_columns: pd.DataFrame, option: str) -> None:
        """Refuse a column under another name that mostly holds known users."""
        for header, cells in other_columns.items():
            # Numbers prove nothing: a price or a stock may well be some user's id.
            words = cells[pd.to_numeric(cells, errors="coerce").isna()]
            n_known_users = sum(word in self.known_users.ids for word in words)
            if 2 * n_known_users > len(cells):
                raise DataError(
                    f"The column {header!r} of {option} holds users. Name it 'user' to apply each "
                    "row to its user, or remove it to apply all rows to everyone."
                )


def _is_list_of_records(argument: Any) -> bool:
    if not isinstance(argument, list | tuple) or not argument:
        return False
    return all(isinstance(row, Mapping) for row in argument)


def _as_id_array(argument: Any, option: str) -> np.ndarray:
    """Convert one id or several to an array of text."""
    if isinstance(argument, Mapping | bytes):
        raise _not_ids_error(argument, option)
    if isinstance(argument, Iterable) and not isinstance(argument, str):
        values = list(argument)
    else:
        values = [argument]

    if all(type(value) is str for value in values):  # the common case is much faster without pandas
        ids = np.array([value.strip() for value in values], object)
    else:
        for value in values:
            if isinstance(value, Iterable | os.PathLike) and not is_scalar(value):
                raise _not_ids_error(value, option)
        ids = np.asarray(as_ids(pd.Series(values, dtype=object)), object)
    if (ids == "").any():
        raise DataError(f"The list for {option} has a blank. Remove it.")
    return ids


def _not_ids_error(value: object, option: str) -> ConfigError:
    return ConfigError(
        f"{option} cannot take a {type(value).__name__} for ids. Give a list of ids, a table, or "
        "one path."
    )


def _all_unknown(positions: np.ndarray) -> bool:
    return len(positions) > 0 and bool((positions == UNKNOWN).all())


def _report_unknown_items(items: np.ndarray, source: Source | None, option: str) -> None:
    """Warn of unknown items. A file of candidates with no known item is refused as a mistake."""
    n_unknown = np.sum(items == UNKNOWN)
    if option == "--exclude":
        if source is not None and _all_unknown(items):
            logger.warning("The model knows none of the items to exclude. Check their ids.")
    elif isinstance(source, str | os.PathLike) and _all_unknown(items):
        raise DataError(f"The model knows none of the items in {source}. Check their ids.")
    elif n_unknown:
        logger.warning("Items that the model has not seen are left out: %d.", n_unknown)
