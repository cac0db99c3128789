"""The columns that were asked for, under the names of their roles."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import cells
from unskew.io.conventions import EVERY, Conventions
from unskew.io.header import is_row_index
from unskew.io.ids import as_ids, lacking, relabelled, respelt, unified
from unskew.io.raw_column import RawColumn
from unskew.io.schema import Variable, read_column
from unskew.io.value_labels import labelled_variable, no_answers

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
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By role, the value label of each code."""
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The roles whose columns the format calls categorical, each with its categories' order."""
    conventions: Conventions = field(default_factory=Conventions)
    _ids: dict[str, pd.Categorical] = field(default_factory=dict, init=False)

    def require_rows(self) -> None:
        if self.frame.empty:
            which = "complete" if self.dropped else "data"
            raise DataError(f"{self.origin} has no {which} rows. Export it again.")

    def complete_in(self, *roles: str) -> Self:
        """Without the rows that lack one of these, and with a warning that counts them."""
        table = self
        for role in roles:
            if role in self.columns:
                table = table.without(table.gaps(role), f"no {role}", role)
        return table

    def without(self, rows: np.ndarray, reason: str, role: str = "id") -> Self:
        if not rows.any():
            return self
        count = int(rows.sum())
        where = self._place(role, int(rows.argmax()))
        logger.warning("Rows with %s are left out: %d, the first in %s.", reason, count, where)
        return replace(self, frame=self.frame[~rows], dropped={**self.dropped, reason: count})

    def others(self) -> dict[str, str]:
        """Of a table that was read whole, the columns that have no role, by their names."""
        return {
            str(column or self.position(role)): role
            for role, column in self.columns.items()
            if role.startswith(OTHER)
        }

    def raw(self, role: str, name: str | None = None) -> RawColumn:
        """Return a role's column with all that its format says about it."""
        return RawColumn(
            name=name or str(self.columns[role]),
            origin=self.origin,
            values=self.frame[role],
            labels=self.labels.get(role, {}),
            categories=self.categories.get(role),
        )

    def with_copy(self, role: str, copy: str) -> Self:
        """Repeat a role's column under another role."""

        def extended(by_role: Mapping[str, Any]) -> dict[str, Any]:
            return {**by_role, copy: by_role[role]} if role in by_role else dict(by_role)

        return replace(
            self,
            frame=self.frame.assign(**{copy: self.frame[role]}),
            columns=extended(self.columns),
            places=extended(self.places),
            positions=extended(self.positions),
            labels=extended(self.labels),
            categories=extended(self.categories),
        )

    def where(self, role: str) -> str:
        return f"{self.origin}, column {self.columns[role]!r}"

    def position(self, role: str) -> int:
        return self.positions.get(role, self.places[role] + 1)

    def is_index(self, role: str) -> bool:
        """Whether a column only holds the row names of the program that wrote it."""
        name = self.columns[role]
        return role in self.index or (
            isinstance(name, str) and is_row_index(name, self.frame[role])
        )

    def sentinels(self, role: str) -> list[str]:
        names = [role, self.columns[role], self.position(role)]
        if role not in (*IDS, "time"):
            names.append(EVERY)
        return self.conventions.sentinels(*names)

    def gaps(self, role: str) -> np.ndarray:
        if self.frame[role].dtype.kind in "mM":
            return self.frame[role].isna().to_numpy()
        is_whole = self.frame[role].dtype in (np.int32, np.int64)
        if is_whole and not self.sentinels(role) and role not in self.labels:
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
            if role in self.labels:
                ids = relabelled(ids, self.labels[role])
            self._ids[role] = ids
        return self._ids[role]

    def _check_ids(self, role: str, names: pd.Index) -> None:
        sample = names[:: 1 + len(names) // 100]
        if 2 * sum(bool(re.fullmatch(r"\[.+,.+\]", name)) for name in sample) > len(sample):
            raise DataError(
                f"{self.where(role)} holds lists, such as {sample[-1][:40]}. Give each {role} a "
                "row of its own."
            )
        dtype = self.frame[role].dtype
        largest_exact = 2**24 if dtype == np.float32 else 2**53
        is_rounded = dtype.kind == "f" and self.frame[role].abs().max() >= largest_exact
        # Hexadecimal ids may hold an E too, but no plus sign.
        if is_rounded or any(re.fullmatch(_ROUNDED, name) for name in names if "+" in name):
            raise DataError(
                f"{self.where(role)}: long ids were saved as floats, which rounds them and may "
                "merge them. Export them again as text or whole numbers."
            )

    def spelt_as(self, other: Self, *roles: str) -> Self:
        """Give these roles' ids the spelling that another table has: its 7 for our 7.0."""
        shared = (role for role in roles if role in self.columns and role in other.columns)
        ids = {role: respelt(self.ids(role), other.ids(role).categories) for role in shared}
        table = replace(self, frame=self.frame.assign(**ids))
        table._ids.update(ids)  # or else they would be unified again
        return table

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
        """Return each cell's number or NaN, and whether it is a gap."""
        column = self.frame[role]
        sentinels = self.sentinels(role)
        if role in self.labels:
            return self._labelled_numbers(role, sentinels)
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(np.float64, na_value=np.nan)
            gaps = np.isnan(numbers)
        else:
            codes, distinct = cells.distinct(column)
            texts = pd.Series(distinct, dtype=object).astype(str).str.strip()
            self._check_points(texts, role)
            numbers, gaps = cells.parse(texts, words, self.conventions.decimal)
            if sentinels:
                gaps |= cells.among(texts, sentinels)
            numbers = np.append(numbers, np.nan)[codes]
            gaps = np.append(gaps, True)[codes]
        if not sentinels:
            return numbers, gaps
        gaps |= np.isin(numbers, cells.parse(sentinels, words=False)[0])
        return np.where(gaps, np.nan, numbers), gaps

    def _labelled_numbers(self, role: str, sentinels: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The codes are the values, except that yes and no are 1 and 0 however they are coded."""
        column = self.raw(role)
        variable = labelled_variable(column, sentinels)
        if variable.levels is not None:
            variable = Variable(name=variable.name, gaps=no_answers(column))
        if cells.is_text(column.values) and not variable.is_answer:
            return replace(self, labels={}).parsed(role)
        numbers = read_column(column, variable, sentinels, None).values
        return numbers, np.isnan(numbers)

    def _check_points(self, texts: pd.Series, role: str) -> None:
        """Semicolons and tabs go with decimal commas, and there a point may group thousands."""
        is_in_doubt = self.form.endswith(("semicolons", "tabs")) and not self.conventions.decimal
        if not is_in_doubt or role not in ("label", "weight", "score"):
            return
        if cell := cells.pointed_thousands(texts):
            raise cells.unclear_mark(cell, self.where(role))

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
