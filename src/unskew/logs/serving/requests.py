"""What a request to a served recommender may ask for, beside or in place of its table."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias

import pandas as pd
from pydantic import BeforeValidator, ConfigDict, Field, StrictFloat, StrictInt

from unskew.config import Config
from unskew.errors import DataError
from unskew.io import Table, read_table
from unskew.logs.readers.history import ANONYMOUS, Session

DEFAULT_K = 10
_MOST_ENTRIES = 1_000_000
_MOST_IDS = 1_000_000
_MOST_ROWS = 100_000
_MOST_KEYS = 1000
_MOST_CELLS = 5_000_000
_MOST_USERS_IN_HISTORY = 10_000
_MOST_FEATURES = 100
_MOST_VALUES = 1000
_LONGEST_TEXT = 1000


# Pydantic reports a fault for every element and every branch of a union, so these checks run
# first. They stop at the first fault.


def _texts(values: Any, most: int = _MOST_IDS) -> list[Any]:
    if not isinstance(values, list):
        values = [values]
    _require_at_most(len(values), most, "values")
    for number, value in enumerate(values, 1):
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError(f"value {number} is {value!r:.40}. Give a text or a number.")
    return values


def _texts_or_rows(value: Any) -> list[Any]:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return _texts(value)
    _require_at_most(len(value), _MOST_ROWS, "rows")
    keys: set[str] = set()
    for number, row in enumerate(value, 1):
        if not isinstance(row, dict) or any(isinstance(v, list | dict) for v in row.values()):
            raise ValueError(f"row {number} is {row!r:.40}. Give an object of texts and numbers.")
        keys.update(row)
    # A row may leave keys out, so a small request could stand for a vast table.
    _require_at_most(len(keys), _MOST_KEYS, "different keys")
    _require_at_most(len(keys) * len(value), _MOST_CELLS, "cells")
    return value


def _history(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError("it must be a list of item ids, or of rows.")
    _require_at_most(len(value), _MOST_ROWS, "rows")
    return _texts_or_rows(value)


def _features(value: Any) -> list[Any]:
    return _texts(value, _MOST_FEATURES)


def _conditions(value: Any) -> dict[str, list[Any]]:
    if not isinstance(value, dict):
        raise ValueError('it must be an object, such as {"genre": "horror"}.')
    _require_at_most(len(value), _MOST_FEATURES, "features")
    conditions = {name: _texts(values, _MOST_VALUES) for name, values in value.items()}
    values = [cell for accepted in conditions.values() for cell in accepted]
    _require_at_most(len(values), _MOST_VALUES, "values")
    require_short(values)
    return conditions


def _caps(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError('it must be an object, such as {"brand": 2}.')
    _require_at_most(len(value), _MOST_FEATURES, "features")
    return value


def _require_at_most(count: int, most: int, what: str) -> None:
    if count > most:
        raise ValueError(f"it has {count:,} {what}, and {most:,} is the most. Send fewer.")


_IdsOrRows: TypeAlias = list[str] | list[dict[str, str | bool | None]]


class ListRequest(Config):
    """The keywords of `Model.recommend`, and `similar` for the items of `Model.similar`.

    A lone text becomes a list of one, so no request can name a file.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    k: StrictInt | None = None
    history: Annotated[_IdsOrRows, BeforeValidator(_history)] | None = None
    items: Annotated[_IdsOrRows, BeforeValidator(_texts_or_rows)] | None = None
    exclude: Annotated[_IdsOrRows, BeforeValidator(_texts_or_rows)] | None = None
    where: Annotated[dict[str, list[str]], BeforeValidator(_conditions)] | None = None
    show: Annotated[list[str], BeforeValidator(_features)] = Field([])
    keep_seen: bool = False
    drop_seen: bool = False
    max_per: Annotated[dict[str, StrictInt], BeforeValidator(_caps)] | None = None
    novelty: float = 0
    explain: bool = False
    explore: StrictFloat | None = None
    seed: StrictInt | None = None
    similar: Annotated[list[str], BeforeValidator(_texts)] | None = None

    def list_length(self, k_in_table: int | None) -> int:
        """The key `k` wins over a column of that name."""
        if self.k is not None:
            return self.k
        if k_in_table is not None:
            return k_in_table
        return DEFAULT_K

    def list_keywords(self) -> dict[str, Any]:
        """Return the keys that pass to `Model.recommend` unchanged."""
        return self.model_dump(exclude={"k", "history", "similar"})

    def history_rows(self, user: str, item: str, users: list[str]) -> Any:
        """Return the history. Where it names no user, it is of the only user, or anonymous."""
        if not self.history:
            return None
        if isinstance(self.history[0], str):
            rows = pd.DataFrame({item: self.history})
        else:
            rows = pd.DataFrame(self.history, dtype=object)
        if user.casefold() in map(str.casefold, rows.columns):
            named = self.users_in_history(user)
            require_short(named)
            if len(named) > _MOST_USERS_IN_HISTORY:
                raise DataError(
                    f"The history has {len(named):,} users, and {_MOST_USERS_IN_HISTORY:,} is the "
                    "most. Send it in parts."
                )
            return rows
        if len(users) > 1:
            raise DataError(
                f"The request has several users. Give each row of history its {user!r}."
            )
        if users:
            return Session(rows, users[0])
        return Session(rows, ANONYMOUS)

    def users_in_history(self, user: str) -> set[object]:
        rows = (row.items() for row in self.history or () if isinstance(row, dict))
        return {id for row in rows for key, id in row if key.casefold() == user.casefold()}

    def only(self, *keys: str, why: str) -> None:
        """Refuse a request that has any other key."""
        if others := self.model_fields_set - set(keys):
            raise DataError(f"The key {min(others)!r} has no meaning {why}. Remove it.")


def require_servable(n_lists: int, k: int, n_items: int) -> None:
    """A short request could otherwise ask for more than the server's memory holds."""
    entries = n_lists * min(k, n_items)
    if entries > _MOST_ENTRIES:
        raise DataError(
            f"The request asks for {entries:,} list entries, and {_MOST_ENTRIES:,} is the most. "
            "Lower k, or send it in parts."
        )


def require_short(cells: Iterable[object]) -> None:
    """A list repeats its user and their context in every row."""
    for cell in cells:
        if isinstance(cell, str) and len(cell) > _LONGEST_TEXT:
            raise DataError(
                f"The text that starts with {cell[:20]!r} has {len(cell):,} characters, and "
                f"{_LONGEST_TEXT:,} is the most in a request for lists. Shorten it."
            )


def read_users_and_k(request: pd.DataFrame, user: str) -> tuple[list[str], int | None]:
    """Return a table's distinct users, and the value of any column k."""
    # Most requests are a column of plain ids, which needs none of the reader's work.
    if list(request) == [user] and all(type(id) is str and id.strip() for id in request[user]):
        return list(dict.fromkeys(map(str.strip, request[user]))), None
    table = read_table(request, {"user": user, "k": "k"}, optional=["k"])
    return list(table.ids("user").unique()), read_k(table)


def read_k(table: Table) -> int | None:
    if "k" not in table.columns:
        return None
    values = set(table.numbers("k"))
    if len(values) > 1 or any(k % 1 for k in values):
        raise DataError("The column k must hold one whole number, the same in every row.")
    return int(values.pop())
