"""CSV and its relatives: whole and by column, or a row at a time."""

import io
import logging
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from unskew.io.compressed import opened
from unskew.io.dialect import Dialect, StrayQuoteError, lines_of
from unskew.io.sheet import Sheet, usual_width
from unskew.io.text import MOST_LINE_BYTES, as_utf8, check_lines, line_at

log = logging.getLogger(__name__)

_EXACT_DIGITS = 15
"""A longer number could change on its way through a float."""
_MAY_BE_UNQUOTED = "tabs", "bars", "::"
"""Writers that use these often quote nothing, so that a quotation mark is only text."""


def delimited(content: bytes, origin: str) -> Sheet:
    content, encoding = as_utf8(content, origin)
    check_lines(content, origin)
    dialect = Dialect.of(_start(content))
    content = dialect.shortened(content)
    dialect = _with_quotes_settled(dialect, content, origin)
    start = _start(content)
    top = dialect.top(lines_of(start))
    rows = [row for _, row in top]

    def load(skip: int, columns: Sequence[int]) -> pd.DataFrame:
        offset = len("".join(islice(lines_of(start), top[skip - 1][0] if skip else 0)).encode())
        width = max(usual_width(rows[skip:]), max(columns) + 1)
        read = partial(_read, content, offset, dialect, width)
        frame = read(columns)
        if _blank_rows(frame).any():  # a row may be blank in these columns only
            frame = frame[~_blank_rows(read(range(width)))]
        return frame

    return Sheet(origin, _form(encoding, dialect), rows, load)


def streamed(path: Path) -> tuple[str, Iterator[list[str]]]:
    """The form and the rows of a file that may not fit in memory."""
    with opened(path) as stream:
        head = stream.read(MOST_LINE_BYTES)
    if len(head) == MOST_LINE_BYTES and b"\0" not in head:
        head = head.rstrip(bytes(range(128, 256)))  # to end on a whole character
    head, encoding = as_utf8(head, str(path))
    dialect = Dialect.of(_start(head))

    def rows() -> Iterator[list[str]]:
        with io.TextIOWrapper(opened(path), encoding, newline="") as text:
            lines = chain([text.readline().removeprefix("\ufeff")], text)
            yield from dialect.rows(lines, _width(dialect, head))

    return _form(encoding, dialect), rows()


def _form(encoding: str, dialect: Dialect) -> str:
    return f"{re.sub('[LB]E$', '', encoding)} text, separated by {dialect.name}"


def _start(content: bytes) -> str:
    """The first lines, whole."""
    start = content[:MOST_LINE_BYTES]
    if len(start) == MOST_LINE_BYTES:
        start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1] or start
    return start.decode(errors="ignore")


def _width(dialect: Dialect, content: bytes) -> int:
    return usual_width([row for _, row in dialect.top(lines_of(_start(content)))])


def _with_quotes_settled(dialect: Dialect, content: bytes, origin: str) -> Dialect:
    """A parser would take a stray quote to open a cell, and lose every row up to the next one."""
    left_open = rf'(^|[\r\n\x{ord(dialect.mark):02x}])"([^"\r\n]|"")*([\r\n]|$)'
    if b'"' not in content or not _holds(content, left_open):
        return dialect
    width, text = _width(dialect, content), content.decode()
    try:
        deque(dialect.rows(lines_of(text), width), maxlen=0)
    except StrayQuoteError as stray:
        below = islice(lines_of(text), stray.line - 1, None)
        widths = {line.count(dialect.mark) + 1 for line in below if line.strip()}
        if dialect.name not in _MAY_BE_UNQUOTED or len(widths) > 1:
            raise
        fate = "so quotation marks are read as text, and every line as a row"
        log.warning("%s: line %d leaves a quote open, %s.", origin, stray.line, fate)
        return replace(dialect, quoted=False)
    return dialect


def _holds(content: bytes, pattern: str) -> bool:
    return compute.match_substring_regex(pa.scalar(content, pa.large_binary()), pattern).as_py()


def _read(
    content: bytes, offset: int, dialect: Dialect, width: int, columns: Sequence[int]
) -> pd.DataFrame:
    names, uneven = [str(at) for at in columns], list[arrow_csv.InvalidRow]()
    if offset >= len(content):
        return pd.DataFrame({name: pd.Categorical([]) for name in names})

    def on_uneven(row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(dialect.mark, "").strip():
            return "skip"
        uneven.append(row)
        return "error"

    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(content)[offset:],
            arrow_csv.ReadOptions(
                column_names=[*map(str, range(width))], block_size=2 * MOST_LINE_BYTES
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.mark,
                quote_char=dialect.quoted and '"',
                newlines_in_values=dialect.quoted and b'"' in content,
                invalid_row_handler=on_uneven,
            ),
            # Everything is read as text, so that 007, 7 and NA stay three different ids.
            arrow_csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise
        text, cells = uneven[0].text, uneven[0].actual_columns
        found = re.search(rb"(?<![^\r\n])%s(?![^\r\n])" % re.escape(text.encode()), content)
        line = line_at(content, found.start() if found else 0)
        raise ValueError(
            f"line {line:,} has {cells:,} cells and the others {width:,}: {text[:80]!r}"
        ) from error
    return pd.DataFrame({name: _compact(table[name], dialect) for name in names}, copy=False)


def _compact(cells: pa.ChunkedArray, dialect: Dialect) -> np.ndarray | pd.Categorical:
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
    texts = chunks[-1].dictionary.to_pandas(deduplicate_objects=False)
    if dialect.needs_tidying:
        merged, texts = pd.factorize(texts.map(dialect.tidied))
        codes = merged[codes]
    return pd.Categorical.from_codes(codes, texts, validate=False)


def _blank_rows(frame: pd.DataFrame) -> np.ndarray:
    blank = np.full(len(frame), (frame.dtypes == "category").all())
    for _, column in frame.items():
        if blank.any():
            blank &= (column.cat.categories.astype(str).str.strip() == "")[column.cat.codes]
    return blank
