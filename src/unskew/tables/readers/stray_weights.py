"""Counts or survey weights that nobody named, which would leave each row counting once."""

import re
from collections.abc import Iterable

import numpy as np

from unskew.errors import DataError
from unskew.io import Table

_NAMED_AS_A_WEIGHT = re.compile(
    r"(.*[\W_])?(weights?|wg?ts?|wght|pw|pweight|perwt|pwgtp)([\W_].*)?"
    r"|n|counts?|freq(uency)?|total|pop(ulation)?|people|persons|share|prop(ortion)?|percent",
    re.I,
)


def require_no_stray_weight(table: Table, unread: Iterable[str]) -> None:
    """Refuse a column, among the roles that nothing reads, that is named as weights are."""
    if "weight" in table.columns:
        return
    for role in unread:
        name = str(table.columns[role])
        if _NAMED_AS_A_WEIGHT.fullmatch(name) and (table.parsed(role)[0] >= 0).all():
            raise DataError(
                f"{table.where(role)} may say how many cases each row stands for. If so, "
                f"give --weight {name!r}. If not, give --drop {name!r}."
            )


def possible_weights(table: Table, unread: Iterable[str]) -> list[str]:
    """Name the unread columns whose cells could be weights, whatever their headers."""
    names = []
    for role in unread:
        numbers = table.parsed(role)[0]
        numbers_the_rows = len(np.unique(numbers)) == len(numbers) and (numbers % 1 == 0).all()
        if (numbers > 0).all() and np.ptp(numbers) > 0 and not numbers_the_rows:
            names.append(str(table.columns[role]))
    return names
