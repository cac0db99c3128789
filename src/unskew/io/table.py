"""The columns that were asked for, under the names of their roles."""

import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import cells
from unskew.io.conventions import EVERY, Conventions
from unskew.io.header import is_row_index
from unskew.io.ids import as_ids, lacking, respelt, unified

logger = logging.getLogger(__name__)

IDS = "user", "item", "id", "group", "variable"
"""The roles whose cells are names."""
OTHER = "column "
_ROUNDED = r"\d\.\d{1,14}E\+1[1-9]|\d\.\d+[eE]\+(1[6-9]|[2-9]\d)"
"""How Excel, and floats in general, show a number that is too long for them."""


@dataclass(frozen=True, eq=False)
class Table:
    origin: str
    form: str
    frame: pd.DataFrame
    """Its index counts the rows that were read, from 0."""
    columns: dict[str, str | int]
    """Each role's header or, in a file that has no header, its position."""
    places: Mapping[str, int]
    """Each role's column, counted from 0."""
    files: Mapping[int, str]
    """Each file, under the index of its first row."""
    dropped: Mapping[str, int] = field(default_factory=dict)
    """How many rows were left out, by reason."""
    merged: int = 0
    """How many of the others add nothing, such as a reading that a later one replaces."""
    positions: Mapping[str, int] = field(default_factory=dict)
    """Each role's column, as a user counts."""
    width: int | None = None
    """For rows that have no header, how many columns they have."""
    index: Collection[str] = ()
    """The roles of the columns that were a frame's index."""
    codes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Of a role whose cells are value labels, the number behind each."""
    conventions: Conventions = field(default_factory=Conventions)
    _ids: dict[str, pd.Categorical] = field(default_factory=dict, init=False)

    def require_rows(self) -> None:
        if self.frame.empty:
            which = "complete" if self.dropped else "data"
            raise DataError(f"{self.origin} has no {which} rows. Export it again.")

    def complete_in(self, *roles: str) -> Self:
        """Without the rows that lack one of these, and with a warning that counts them."""
        table = self
        for role in (role for role in roles if role in self.columns):
            table = table.without(table.gaps(role), f"no {role}", role)
        return table

    def without(self, rows: np.ndarray, reason: str, role: str = "id") -> Self:
        if not rows.any():
            return self
        count, where = int(rows.sum()), self._place(role, int(rows.argmax()))
        logger.warning("Rows with %s are left out: %d, the first in %s.", reason, count, where)
        return replace(self, frame=self.frame[~rows], dropped={**self.dropped, reason: count})

    def others(self) -> dict[str, str]:
        """Of a table that was read whole, the columns that have no role, by their names."""
        return {
            str(column or self.position(role)): role
            for role, column in self.columns.items()
            if role.startswith(OTHER)
        }

    def position(self, role: str) -> int:
        return self.positions.get(role, self.places[role] + 1)

    def is_index(self, role: str) -> bool:
        """Whether a column only holds the row names of the program that wrote it."""
        name = self.columns[role]
        return role in self.index or (
            isinstance(name, str) and is_row_index(name, self.frame[role])
        )

    def sentinels(self, role: str) -> list[str]:
        names = role, self.columns[role], self.position(role)
        return self.conventions.sentinels(*names, *[EVERY] * (role not in (*IDS, "time")))

    def gaps(self, role: str) -> np.ndarray:
        if self.frame[role].dtype.kind in "mM":
            return self.frame[role].isna().to_numpy()
        if self.frame[role].dtype in (np.int32, np.int64) and not self.sentinels(role):
            return np.zeros(len(self.frame), np.bool_)
        if role not in IDS:
            return self.parsed(role)[1]
        ids = self.ids(role)
        return lacking(ids.categories, self.sentinels(role))[ids.codes]

    def ids(self, role: str) -> pd.Categorical:
        """A gap becomes the empty id, which no model knows."""
        if role not in self._ids:
            ids = as_ids(self.frame[role])
            if self.frame[role].dtype.kind not in "iu":
                self._check_ids(role, ids.categories)
                ids = unified(ids)
            self._ids[role] = ids
        return self._ids[role]

    def _check_ids(self, role: str, names: pd.Index) -> None:
        some, kind = names[:: 1 + len(names) // 100], self.frame[role].dtype
        where = f"{self.origin}, column {self.columns[role]!r}"
        if 2 * sum(bool(re.fullmatch(r"\[.+,.+\]", name)) for name in some) > len(some):
            raise DataError(
                f"{where} holds lists, such as {some[-1][:40]}. Give each {role} a row of its own."
            )
        exact = 2**24 if kind == np.float32 else 2**53
        rounded = kind.kind == "f" and self.frame[role].abs().max() >= exact
        if rounded or any(re.fullmatch(_ROUNDED, name) for name in some):
            fix = "Export them again as text or whole numbers"
            logger.warning(
                "%s: long ids were saved as floats, which may merge them. %s.", where, fix
            )

    def spelt_as(self, other: Self, *roles: str) -> Self:
        """With these roles' ids as another table has them: its 7 for our 7.0."""
        shared = (role for role in roles if role in self.columns and role in other.columns)
        ids = {role: respelt(self.ids(role), other.ids(role).categories) for role in shared}
        return replace(self, frame=self.frame.assign(**ids))

    def numbers(self, role: str) -> np.ndarray:
        numbers, _ = self.parsed(role)
        self.refuse(role, ~np.isfinite(numbers), "a finite number, such as 1234.5")
        return numbers

    def flags(self, role: str, where: np.ndarray | bool = True) -> np.ndarray:
        numbers, _ = self.parsed(role)
        self.refuse(role, where & ~np.isin(numbers, (0, 1)), "0 or 1, true or false, or yes or no")
        return numbers == 1

    def probabilities(self, role: str, where: np.ndarray | bool = True) -> np.ndarray:
        numbers, _ = self.parsed(role)
        self.refuse(role, where & ~((numbers > 0) & (numbers <= 1)), "more than 0 and at most 1")
        return numbers

    def parsed(self, role: str, words: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's number or NaN, and whether it is a gap."""
        column, sentinels = self.frame[role], self.sentinels(role)
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(np.float64, na_value=np.nan)
            gaps = np.isnan(numbers)
        else:
            codes, distinct = cells.distinct(column)
            texts = pd.Series(distinct, dtype=object).astype(str).str.strip()
            marked = cells.among(texts, sentinels)
            texts = (
                texts.map(self.codes[role]) if role in self.codes else self._unmarked(texts, role)
            )
            numbers, gaps = cells.parse(texts, words)
            numbers, gaps = np.append(numbers, np.nan)[codes], np.append(gaps | marked, True)[codes]
        if not sentinels:
            return numbers, gaps
        gaps |= np.isin(numbers, cells.parse(sentinels, words=False)[0])
        return np.where(gaps, np.nan, numbers), gaps

    def _unmarked(self, texts: pd.Series, role: str) -> pd.Series:
        if not (decimal := self.conventions.decimal):
            # Semicolons separate cells where a comma is the decimal mark.
            doubtful = self.form.endswith("semicolons") and role in ("label", "weight", "score")
            if doubtful and (cell := cells.pointed_thousands(texts)):
                raise cells.unclear_mark(cell, f"{self.origin}, column {self.columns[role]!r}")
            return texts
        texts = cells.ungrouped(texts, decimal)
        return texts.str.replace(",", ".") if decimal == "comma" else texts

    def refuse(self, role: str, bad: np.ndarray, expected: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise DataError(
                f"{self._place(role, row)}: expected {expected}, found "
                f"{str(self.frame[role].iloc[row])[:80]!r}. "
                f"Correct or remove such rows ({bad.sum():,} of {len(bad):,})."
            )

    def _place(self, role: str, row: int) -> str:
        index = self.frame.index[row]
        first = max(start for start in self.files if start <= index)
        return f"{self.files[first]}, column {self.columns[role]!r}, data row {index - first + 1}"
