"""The columns that were asked for, under the names of their roles."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from unskew.errors import DataError
from unskew.io import cells
from unskew.io.ids import as_ids

log = logging.getLogger(__name__)

IDS = "user", "item", "id", "group", "variable"
"""The roles whose cells are names."""
OTHER = "column "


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
        log.warning("Rows with %s are left out: %d, the first in %s.", reason, count, where)
        return replace(self, frame=self.frame[~rows], dropped={**self.dropped, reason: count})

    def others(self) -> dict[str, str]:
        """Of a table that was read whole, the columns that have no role, by their names."""
        return {
            str(column or self.places[role] + 1): role
            for role, column in self.columns.items()
            if role.startswith(OTHER)
        }

    def gaps(self, role: str) -> np.ndarray:
        """Only an empty id is a gap, since `NA` may be someone's."""
        if role not in IDS:
            return self._parsed(role)[1]
        ids = self.ids(role)
        return (ids.categories == "")[ids.codes]

    def ids(self, role: str) -> pd.Categorical:
        """A gap becomes the empty id, which no model knows."""
        if role not in self._ids:
            self._ids[role] = as_ids(self.frame[role])
        return self._ids[role]

    def numbers(self, role: str) -> np.ndarray:
        numbers, _ = self._parsed(role)
        self.refuse(role, ~np.isfinite(numbers), "a finite number, such as 1234.5")
        return numbers

    def flags(self, role: str, where: np.ndarray | bool = True) -> np.ndarray:
        numbers, _ = self._parsed(role)
        self.refuse(role, where & ~np.isin(numbers, (0, 1)), "0 or 1, true or false, or yes or no")
        return numbers == 1

    def probabilities(self, role: str, where: np.ndarray | bool = True) -> np.ndarray:
        numbers, _ = self._parsed(role)
        self.refuse(role, where & ~((numbers > 0) & (numbers <= 1)), "more than 0 and at most 1")
        return numbers

    def numbers_or_text(self, role: str) -> np.ndarray:
        """Numbers if every cell is one or a gap. A gap is NaN either way."""
        numbers, gaps = self._parsed(role, words=False)
        words = ~np.isfinite(numbers) & ~gaps
        if not words.any():
            return numbers
        if 2 * words.sum() < np.sum(~gaps):
            where = self._place(role, int(words.argmax()))
            log.warning("%s is no number, so the whole column is read as categories.", where)
        texts = self.frame[role].astype(str).str.normalize("NFKC").str.strip().str.casefold()
        return texts.mask(gaps).to_numpy()

    def _parsed(self, role: str, words: bool = True) -> tuple[np.ndarray, np.ndarray]:
        column = self.frame[role]
        if pd.api.types.is_numeric_dtype(column):
            numbers = column.to_numpy(np.float64, na_value=np.nan)
            return numbers, np.isnan(numbers)
        codes, texts = cells.distinct(column)
        numbers, gaps = cells.parse(texts, words)
        return np.append(numbers, np.nan)[codes], np.append(gaps, True)[codes]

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
