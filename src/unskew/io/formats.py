"""Open whatever a user gives as one or more sheets, each format by its own library."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from unskew.errors import DataError
from unskew.io.cells import text_of
from unskew.io.delimited import delimited, streamed
from unskew.io.delta import delta_sheet
from unskew.io.file import File, as_file
from unskew.io.folders import Part, Parts, parts_of
from unskew.io.frames import (
    ArrowStream,
    as_frame,
    categories_of,
    from_arrow,
    in_memory,
    index_of,
    sheet_of,
    with_plain_cells,
)
from unskew.io.json_tables import json_sheet
from unskew.io.sheet import Sheet
from unskew.io.text import content_of, is_compressed
from unskew.io.workbooks import is_a_workbook, workbook, workbook_rows

__all__ = ["UNREADABLE", "Source", "as_frame", "explained", "is_parquet", "rows_of", "sheets_of"]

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
    if isinstance(source, str | os.PathLike):
        source = parts_of(source)
    if isinstance(source, Parts):
        for part in source:
            with explained(str(part.file)):
                sheet = _open_part(part)
            yield sheet
    elif isinstance(source, bytes):
        with explained("The request"):
            sheet = delimited(source, File("The request"))
        yield sheet
    else:
        with explained("The frame"):
            sheet = in_memory(source)
        yield sheet


def rows_of(source: os.PathLike[str]) -> tuple[str, Iterator[list[str]]]:
    """Return a file's form, and its rows as text. Delimited text is never in memory whole."""
    file = as_file(source)
    if is_a_workbook(Path(file)):
        return "a workbook", iter(workbook_rows(file))
    if _suffix(Path(file)) not in (*_READERS, *_UNREAD):
        return streamed(file)
    sheet = _open(file)
    frames = sheet.load(1, range(len(sheet.top[0])))
    rows = (list(map(str, row)) for frame in frames for row in frame.itertuples(index=False))
    if sheet.named:
        return sheet.form, chain([list(sheet.top[0])], rows)
    return sheet.form, rows


def is_parquet(path: Path) -> bool:
    """Hive and Athena give its files no extension."""
    with path.open("rb") as file:
        return _suffix(path) in (".parquet", ".pq") or file.read(5) == b"PAR1\x15"


def _suffix(path: Path) -> str:
    """Return the extension that names the format, under any compression."""
    if is_compressed(path):
        path = path.with_suffix("")
    return path.suffix.lower()


@contextmanager
def explained(origin: str) -> Iterator[None]:
    try:
        yield
    except UNREADABLE as error:
        raise DataError(
            f"Cannot read {origin}: {str(error).rstrip('.')[:300]}. "
            "Save it as UTF-8 CSV with the same number of columns in every row, or as Parquet."
        ) from error


def _open_part(part: Part) -> Sheet:
    if part.delta_version:
        return delta_sheet(Path(part.file), part.delta_version)
    return replace(_open(part.file), partitions=part.partitions)


def _open(file: File) -> Sheet:
    path = Path(file)
    suffix = _suffix(path)
    if suffix in _UNREAD:
        raise ValueError(f"its format is {_UNREAD[suffix]}, which unskew does not read")
    if is_a_workbook(path):
        return workbook(file)
    if is_parquet(path):
        return _parquet(path)
    if suffix in _READERS:
        return _READERS[suffix](file)
    return delimited(content_of(path), file)


def _parquet(path: Path) -> Sheet:
    schema = parquet.read_schema(path)

    def load(skip: int, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        names = [schema.names[column] for column in columns]
        with parquet.ParquetFile(path) as file:
            batches = [schema.empty_table()]
            if file.metadata.num_rows:
                batches = file.iter_batches(_CELLS_AT_ONCE // len(names), columns=names)
            for batch in batches:
                yield with_plain_cells(from_arrow(pa.table(batch.select(names)), keep_text=True))

    # Only the first rows are read for the order of the categories.
    categories = {}
    if coded := [field.name for field in schema if pa.types.is_dictionary(field.type)]:
        with parquet.ParquetFile(path) as file:
            for batch in islice(file.iter_batches(1, columns=coded), 1):
                categories = categories_of(from_arrow(pa.table(batch)))
    # Parquet keeps a dictionary only for text. For numbers, pandas leaves a note.
    for column in (schema.pandas_metadata or {}).get("columns", ()):
        if column["pandas_type"] == "categorical":
            categories.setdefault(column["field_name"], [])
    return Sheet(
        origin=str(path),
        form="Parquet",
        top=[schema.names],
        load=load,
        named=True,
        index=index_of(schema),
        categories=categories,
    )


def _arrow(file: File) -> Sheet:
    from pyarrow import feather, orc

    if _suffix(Path(file)) == ".orc":
        table = orc.read_table(str(file))
        form = "ORC"
    else:
        table = feather.read_table(str(file))
        form = "an Arrow file"
    return sheet_of(from_arrow(table), str(file), form, index_of(table.schema))


def _array(file: File) -> Sheet:
    return replace(in_memory(np.load(file, allow_pickle=False)), origin=str(file))


def _statistics(file: File) -> Sheet:
    """The program's own missing values are gaps. Labelled codes stay codes."""
    import pyreadstat

    reader, form = _STATISTICS[_suffix(Path(file))]
    options = {"encoding": file.encoding} if file.encoding and reader != "read_por" else {}
    try:
        frame, metadata = getattr(pyreadstat, reader)(str(file), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from error
    labels = {}
    for name, by_code in metadata.variable_value_labels.items():
        labels[name] = {text_of(code): str(label).strip() for code, label in by_code.items()}
    return replace(sheet_of(frame, str(file), form), labels=labels)


_READERS: dict[str, Callable[[File], Sheet]] = {
    ".npy": _array,
    **dict.fromkeys((".feather", ".arrow", ".ipc", ".orc"), _arrow),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), json_sheet),
    **dict.fromkeys(_STATISTICS, _statistics),
}
