"""CSV and its relatives."""

import codecs
import csv
import io
import logging
import re
from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from unskew.errors import DataError
from unskew.io.sheet import MOST_LINE_BYTES, TOP_ROWS, Sheet, usual_width

log = logging.getLogger(__name__)

_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_EXACT_DIGITS = 15
"""A longer number could change on its way through a float."""
_STAND_IN = "\x1f"
"""Takes the place of a separator that is longer than the one character that parsers allow."""
_LONG_SEPARATORS = {"::": r"::", "spaces": r"(?<=\S)[ \t]+(?=\S)"}


def as_utf8(content: bytes | bytearray, origin: str) -> tuple[bytes | bytearray, str]:
    """The content in UTF-8 with no byte-order mark, and the encoding that it had."""
    try:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return content.decode("utf-16").encode(), "UTF-16"
        if b"\0" in content:
            raise UnicodeError("it has zero bytes, so it is not text")
        if not content.isascii():
            content.decode()
        return content.removeprefix(codecs.BOM_UTF8), "UTF-8"
    except UnicodeDecodeError:
        log.warning("%s is not UTF-8, so it is read as Windows-1252. Check any accents.", origin)
        return content.decode("cp1252").encode(), "Windows-1252"


def delimited(content: bytes | bytearray, encoding: str, origin: str) -> Sheet:
    start = content[:MOST_LINE_BYTES].decode(errors="ignore")
    if len(content) > MOST_LINE_BYTES and not re.search("[\r\n]", start):
        raise DataError(f"{origin} has a line of over {MOST_LINE_BYTES:,} bytes. Check the file.")
    separator, name = _separator(start)
    if name in _LONG_SEPARATORS:
        start = re.sub(_LONG_SEPARATORS[name], separator, start)
        content = re.sub(_LONG_SEPARATORS[name].encode(), separator.encode(), content)
    if unclosed := _unclosed_quote(content, separator):
        raise ValueError(f"the quotation mark on line {unclosed} is never closed")
    top = _top(start, separator)
    rows = [row for _, row in top]

    def load(skip: int, columns: Sequence[int]) -> pd.DataFrame:
        lines = io.StringIO(start, newline="")
        offset = len("".join(islice(lines, top[skip - 1][0] if skip else 0)).encode())
        width = max(usual_width(rows[skip:]), max(columns) + 1)
        read = partial(_read, pa.py_buffer(content)[offset:], separator, width)
        frame = read(columns)
        if _blank_rows(frame).any():  # a row may be blank in these columns only
            frame = frame[~_blank_rows(read(range(width)))]
        return frame

    return Sheet(origin, f"{encoding} text, separated by {name}", rows, load)


def _top(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that are not blank, each with the number of the line on which it ends."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_BYTES))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return list(islice(((line, row) for line, row in rows if any(row)), TOP_ROWS))


def _separator(start: str) -> tuple[str, str]:
    """The one that cuts the most rows into the same number of cells, and then the most cells."""
    lines = "".join(islice(io.StringIO(start, newline=""), 10 * TOP_ROWS))

    def evenness(candidate: tuple[str, str]) -> tuple[int, int]:
        separator, name = candidate
        long = _LONG_SEPARATORS.get(name)
        rows = [
            row for _, row in _top(re.sub(long, separator, lines) if long else lines, separator)
        ]
        width = usual_width(rows)
        even = sum(len(row) == width for row in rows)
        return (even, width) if width > 1 and (even == len(rows) or name != "spaces") else (0, 0)

    best = max([*_SEPARATORS.items(), (_STAND_IN, "::")], key=evenness)
    # Spaces occur in ordinary text, so they separate only where nothing else does.
    return best if evenness(best)[0] else max([best, (_STAND_IN, "spaces")], key=evenness)


def _unclosed_quote(content: bytes | bytearray, separator: str) -> int | None:
    """The line of a quote that would swallow the rest of the file without a word."""
    last = content.rfind(b'"')
    opens_a_cell = last == 0 or (last > 0 and chr(content[last - 1]) in separator + "\r\n")
    return content.count(b"\n", 0, last) + 1 if opens_a_cell and content.count(b'"') % 2 else None


def _read(body: pa.Buffer, separator: str, width: int, columns: Sequence[int]) -> pd.DataFrame:
    names = [str(at) for at in columns]
    # Everything is read as text, so that 007, 7 and NA stay three different ids.
    text = dict.fromkeys(names, pa.string())
    if not body.size:
        return pd.DataFrame({name: pd.Categorical([]) for name in names})

    def on_uneven(row: arrow_csv.InvalidRow) -> str:
        return "error" if row.text.replace(separator, "").strip() else "skip"

    table = arrow_csv.read_csv(
        body,
        arrow_csv.ReadOptions(
            column_names=[*map(str, range(width))], block_size=2 * MOST_LINE_BYTES
        ),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=on_uneven
        ),
        arrow_csv.ConvertOptions(include_columns=names, column_types=text),
    )
    return pd.DataFrame({name: _compact(table[name]) for name in names}, copy=False)


def _compact(cells: pa.ChunkedArray) -> np.ndarray | pd.Categorical:
    """Whole numbers where writing them out again gives the same text, and otherwise categories."""
    if compute.all(compute.ascii_is_decimal(cells)).as_py():
        digits = compute.binary_length(cells)
        padded = compute.and_(compute.starts_with(cells, "0"), compute.greater(digits, 1))
        if compute.max(digits).as_py() <= _EXACT_DIGITS and not compute.any(padded).as_py():
            return cells.cast(pa.int64()).to_numpy()
    chunks = cells.dictionary_encode().chunks  # they share one dictionary
    if not chunks:
        return pd.Categorical([])
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
    return pd.Categorical.from_codes(codes, chunks[-1].dictionary.to_pandas(), validate=False)


def _blank_rows(frame: pd.DataFrame) -> np.ndarray:
    blank = np.full(len(frame), (frame.dtypes == "category").all())
    for _, column in frame.items():
        if blank.any():
            blank &= (column.cat.categories.astype(str).str.strip() == "")[column.cat.codes]
    return blank
