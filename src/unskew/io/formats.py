"""Open whatever a user gives as one or more sheets, each format by its own library."""

import json
import logging
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from unskew.errors import DataError
from unskew.io.compressed import OPENERS, content_of
from unskew.io.delimited import delimited, streamed
from unskew.io.folders import Parts, parts_of
from unskew.io.frames import (
    ArrowStream,
    as_cell,
    as_frame,
    from_arrow,
    in_memory,
    index_of,
    sheet_of,
    with_plain_cells,
)
from unskew.io.sheet import TOP_ROWS, Sheet, check_expansion
from unskew.io.text import as_utf8, check_lines

__all__ = ["UNREADABLE", "Source", "as_frame", "explained", "is_parquet", "rows_of", "sheets_of"]

logger = logging.getLogger(__name__)

Source: TypeAlias = (
    str
    | os.PathLike[str]
    | Parts
    | pd.DataFrame
    | ArrowStream
    | np.ndarray
    | sparse.sparray
    | sparse.spmatrix
)

_DAMAGED_ARCHIVE = zipfile.BadZipFile, zlib.error, lzma.LZMAError
UNREADABLE = OSError, ValueError, EOFError, pa.ArrowException, *_DAMAGED_ARCHIVE

_CELLS_AT_ONCE = 1 << 23
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_STATISTICS = {
    ".dta": ("read_dta", "a Stata file"),
    ".sav": ("read_sav", "an SPSS file"),
    ".zsav": ("read_sav", "an SPSS file"),
    ".por": ("read_por", "an SPSS portable file"),
    ".xpt": ("read_xport", "a SAS transport file"),
    ".sas7bdat": ("read_sas7bdat", "a SAS file"),
}
_UNREAD = {".rds": "R's", ".rda": "R's", ".rdata": "R's", ".pkl": "a pickle", ".avro": "Avro"}


def sheets_of(source: Source | bytes) -> Iterator[Sheet]:
    source = parts_of(Path(source)) if isinstance(source, str | os.PathLike) else source
    if isinstance(source, Parts):
        for path, partitions in source.items():
            with explained(str(path)):
                sheet = _open(path)
            yield replace(sheet, partitions=partitions)
        return
    origin = "The request" if isinstance(source, bytes) else "The frame"
    with explained(origin):
        sheet = delimited(source, origin) if isinstance(source, bytes) else in_memory(source)
    yield sheet


def rows_of(path: Path) -> tuple[str, Iterator[list[str]]]:
    """A file's form, and its rows as text, one at a time. Text is never in memory whole."""
    if _is_a_workbook(path):
        return "a workbook", iter(_cells(path))
    if _suffix(path) not in (*_READERS, *_UNREAD):
        return streamed(path)
    sheet = _open(path)
    frames = sheet.load(1, range(len(sheet.top[0])))
    rows = (list(map(str, row)) for frame in frames for row in frame.itertuples(index=False))
    return sheet.form, chain([list(sheet.top[0])] if sheet.named else [], rows)


def is_parquet(path: Path) -> bool:
    """Hive and Athena give its files no extension."""
    with path.open("rb") as file:
        return _suffix(path) in (".parquet", ".pq") or file.read(5) == b"PAR1\x15"


def _suffix(path: Path) -> str:
    """The extension that names the format, under any compression."""
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in OPENERS]
    return suffixes[-1] if suffixes else ""


@contextmanager
def explained(origin: str) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise DataError(
            f"Cannot read {origin}: {str(error).rstrip('.')[:300]}. "
            "Save it as UTF-8 CSV with the same number of columns in every row, or as Parquet."
        ) from error


def _open(path: Path) -> Sheet:
    suffix = _suffix(path)
    if suffix in _UNREAD:
        raise ValueError(f"its format is {_UNREAD[suffix]}, which unskew does not read")
    if _is_a_workbook(path):
        return _workbook(path)
    if is_parquet(path):
        return _parquet(path)
    return _READERS[suffix](path) if suffix in _READERS else delimited(content_of(path), str(path))


def _parquet(path: Path) -> Sheet:
    schema = parquet.read_schema(path)

    def load(skip: int, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        names = [schema.names[at] for at in columns]
        with parquet.ParquetFile(path) as file:
            batches = file.iter_batches(_CELLS_AT_ONCE // len(names), columns=names)
            for batch in batches if file.metadata.num_rows else [schema.empty_table()]:
                yield with_plain_cells(from_arrow(pa.table(batch.select(names)), keep_text=True))

    return Sheet(str(path), "Parquet", [schema.names], load, True, index_of(schema))


def _arrow(path: Path) -> Sheet:
    from pyarrow import feather, orc

    read, form = (orc, "ORC") if _suffix(path) == ".orc" else (feather, "an Arrow file")
    table = read.read_table(str(path))
    return sheet_of(from_arrow(table), str(path), form, index_of(table.schema))


def _array(path: Path) -> Sheet:
    return replace(in_memory(np.load(path, allow_pickle=False)), origin=str(path))


def _statistics(path: Path) -> Sheet:
    """Its own marks for a gap are gaps. A column whose every value has a label holds the labels."""
    import pyreadstat

    reader, form = _STATISTICS[_suffix(path)]
    try:
        frame, about = getattr(pyreadstat, reader)(str(path))
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from error
    codes = {}
    for name, labels in about.variable_value_labels.items():
        if frame[name].dropna().isin(labels).all() and len(set(labels.values())) == len(labels):
            frame[name] = frame[name].map(labels)
            codes[name] = {label: code for code, label in labels.items()}
    return replace(sheet_of(frame, str(path), form), codes=codes)


def _json(path: Path) -> Sheet:
    """JSON Lines, or one document that holds a table."""
    content, _ = as_utf8(content_of(path), str(path))
    records, form, unit = _records(_parsed(content)), "JSON", "entry"
    if records is None:
        check_lines(content, str(path))
        records, form, unit = list(map(_parsed, content.splitlines())), "JSON Lines", "line"
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise DataError(f"{path}, {unit} {number}: expected one JSON object on each {unit}.")
    rows = [
        {key: None if cell is None else str(as_cell(cell)) for key, cell in record.items()}
        for record in records
        if record
    ]
    return sheet_of(pd.DataFrame(rows, dtype=object), str(path), form)


def _records(document: Any) -> list[Any] | None:
    """Of an array, or of pandas' `split`, `table` and `columns` layouts."""
    match document:
        case list():
            return document
        case {"columns": list(names), "data": list(rows)} if all(type(r) is list for r in rows):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        case {"data": [dict(), *_] as rows}:
            return rows
        case dict() if document and all(isinstance(own, dict) for own in document.values()):
            return pd.DataFrame(document, dtype=object).to_dict("records")
    return None


def _parsed(text: bytes) -> Any:
    try:
        return json.loads(text.strip() or "{}", parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None


def _is_a_workbook(path: Path) -> bool:
    if _suffix(path) != ".xls":
        return _suffix(path) in _WORKBOOKS
    with path.open("rb") as file:  # many tools give this name to text with tabs
        return file.read(2) in (b"\xd0\xcf", b"PK")


def _workbook(path: Path) -> Sheet:
    rows = _cells(path)

    def load(skip: int, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        yield pd.DataFrame({at: [row[at] for row in rows[skip:]] for at in columns}, dtype=object)

    return Sheet(str(path), "an Excel workbook", rows[:TOP_ROWS], load)


def _cells(path: Path) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    if _suffix(path) != ".xls":
        with zipfile.ZipFile(path) as archive:
            check_expansion(path, sum(member.file_size for member in archive.infolist()))
    try:
        book = CalamineWorkbook.from_path(str(path))
        filled = [sheet for sheet in map(book.get_sheet_by_name, book.sheet_names) if sheet.height]
        cells = filled[0].to_python(skip_empty_area=False) if filled else []
    except CalamineError as error:
        raise ValueError(error) from error
    if len(filled) > 1:
        logger.warning("%s has %d sheets. Only %r is read.", path, len(filled), filled[0].name)
    return [row for row in ([_shown(cell) for cell in row] for row in cells) if any(row)]


def _shown(cell: object) -> str:
    """Excel keeps every number as a float, but shows 7.0 as 7."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


_READERS: dict[str, Callable[[Path], Sheet]] = {
    ".npy": _array,
    **dict.fromkeys((".feather", ".arrow", ".ipc", ".orc"), _arrow),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _json),
    **dict.fromkeys(_STATISTICS, _statistics),
}
