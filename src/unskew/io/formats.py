"""Open whatever a user gives as one or more sheets."""

import glob
import json
import logging
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from unskew.errors import DataError
from unskew.io.compressed import OPENERS, content_of
from unskew.io.delimited import as_utf8, delimited
from unskew.io.sheet import TOP_ROWS, Sheet, check_expansion

log = logging.getLogger(__name__)


class ArrowStream(Protocol):
    """An Arrow table, a Polars frame, a DuckDB relation and their like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source: TypeAlias = (
    str
    | os.PathLike[str]
    | pd.DataFrame
    | ArrowStream
    | np.ndarray
    | sparse.sparray
    | sparse.spmatrix
)

_DAMAGED_ARCHIVE = zipfile.BadZipFile, zlib.error, lzma.LZMAError
UNREADABLE = OSError, ValueError, EOFError, pa.ArrowException, *_DAMAGED_ARCHIVE


def sheets_of(source: Source | bytes) -> Iterator[Sheet]:
    if isinstance(source, bytes):
        with explained("The request"):
            sheet = delimited(*as_utf8(source, "The request"), "The request")
        yield sheet
        return
    if not isinstance(source, str | os.PathLike):
        yield _frame(as_frame(source), "The frame", "a frame")
        return
    for path in _files(Path(source)):
        with explained(str(path)):
            sheet = _open(path)
        yield sheet


def as_frame(data: Any) -> pd.DataFrame:
    """Any table in memory. An array's columns are named by their positions, from 1."""
    if isinstance(data, pd.DataFrame):
        return data
    if sparse.issparse(data):
        entries = sparse.coo_array(data)
        return pd.DataFrame({"user": entries.row, "item": entries.col, "label": entries.data})
    if isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.names:
        return pd.DataFrame(data)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return pd.DataFrame(data, columns=[str(at + 1) for at in range(data.shape[1])])
    if hasattr(data, "__arrow_c_stream__"):
        with explained("The frame"):
            return _from_arrow(pa.table(data))
    raise DataError(
        f"A {type(data).__name__} is not a table. Give a path, a pandas or Polars frame, an Arrow "
        "table, or an array with two axes."
    )


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    # As floats, long ids in a column with a gap would lose digits.
    return table.to_pandas(integer_object_nulls=True, ignore_metadata=True)


@contextmanager
def explained(origin: str) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise DataError(
            f"Cannot read {origin}: {str(error).rstrip('.')[:300]}. "
            "Save it as UTF-8 CSV with the same number of columns in every row, or as Parquet."
        ) from error


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():  # without _SUCCESS, .crc files and the like
        inside = (file.relative_to(path) for file in path.rglob("*"))
        found = [path / f for f in inside if not any(p.startswith((".", "_")) for p in f.parts)]
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = sorted(file for file in found if file.is_file())
    if not files:
        cause = "is a folder with no files" if path.is_dir() else "does not exist"
        raise DataError(f"{path} {cause}. Check the path.")
    return files


def _open(path: Path) -> Sheet:
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in OPENERS]
    suffix = suffixes[-1] if suffixes else ""
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(path)
    content, encoding = as_utf8(content_of(path), str(path))
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json_lines(content, str(path))
    return delimited(content, encoding, str(path))


def _frame(frame: pd.DataFrame, origin: str, form: str) -> Sheet:
    header = [str(name).strip() for name in frame.columns]
    top = [header] if header else []
    return Sheet(origin, form, top, lambda _, columns: frame.iloc[:, list(columns)], named=True)


def _parquet(path: Path) -> Sheet:
    header = parquet.read_schema(path).names

    def load(skip: int, columns: Sequence[int]) -> pd.DataFrame:
        return _from_arrow(parquet.ParquetFile(path).read([header[at] for at in columns]))

    return Sheet(str(path), "Parquet", [header], load, named=True)


def _json_lines(content: bytes | bytearray, origin: str) -> Sheet:
    records = []
    for number, line in enumerate(bytes(content).splitlines(), 1):
        try:
            record = json.loads(line.strip() or "{}", parse_int=str, parse_float=str)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(f"{origin}, line {number}: expected one JSON object on each line.")
        if record:
            records.append({k: None if v is None else str(v) for k, v in record.items()})
    return _frame(pd.DataFrame(records, dtype=object), origin, "JSON Lines")


def _workbook(path: Path) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    with zipfile.ZipFile(path) as archive:
        check_expansion(path, sum(member.file_size for member in archive.infolist()))
    try:
        book = CalamineWorkbook.from_path(str(path))
        filled = [sheet for sheet in map(book.get_sheet_by_name, book.sheet_names) if sheet.height]
        cells = filled[0].to_python(skip_empty_area=False) if filled else []
    except CalamineError as error:
        raise ValueError(error) from error
    if len(filled) > 1:
        log.warning("%s has %d sheets. Only %r is read.", path, len(filled), filled[0].name)
    rows = [row for row in ([_shown(cell) for cell in row] for row in cells) if any(row)]

    def load(skip: int, columns: Sequence[int]) -> pd.DataFrame:
        return pd.DataFrame({at: [row[at] for row in rows[skip:]] for at in columns}, dtype=object)

    return Sheet(str(path), "an Excel workbook", rows[:TOP_ROWS], load)


def _shown(cell: object) -> str:
    """Excel keeps every number as a float, but shows 7.0 as 7."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
