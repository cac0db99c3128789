"""What a request to a served recommender may ask for, beside or in place of its table."""

from typing import Annotated, Any, TypeAlias

import pandas as pd
from pydantic import BeforeValidator, ConfigDict, Field, StrictInt

from unskew.config import Config
from unskew.errors import DataError
from unskew.io import read_table
from unskew.logs.readers.history import ANONYMOUS, Session

USUAL_K = 10
_MOST_ENTRIES = 1_000_000

_Texts: TypeAlias = Annotated[list[str], BeforeValidator(lambda v: v if type(v) is list else [v])]


class ListRequest(Config):
    """The keywords of `Model.recommend`, and `similar` for the items of `Model.similar`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    k: StrictInt | None = None
    history: list[str] | list[dict[str, str | bool | None]] | None = None
    items: _Texts | None = None
    exclude: _Texts | None = None
    where: dict[str, _Texts] | None = None
    show: _Texts = Field([])
    keep_seen: bool = False
    explain: bool = False
    similar: _Texts | None = None

    def rows(self, user: str, item: str, users: list[str] | None) -> Any:
        """The history. Where it names no user, it is the request's one user's, or anonymous."""
        if not self.history:
            return None
        if isinstance(self.history[0], str):
            rows = pd.DataFrame({item: self.history})
        else:
            rows = pd.DataFrame(self.history, dtype=object)
        if user.casefold() in map(str.casefold, rows.columns):
            return rows
        if users and len(users) > 1:
            raise DataError(
                f"The request has several users. Give each row of history its {user!r}."
            )
        return Session(rows, users[0] if users else ANONYMOUS)

    def most_users(self, user: str) -> int:
        """How many its history names."""
        rows = (row.items() for row in self.history or () if isinstance(row, dict))
        return len({id for row in rows for key, id in row if key.casefold() == user.casefold()})

    def only(self, *keys: str, why: str) -> None:
        for key in sorted(self.model_fields_set - set(keys)):
            raise DataError(f"The key {key!r} has no meaning {why}. Remove it.")


def require_servable(lists: int, k: int, items: int) -> None:
    """A short request could otherwise ask for more than the server's memory holds."""
    if (entries := lists * min(k, items)) > _MOST_ENTRIES:
        raise DataError(
            f"The request asks for {entries:,} list entries, and {_MOST_ENTRIES:,} is the most. "
            "Lower k, or send it in parts."
        )


def users_and_k(request: pd.DataFrame, user: str) -> tuple[list[str], int | None]:
    if list(request) == [user] and all(type(id) is str and id.strip() for id in request[user]):
        return list(dict.fromkeys(map(str.strip, request[user]))), None  # the usual case, quickly
    table = read_table(request, {"user": user, "k": "k"}, optional=["k"])
    ks = set(table.numbers("k")) if "k" in table.columns else set()
    if len(ks) > 1 or any(k % 1 for k in ks):
        raise DataError("The column k must hold one whole number, the same in every row.")
    return list(table.ids("user").unique()), int(ks.pop()) if ks else None
