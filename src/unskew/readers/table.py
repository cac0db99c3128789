"""Users' own tables: a delimited text file, a Parquet file or a pandas frame."""

import csv
import io
import os
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from unskew.data.interactions import as_ids
from unskew.errors import DataError, suggest

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Column: TypeAlias = str | int
"""A header, or a position that counts from 1."""

_Locate: TypeAlias = Callable[[Sequence[str], str], dict[str, int]]
_IsHeader: TypeAlias = Callable[[Sequence[str], Sequence[str]], bool]

_SEPARATORS = ",\t;|"
_FIRST_BYTES = 1 << 20
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that were asked for, under the names of their roles."""

    origin: str
    frame: pd.DataFrame
    columns: dict[str, Column]
    """Each role's header or, in a file that has no header, its position."""

    def require_rows(self) -> None:
        if self.frame.empty:
            raise DataError(f"{self.origin} has no data rows. Export it again.")

    def ids(self, role: str) -> pd.Categorical:
        column = self.frame[role]
        self._refuse(role, column.isna().to_numpy(), "an id")
        ids = as_ids(column)
        self._refuse(role, (ids.categories == "")[ids.codes], "an id")
        return ids

    def numbers(self, role: str) -> np.ndarray:
        numbers = self._parsed(role)
        self._refuse(role, ~np.isfinite(numbers), "a finite number, with a point for decimals")
        return numbers

    def flags(self, role: str, where: np.ndarray | bool = True) -> np.ndarray:
        numbers = self._parsed(role)
        self._refuse(role, where & ~np.isin(numbers, (0, 1)), "0 or 1, true or false, or yes or no")
        return numbers == 1

    def probabilities(self, role: str, where: np.ndarray | bool = True) -> np.ndarray:
        numbers = self._parsed(role)
        self._refuse(role, where & ~((numbers > 0) & (numbers <= 1)), "more than 0 and at most 1")
        return numbers

    def blanks(self, role: str) -> np.ndarray:
        codes, texts = pd.factorize(self.frame[role])
        return np.array([*(not str(text).strip() for text in texts), True])[codes]

    def _parsed(self, role: str) -> np.ndarray:
        column = self.frame[role]
        if pd.api.types.is_numeric_dtype(column):
            return column.to_numpy(np.float64, na_value=np.nan)
        codes, texts = pd.factorize(column, use_na_sentinel=False)
        return _as_numbers(texts)[codes]

    def _refuse(self, role: str, bad: np.ndarray, expected: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            raise DataError(
                f"{self.origin}, column {self.columns[role]!r}, data row {row + 1}: "
                f"expected {expected}, found {str(self.frame[role].iloc[row])!r}. "
                f"Correct or remove such rows ({bad.sum():,} of {len(bad):,})."
            )


def read_table(
    source: Source, wanted: Mapping[str, Column], optional: Collection[str] = ()
) -> Table:
    """Read the column that `wanted` gives for each role. An optional role's may be absent."""

    def locate(header: Sequence[str], origin: str) -> dict[str, int]:
        return _locate(wanted, optional, header, origin)

    return _read(source, locate, lambda first, second: _is_header(first, second, wanted))


def read_every_column(source: Source, ids: Container[str]) -> Table:
    """Read a table with ids in its first column. Its first row is data if it starts with one."""

    def locate(header: Sequence[str], origin: str) -> dict[str, int]:
        return {f"{at + 1}:{name}": at for at, name in enumerate(header)}

    return _read(source, locate, lambda first, _: first[0] not in ids)


def _read(source: Source, locate: _Locate, is_header: _IsHeader) -> Table:
    if isinstance(source, pd.DataFrame):
        header = [str(name) for name in source.columns]
        found = locate(header, "The frame")
        frame = source.iloc[:, list(found.values())].set_axis(list(found), axis=1)
        return Table("The frame", frame, {role: header[at] for role, at in found.items()})

    path = Path(source)
    if not path.is_file():
        cause = "is a folder, not a file" if path.is_dir() else "does not exist"
        raise DataError(f"{path} {cause}. Check the path.")
    try:
        if path.suffix.lower() == ".parquet":
            return _read_parquet(path, locate)
        return _read_text(path, locate, is_header)
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise DataError(
            f"Cannot read {path}: {str(error).rstrip('.')}. "
            "Save it as UTF-8 CSV with the same number of columns in every row, or as Parquet."
        ) from error


def _read_parquet(path: Path, locate: _Locate) -> Table:
    header = parquet.read_schema(path).names
    names = {role: header[at] for role, at in locate(header, str(path)).items()}
    table = parquet.read_table(path, columns=list(names.values()))
    return Table(str(path), table.rename_columns(list(names)).to_pandas(), dict(names))


def _read_text(path: Path, locate: _Locate, is_header: _IsHeader) -> Table:
    first, second, separator = _first_rows(path)
    has_header = is_header(first, second)
    found = locate(first if has_header else [""] * len(first), str(path))
    names = [f"f{at}" for at in found.values()]
    # Everything is read as text, so that 007, 7 and NA stay three different ids.
    text = dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
    table = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(autogenerate_column_names=True),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        arrow_csv.ConvertOptions(include_columns=names, column_types=text),
    )
    frame = table.rename_columns(list(found)).to_pandas().iloc[int(has_header) :]
    columns = {role: first[at] if has_header else at + 1 for role, at in found.items()}
    return Table(str(path), frame, dict(columns))


def _first_rows(path: Path) -> tuple[list[str], list[str], str]:
    """The first two rows' cells, under the separator that makes the most of the first."""
    with pa.input_stream(path) as stream:
        start = stream.read(_FIRST_BYTES)
    if b"\0" in start:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8 CSV, or as Parquet.")
    text = start.decode("utf-8-sig", errors="replace").lstrip("\r\n")
    if not text.strip():
        raise DataError(f"{path} is empty. Export it again.")
    readers = {s: csv.reader(io.StringIO(text, newline=""), delimiter=s) for s in _SEPARATORS}
    rows = {separator: next(reader) for separator, reader in readers.items()}
    separator = max(rows, key=lambda s: len(rows[s]))
    return [cell.strip() for cell in rows[separator]], next(readers[separator], []), separator


def _is_header(first: Sequence[str], second: Sequence[str], wanted: Mapping[str, Column]) -> bool:
    """A row is a header if a role is given by name, or if it has a word where a number is due.

    Where only ids are due, it is one if each of them has a digit in the next row and none here.
    """
    if not all(str(column).isdecimal() for column in wanted.values()):
        return True
    places = {role: int(at) - 1 for role, at in wanted.items() if 0 < int(at) <= len(first)}
    if due := [first[at] for role, at in places.items() if role not in ("user", "item")]:
        return bool(np.isnan(_as_numbers([cell for cell in due if cell])).any())
    digits = [[any(map(str.isdigit, cell)) for cell in row] for row in (first, second)]
    return len(second) == len(first) and all(
        digits[1][at] > digits[0][at] for at in places.values()
    )


def _locate(
    wanted: Mapping[str, Column], optional: Collection[str], header: Sequence[str], origin: str
) -> dict[str, int]:
    found: dict[str, int] = {}
    for role, column in wanted.items():
        name = str(column)
        matches = [at for at, cell in enumerate(header) if cell == name]
        matches = matches or [at for at, cell in enumerate(header) if cell.lower() == name.lower()]
        if not matches and name.isdecimal() and 1 <= int(name) <= len(header):
            matches = [int(name) - 1]
        if not matches and role in optional:
            continue
        if not matches:
            hint = suggest(name, header) if any(header) else f"Count from 1 to {len(header)}."
            raise DataError(f"{origin} has no column {name!r} for the {role}. {hint}")
        if len(matches) > 1:
            raise DataError(f"{origin} has several columns named {name!r}. Give the position.")
        if matches[0] in found.values():
            raise DataError(f"{origin}: column {name!r} has two roles. Give the {role} its own.")
        found[role] = matches[0]
    return found


def _as_numbers(texts: Sequence[object]) -> np.ndarray:
    """NaN for whatever is not a number."""
    cleaned = pd.Series(texts, dtype=object).astype(str).str.strip().str.lower().replace(_WORDS)
    return pd.to_numeric(cleaned, errors="coerce").to_numpy(np.float64)
