"""Read a table's numbers as a sparse matrix, a block at a time, and keep its labels aside."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pyarrow import parquet
from scipy import sparse

from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.readers.feature_filter import annotation_columns
from unskew.counts.readers.raw_matrix import RawMatrix, SheetLayout, is_name_header
from unskew.errors import DataError
from unskew.io import cells
from unskew.io.file import File
from unskew.io.formats import rows_of
from unskew.io.header import first_full_row, has_row_names, is_row_index, names_an_index

logger = logging.getLogger(__name__)

_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,\xa0\u202f ]*(e[-+]?\d+)?\s*", re.I)
_POINTED = re.compile(r"\d+([.,]\d+)+")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_TOP_ROWS = 20
"""The first rows of a table, which decide its header and its columns of labels."""
_POINTED_NUMBERS_KEPT = 100


def read_rows(path: File) -> RawMatrix:
    """Read a delimited text file or a spreadsheet."""
    form, rows = rows_of(path)
    pointed_numbers = set[str]()

    def recording_rows() -> Iterator[list[str]]:
        """Keep the first few numbers that have a point or a comma, as they were written."""
        for row in rows:
            wants_more = len(pointed_numbers) < _POINTED_NUMBERS_KEPT
            if wants_more and re.search("[.,]", "".join(row[1:])):
                pointed_numbers.update(cell for cell in row[1:] if _POINTED.fullmatch(cell))
            yield row

    raw = _from_rows(recording_rows(), str(path), form, decimal_comma=form.endswith("semicolons"))

    # If 1.234 meant 1234, no value reaches 1000, and all the smaller ones are whole.
    values = raw.values.data
    may_be_grouped = pointed_numbers and all(map(_GROUPED.fullmatch, pointed_numbers))
    if may_be_grouped and values.max() < 1000 and np.mean(values % 1 == 0) > 0.5:
        raise DataError(
            f"{path} holds whole counts and a few numbers like {min(pointed_numbers)}, whose mark "
            "may group thousands. Export it without thousands separators, or as Parquet."
        )
    return raw


def read_parquet(path: Path) -> RawMatrix:
    file = parquet.ParquetFile(path)
    batches = file.iter_batches(max(1, BLOCK // max(1, len(file.schema_arrow))))
    return _from_frames((batch.to_pandas() for batch in batches), str(path), "Parquet")


def read_frame(frame: pd.DataFrame) -> RawMatrix:
    blocks = (frame.iloc[rows] for rows in slices(len(frame), BLOCK // max(1, frame.shape[1])))
    return _from_frames(blocks, "The frame", "a pandas frame")


def _is_text(row: Sequence[str]) -> np.ndarray:
    """Mark the cells of text. `1,234` is none, so that its column is refused and not set aside."""
    numbers, gaps = cells.parse(row, words=False)
    return np.isnan(numbers) & ~gaps & [not _NUMERAL.fullmatch(cell) for cell in row]


def _non_count_columns(
    header: Sequence[str], is_text: np.ndarray, first_column: Sequence[object], origin: str
) -> np.ndarray:
    """Mark the columns whose numbers are not counts: annotations, and a writer's row index."""
    marked = annotation_columns(header) & ~is_text
    if marked.any():
        names = [name for name, is_marked in zip(header, marked, strict=True) if is_marked]
        logger.warning(
            "%s: the columns %s are read as annotations, not counts.", origin, names[:10]
        )
    marked |= [bool(name) and names_an_index(name) for name in header]
    if len(header) and is_row_index(header[0], pd.Series(first_column)):
        marked[0] = True
    return marked


class _Columns(NamedTuple):
    """What the first rows of a text table say about its columns."""

    header: np.ndarray | None
    is_label: np.ndarray
    is_short: bool
    """Whether the first row leaves out the first column, as R writes a header."""


def _inspect_top(top: list[list[str]], origin: str) -> _Columns:
    is_short = has_row_names(top[0], top[1:])
    first_row = [cell.strip() for cell in top[0]]
    if is_short:
        first_row.insert(0, "")
    body = [row for row in top[1:] if len(row) == len(first_row)]
    if not body:
        body = [first_row]

    is_label = np.mean([_is_text(row) for row in body], axis=0) > 0.5
    starts_with_names = is_name_header(first_row[0])
    has_header = starts_with_names or bool(_is_text(first_row)[~is_label].any())
    is_label[0] |= starts_with_names
    header = np.array(first_row, object)
    is_label |= (header == "") & np.all(np.array(body) == "", axis=0)  # after a trailing separator
    if not has_header:
        return _Columns(None, is_label, is_short)
    is_label |= _non_count_columns(first_row, is_label, [row[0] for row in body], origin)
    return _Columns(header, is_label, is_short)


def _from_rows(rows: Iterator[list[str]], origin: str, form: str, decimal_comma: bool) -> RawMatrix:
    top = list(islice(rows, _TOP_ROWS))
    if top:
        top = top[first_full_row(top) :]
    if not top:
        raise _no_numbers_error(origin)
    header, is_label, is_short = _inspect_top(top, origin)
    if header is not None:
        del top[0]
    width = len(is_label)
    label_columns = np.flatnonzero(is_label)
    labels: list[list[str]] = []

    def parse(number: int, row: list[str]) -> np.ndarray:
        """Move the row's labels to `labels`, and return its numbers."""
        if len(row) != width:
            raise DataError(
                f"{origin}, data row {number}, has {len(row):,} cells and the others {width:,}. "
                "The file may be cut short. Export it again."
            )
        labels.append([row[column].strip() for column in label_columns])
        for column in label_columns[::-1]:
            del row[column]
        try:
            return np.array(row, np.float32)
        except ValueError:
            if decimal_comma:
                row = [cell.replace(",", ".") for cell in row]
            return cells.parse(row, words=False)[0].astype(np.float32)

    numbered_rows = enumerate(chain(top, rows), 1)
    rows_per_block = max(1, BLOCK // width)
    blocks = []
    while block := [parse(number, row) for number, row in islice(numbered_rows, rows_per_block)]:
        blocks.append(sparse.csr_array(np.array(block)))

    label_table = pd.DataFrame(labels, columns=label_columns, dtype=object)
    if header is None:
        layout = SheetLayout(None, label_table, [], is_short)
    else:
        layout = SheetLayout(list(header[~is_label]), label_table, list(header[is_label]), is_short)
    return _raw_matrix(blocks, layout, origin, form)


def _from_frames(frames: Iterable[pd.DataFrame], origin: str, form: str) -> RawMatrix:
    """Join blocks of rows. The first block decides which columns are labels."""
    blocks = []
    label_blocks = []
    is_label = None
    for frame in frames:
        # A frame of bare positions, filtered or not, has no names in its index.
        indexed = frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)
        if is_label is None:
            is_label = _label_columns(frame, indexed, origin)

        numbers = frame.iloc[:, ~is_label]
        if any(dtype.kind == "O" for dtype in numbers.dtypes):
            numbers = numbers.apply(pd.to_numeric, errors="coerce")
        blocks.append(sparse.csr_array(numbers.to_numpy(np.float32, na_value=np.nan)))

        # Labels are kept under their positions, where an index counts as the first column.
        titles = [str(column) for column in frame.columns]
        labels = frame.iloc[:, is_label].set_axis(np.flatnonzero(is_label) + int(indexed), axis=1)
        if indexed:
            titles.insert(0, frame.index.name or "")
            labels.insert(0, 0, frame.index.to_flat_index())
        label_blocks.append(labels.reset_index(drop=True))
    if not blocks:
        raise _no_numbers_error(origin)

    labels = pd.concat(label_blocks, ignore_index=True)
    layout = SheetLayout(
        header=list(np.delete(np.array(titles, object), labels.columns.to_numpy(int))),
        labels=labels,
        titles=[titles[position] for position in labels.columns],
        indexed=indexed,
    )
    return _raw_matrix(blocks, layout, origin, form)


def _label_columns(frame: pd.DataFrame, indexed: bool, origin: str) -> np.ndarray:
    """Mark the columns that hold no counts. One stray word does not make a column one of them."""
    is_label = np.array([not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes], bool)
    if not len(is_label):
        return is_label
    top = frame.iloc[:_TOP_ROWS]
    for column in np.flatnonzero(frame.dtypes == "object"):
        names_rows = column == 0 and not indexed
        if not names_rows:
            is_label[column] = _is_text([str(cell) for cell in top.iloc[:, column]]).mean() > 0.5

    header = [str(column) for column in frame.columns]
    if not indexed and is_name_header(header[0]):
        is_label[0] = True
    return is_label | _non_count_columns(header, is_label, top.iloc[:, 0], origin)


def _raw_matrix(
    blocks: list[sparse.csr_array], layout: SheetLayout, origin: str, form: str
) -> RawMatrix:
    if not blocks or not blocks[0].shape[1]:
        raise _no_numbers_error(origin)
    name_column = _column_of_names(layout)
    names = None
    if layout.labels.shape[1]:
        names = layout.labels.iloc[:, name_column].astype(str).tolist()
    if names and names[-1].lower() in ("total", "totals", "sum", "grand total"):
        raise DataError(f"The last row of {origin} is {names[-1]!r}, not counts. Remove it.")

    # The labels after the names are annotations of the rows.
    if layout.titles:
        title = layout.titles[name_column]
        labels = layout.labels.set_axis(layout.titles, axis=1)
    else:
        title = ""
        labels = layout.labels.set_axis(layout.labels.columns.astype(str), axis=1)
    annotations = labels.iloc[:, name_column + 1 :].drop(columns="", errors="ignore")
    return RawMatrix(
        origin=origin,
        form=form,
        values=sparse.vstack(blocks, "csr"),
        rows=names,
        columns=layout.header,
        layout=layout,
        title=title,
        annotations={"rows": annotations},
    )


def _column_of_names(layout: SheetLayout) -> int:
    """Return the first column of labels, unless it only numbers the rows and names follow it."""
    for index, title in enumerate(layout.titles[:-1]):
        column = layout.labels.iloc[:, index]
        numbers_rows = is_row_index(title, column) and column.astype(str).str.isdecimal().all()
        if not numbers_rows:
            return index
        following = layout.labels.iloc[:, index + 1]
        next_is_titled_as_names = is_name_header(layout.titles[index + 1])
        if not next_is_titled_as_names and following.nunique() <= 0.9 * len(column):
            return index
    return max(0, len(layout.titles) - 1)


def _no_numbers_error(origin: str) -> DataError:
    return DataError(
        f"{origin} has no rows of numbers. Give a matrix with a row for each gene or each cell."
    )
