"""A matrix from delimited text, Parquet or a frame, made sparse a few rows at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import parquet
from scipy import sparse

from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.readers.grid import Grid, SheetLayout, heads_names
from unskew.errors import DataError
from unskew.io import cells
from unskew.io.compressed import OPENERS
from unskew.io.delimited import as_utf8
from unskew.io.sheet import MOST_LINE_BYTES, usual_width

_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_CODECS = {"UTF-8": "utf-8-sig", "UTF-16": "utf-16", "Windows-1252": "cp1252"}
_NUMERAL = re.compile(r"\s*[-+]?[.,]?\d[\d.,\xa0\u202f ]*(e[-+]?\d+)?\s*", re.I)
_TOP = 20


def read_text(path: Path) -> Grid:
    opener = OPENERS.get(path.suffix.lower(), lambda file: file.open("rb"))
    with opener(path) as stream:
        start = stream.read(MOST_LINE_BYTES)
    _, encoding = as_utf8(start.rstrip(bytes(range(128, 256))), str(path))  # on a whole character
    with io.TextIOWrapper(opener(path), _CODECS[encoding], newline="") as text:
        lines = (line for line in text if line.strip())
        top = list(islice(lines, _TOP))
        separator = max(_SEPARATORS, key=lambda mark: _numbers_in(top, mark))
        form = f"{encoding} text, separated by {_SEPARATORS[separator]}"
        rows = _rows(chain(top, lines), separator)
        grid = _of_rows(rows, str(path), form, decimal_comma=separator == ";")
    if _grouped_in_thousands(grid.values.data):
        raise DataError(
            f"{path} holds whole counts and a few numbers like 1.234, which may mean 1234. "
            "Export it without thousands separators, or as Parquet."
        )
    return grid


def read_parquet(path: Path) -> Grid:
    file = parquet.ParquetFile(path)
    batches = file.iter_batches(max(1, BLOCK // max(1, len(file.schema_arrow))))
    return _of_frames((batch.to_pandas() for batch in batches), str(path), "Parquet")


def read_frame(frame: pd.DataFrame) -> Grid:
    blocks = (frame.iloc[rows] for rows in slices(len(frame), BLOCK // max(1, frame.shape[1])))
    return _of_frames(blocks, "The frame", "a pandas frame")


def _grouped_in_thousands(values: np.ndarray) -> bool:
    """Mostly whole, none from 1,000 up, and the rest lie above one and need three decimals."""
    rest = values[values > np.floor(values)].astype(float)
    if not 0 < len(rest) < len(values) / 2 or rest.min() < 1 or values.max() >= 1000:
        return False
    three, two = (np.allclose(rest, rest.round(places), 0, 1e-4) for places in (3, 2))
    return three and not two


def _rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return (row for row in rows if any(map(str.strip, row)))


def _numbers_in(lines: Sequence[str], separator: str) -> int:
    try:
        rows = list(_rows(lines, separator))
    except csv.Error:  # a whole line as one cell
        return 0
    return sum(bool(_NUMERAL.fullmatch(cell)) for row in rows[-2:] for cell in row)


def _words(row: Sequence[str]) -> np.ndarray:
    """`1,234` is no word, so that its column is refused and not taken for an annotation."""
    numbers, gaps = cells.parse(row, words=False)
    return np.isnan(numbers) & ~gaps & [not _NUMERAL.fullmatch(cell) for cell in row]


def _of_rows(rows: Iterator[list[str]], origin: str, form: str, decimal_comma: bool) -> Grid:
    top = list(islice(rows, _TOP))
    width = usual_width(top)
    # A title or a comment above the header has one cell, or fills few of them.
    while top and (len(top[0]) < width - 1 or 2 * sum(map(bool, top[0])) < width):
        del top[0]
    if not top:
        raise _no_numbers(origin)
    short = len(top[0]) == width - 1
    first = [""] * short + [cell.strip() for cell in top[0]]
    below = [row for row in top[1:] if len(row) == width] or [first]
    text = np.mean([_words(row) for row in below], axis=0) > 0.5
    headed = heads_names(first[0]) or bool(_words(first)[~text].any())
    text[0] |= heads_names(first[0])
    header = np.array(first, object)
    text |= (header == "") & np.all(np.array(below) == "", axis=0)  # after a trailing separator
    if headed:
        del top[0]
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
    blocks, labels = [], []
    for frame in frames:
        # A frame of bare positions, filtered or not, has no names in its index.
        indexed = frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index)
        titles = np.array([frame.index.name or ""] * indexed + [*map(str, frame.columns)], object)
        text = np.array([not pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes], bool)
        text[:1] |= not indexed and len(titles) > 0 and heads_names(titles[0])
        numbers = frame.iloc[:, ~text].to_numpy(np.float32, na_value=np.nan)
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


def _grid(blocks: list[sparse.csr_array], layout: SheetLayout, origin: str, form: str) -> Grid:
    if not blocks or not blocks[0].shape[1]:
        raise _no_numbers(origin)
    names = layout.labels.iloc[:, 0].astype(str).tolist() if layout.labels.shape[1] else None
    if names and names[-1].lower() in ("total", "totals", "sum", "grand total"):
        raise DataError(f"The last row of {origin} is {names[-1]!r}, not counts. Remove it.")
    others = layout.labels.iloc[:, 1:]
    others = others.set_axis(layout.titles[1:] or others.columns.astype(str), axis=1)
    others, values = others.drop(columns="", errors="ignore"), sparse.vstack(blocks, "csr")
    return Grid(
        origin, form, values, names, layout.header, layout=layout, annotations={"rows": others}
    )


def _no_numbers(origin: str) -> DataError:
    return DataError(
        f"{origin} has no rows of numbers. Give a matrix with a row for each gene or each cell."
    )
