"""A table's rows as a sparse matrix, a block at a time. Its other columns are kept aside."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import parquet
from scipy import sparse

from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.readers.apart import annotation_columns
from unskew.counts.readers.grid import Grid, SheetLayout, heads_names
from unskew.errors import DataError
from unskew.io import cells
from unskew.io.formats import rows_of
from unskew.io.header import first_full_row, has_row_names, is_row_index, names_an_index

logger = logging.getLogger(__name__)

_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,\xa0\u202f ]*(e[-+]?\d+)?\s*", re.I)
_POINTED = re.compile(r"\d+([.,]\d+)+")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_TOP, _POINTS_TO_SEE = 20, 100


def read_rows(path: Path) -> Grid:
    form, rows = rows_of(path)
    points = set[str]()

    def watched() -> Iterator[list[str]]:
        """Keep the first few numbers that have a point or a comma, as they were written."""
        for row in rows:
            if len(points) < _POINTS_TO_SEE and re.search("[.,]", "".join(row[1:])):
                points.update(cell for cell in row[1:] if _POINTED.fullmatch(cell))
            yield row

    grid = _of_rows(watched(), str(path), form, decimal_comma=form.endswith("semicolons"))
    values = grid.values.data
    grouped = points and all(map(_GROUPED.fullmatch, points))
    if grouped and values.max() < 1000 and np.mean(values % 1 == 0) > 0.5:
        raise DataError(
            f"{path} holds whole counts and a few numbers like {min(points)}, whose mark may "
            "group thousands. Export it without thousands separators, or as Parquet."
        )
    return grid


def read_parquet(path: Path) -> Grid:
    file = parquet.ParquetFile(path)
    batches = file.iter_batches(max(1, BLOCK // max(1, len(file.schema_arrow))))
    return _of_frames((batch.to_pandas() for batch in batches), str(path), "Parquet")


def read_frame(frame: pd.DataFrame) -> Grid:
    blocks = (frame.iloc[rows] for rows in slices(len(frame), BLOCK // max(1, frame.shape[1])))
    return _of_frames(blocks, "The frame", "a pandas frame")


def _words(row: Sequence[str]) -> np.ndarray:
    """`1,234` is no word, so that its column is refused and not taken for an annotation."""
    numbers, gaps = cells.parse(row, words=False)
    return np.isnan(numbers) & ~gaps & [not _NUMERAL.fullmatch(cell) for cell in row]


def _describe_rows(
    header: Sequence[str], text: np.ndarray, first: Sequence[object], origin: str
) -> np.ndarray:
    """The columns whose numbers are no counts: annotations, and a writer's row index."""
    found = annotation_columns(header) & ~text
    if found.any():
        names = [name for name, is_one in zip(header, found, strict=True) if is_one]
        logger.warning(
            "%s: the columns %s are read as annotations, not counts.", origin, names[:10]
        )
    found |= [bool(name) and names_an_index(name) for name in header]
    found[:1] |= bool(len(header)) and is_row_index(header[0], pd.Series(first))
    return found


def _of_rows(rows: Iterator[list[str]], origin: str, form: str, decimal_comma: bool) -> Grid:
    top = list(islice(rows, _TOP))
    top = top[first_full_row(top) :] if top else []
    if not top:
        raise _no_numbers(origin)
    short = has_row_names(top[0], top[1:])
    width = len(top[0]) + short
    first = [""] * short + [cell.strip() for cell in top[0]]
    below = [row for row in top[1:] if len(row) == width] or [first]
    text = np.mean([_words(row) for row in below], axis=0) > 0.5
    headed = heads_names(first[0]) or bool(_words(first)[~text].any())
    text[0] |= heads_names(first[0])
    header = np.array(first, object)
    text |= (header == "") & np.all(np.array(below) == "", axis=0)  # after a trailing separator
    if headed:
        del top[0]
        text |= _describe_rows(first, text, [row[0] for row in below], origin)
    at_labels, at_numbers = np.flatnonzero(text), np.flatnonzero(~text)
    labels: list[list[str]] = []

    def parsed(number: int, row: list[str]) -> np.ndarray:
        if len(row) != width:
            raise DataError(
                f"{origin}, data row {number}, has {len(row):,} cells and the others {width:,}. "
                "The file may be cut short. Export it again."
            )
        labels.append([row[at].strip() for at in at_labels])
        for at in at_labels[::-1]:
            del row[at]
        try:
            return np.array(row, np.float32)
        except ValueError:
            row = [cell.replace(",", ".") for cell in row] if decimal_comma else row
            return cells.parse(row, words=False)[0].astype(np.float32)

    numbered, blocks = enumerate(chain(top, rows), 1), []
    while block := [parsed(*row) for row in islice(numbered, max(1, BLOCK // width))]:
        blocks.append(sparse.csr_array(np.array(block)))
    layout = SheetLayout(
        list(header[at_numbers]) if headed else None,
        pd.DataFrame(labels, columns=at_labels, dtype=object),
        list(header[at_labels]) if headed else [],
        short,
    )
    return _grid(blocks, layout, origin, form)


def _of_frames(frames: Iterable[pd.DataFrame], origin: str, form: str) -> Grid:
    blocks, labels, text = [], [], None
    for frame in frames:
        # A frame of bare positions, filtered or not, has no names in its index.
        indexed = frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)
        titles = np.array([frame.index.name or ""] * indexed + [*map(str, frame.columns)], object)
        text = _text_columns(frame, indexed, origin) if text is None else text
        numbers = frame.iloc[:, ~text]
        if any(kind.kind == "O" for kind in numbers.dtypes):
            numbers = numbers.apply(pd.to_numeric, errors="coerce")
        numbers = numbers.to_numpy(np.float32, na_value=np.nan)
        blocks.append(sparse.csr_array(numbers))
        others = frame.iloc[:, text].set_axis(np.flatnonzero(text) + indexed, axis=1)
        if indexed:
            others.insert(0, 0, frame.index.to_flat_index())
        labels.append(others.reset_index(drop=True))
    if not blocks:
        raise _no_numbers(origin)
    kept = pd.concat(labels, ignore_index=True)
    header, named = np.delete(titles, kept.columns.to_numpy(int)), [titles[at] for at in kept]
    return _grid(blocks, SheetLayout(list(header), kept, named, indexed=indexed), origin, form)


def _text_columns(frame: pd.DataFrame, indexed: bool, origin: str) -> np.ndarray:
    """One stray word does not make an annotation of a column of counts."""
    text = np.array([not pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes], bool)
    for at in np.flatnonzero(frame.dtypes == "object"):
        names_rows = at == 0 and not indexed
        text[at] = names_rows or _words([*map(str, frame.iloc[:_TOP, at])]).mean() > 0.5
    if not len(text):
        return text
    text[0] |= not indexed and heads_names(str(frame.columns[0]))
    return text | _describe_rows([*map(str, frame.columns)], text, frame.iloc[:_TOP, 0], origin)


def _grid(blocks: list[sparse.csr_array], layout: SheetLayout, origin: str, form: str) -> Grid:
    if not blocks or not blocks[0].shape[1]:
        raise _no_numbers(origin)
    at = _column_of_names(layout)
    names = layout.labels.iloc[:, at].astype(str).tolist() if layout.labels.shape[1] else None
    if names and names[-1].lower() in ("total", "totals", "sum", "grand total"):
        raise DataError(f"The last row of {origin} is {names[-1]!r}, not counts. Remove it.")
    others = layout.labels.set_axis(layout.titles or layout.labels.columns.astype(str), axis=1)
    others = others.iloc[:, at + 1 :]
    others, values = others.drop(columns="", errors="ignore"), sparse.vstack(blocks, "csr")
    title = layout.titles[at] if layout.titles else ""
    grid = Grid(origin, form, values, names, layout.header, layout=layout, title=title)
    return replace(grid, annotations={"rows": others})


def _column_of_names(layout: SheetLayout) -> int:
    """Among the columns of text, the first, unless it only numbers the rows."""
    for at, title in enumerate(layout.titles[:-1]):
        column, following = layout.labels.iloc[:, at], layout.labels.iloc[:, at + 1]
        numbers = is_row_index(title, column) and column.astype(str).str.isdecimal().all()
        if not (
            numbers
            and (heads_names(layout.titles[at + 1]) or following.nunique() > 0.9 * len(column))
        ):
            return at
    return max(0, len(layout.titles) - 1)


def _no_numbers(origin: str) -> DataError:
    return DataError(
        f"{origin} has no rows of numbers. Give a matrix with a row for each gene or each cell."
    )
