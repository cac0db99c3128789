"""CSV and its relatives: whole and by column, or a row at a time."""

import io
import logging
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from unskew.io.compressed import opened
from unskew.io.dialect import Dialect, StrayQuoteError, lines_of
from unskew.io.joining import TEXT
from unskew.io.sheet import Sheet, usual_width
from unskew.io.text import MOST_LINE_BYTES, as_utf8, check_lines, line_at

logger = logging.getLogger(__name__)

_WHOLE = re.compile(r"0|[1-9][0-9]{0,14}")
"""Text that a number gives back unchanged, even through a float."""
_SCANNED_AT_ONCE = 1 << 18
_WIDEST_MATRIX_ROW = 16 * MOST_LINE_BYTES
_LEFT_OPEN = r'(^|[\r\n,])"([^"\r\n]|"")*([\r\n]|$)'
_ESCAPED = r'(^|[\r\n,])"[^"\r\n]*\\"([^"\r\n,]|"([\r\n,]|$))'
_DOUBLED = r'[^\\\r\n,]""'
_MAY_BE_UNQUOTED = "tabs", "bars", "::"
"""Writers that use these often quote nothing, so that a quotation mark is only text."""


def delimited(content: bytes, origin: str) -> Sheet:
    content, encoding = as_utf8(content, origin)
    check_lines(content, origin)
    dialect = Dialect.of(_start(content))
    content = _with_quotes_doubled(dialect.shortened(content), dialect)
    multiline = _quotes_hold(content, _LEFT_OPEN, dialect)
    dialect = _with_quotes_settled(dialect, content, origin) if multiline else dialect
    start = _start(content)
    top = dialect.top(lines_of(start))
    rows = [row for _, row in top]

    def load(skip: int, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        offset = len("".join(islice(lines_of(start), top[skip - 1][0] if skip else 0)).encode())
        width = max(usual_width(rows[skip:]), max(columns) + 1)
        read = partial(_read, content, offset, dialect, width, multiline)
        full = [row for row in rows[skip:] if len(row) == width]
        whole = {at for at in columns if all(_WHOLE.fullmatch(row[at]) for row in full)}
        table = None
        if whole and not _pads_numbers(content, dialect):
            with suppress(pa.ArrowInvalid):  # lower down, such a column has other text too
                table = read(columns, whole)
        if table is None:
            table = read(columns)
            if all(_empty_cells(column).any() for column in table.columns):
                table = table.filter(~_spacers(read(range(width))))
        frame = table.to_pandas(types_mapper={pa.string(): TEXT}.get, split_blocks=True)
        yield frame.apply(_tidied, args=[dialect]) if dialect.needs_tidying else frame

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
            yield from dialect.rows(_lines(text), _width(dialect, head))

    return _form(encoding, dialect), rows()


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    for number, line in enumerate(iter(partial(text.readline, _WIDEST_MATRIX_ROW), ""), 1):
        if len(line) == _WIDEST_MATRIX_ROW:
            raise ValueError(f"line {number:,} has over {_WIDEST_MATRIX_ROW:,} characters")
        yield line.removeprefix("\ufeff")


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


def _quotes_hold(content: bytes, pattern: str, dialect: Dialect) -> bool:
    """Search the stretch that has quotation marks. In the pattern, a comma is the separator."""
    first, last = content.find(b'"'), content.rfind(b'"')
    quoted = pa.scalar(content[max(0, first - 1) : last + 2], pa.large_binary())
    pattern = pattern.replace(",", rf"\x{ord(dialect.mark):02x}")
    return bool(compute.match_substring_regex(quoted, pattern).as_py())


def _with_quotes_doubled(content: bytes, dialect: Dialect) -> bytes:
    """R and Spark put a backslash before a quotation mark inside a quoted cell."""
    if b"\\" in content and _quotes_hold(content, _ESCAPED, dialect):
        return (
            content if _quotes_hold(content, _DOUBLED, dialect) else content.replace(b'\\"', b'""')
        )
    return content


def _with_quotes_settled(dialect: Dialect, content: bytes, origin: str) -> Dialect:
    """A parser would take a stray quote to open a cell, and lose every row up to the next one."""
    width, text = _width(dialect, content), content.decode()
    try:
        deque(dialect.rows(lines_of(text), width), maxlen=0)
    except StrayQuoteError as stray:
        below = islice(lines_of(text), stray.line - 1, None)
        widths = {line.count(dialect.mark) + 1 for line in below if line.strip()}
        if dialect.name not in _MAY_BE_UNQUOTED or len(widths) > 1:
            raise
        fate = "so quotation marks are read as text, and every line as a row"
        logger.warning("%s: line %d leaves a quote open, %s.", origin, stray.line, fate)
        return replace(dialect, quoted=False)
    return dialect


def _pads_numbers(content: bytes, dialect: Dialect) -> bool:
    """Whether a cell may be like 007, -07 or 0x7. As a number, that id would merge with another."""
    text, mark = np.frombuffer(content, np.uint8), ord(dialect.mark)
    for start in range(0, len(text), _SCANNED_AT_ONCE):
        some = text[start : start + _SCANNED_AT_ONCE + 2]
        before, after = some[:-2], some[2:]
        opens = (before <= ord(",")) | (before == mark)  # also a space, a quote or a line's end
        if (opens & (some[1:-1] == ord("0")) & (after >= ord("0")) & (after != mark)).any():
            return True
    signed = b"-" in content and re.search(rb"-0(?<![\w.]-0)(?!\.)", content)
    return bool(signed or re.match(rb"0\w", content))


def _read(
    content: bytes,
    offset: int,
    dialect: Dialect,
    width: int,
    multiline: bool,
    columns: Sequence[int],
    whole: Collection[int] = (),
) -> pa.Table:
    """All but the `whole` columns are text, so that 007, 7 and NA stay three different ids."""
    schema = pa.schema((str(at), pa.int64() if at in whole else pa.string()) for at in columns)
    uneven = list[arrow_csv.InvalidRow]()
    if offset >= len(content):
        return schema.empty_table()

    def on_uneven(row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(dialect.mark, "").strip():
            return "skip"
        uneven.append(row)
        return "error"

    try:
        return arrow_csv.read_csv(
            pa.py_buffer(content)[offset:],
            arrow_csv.ReadOptions(
                column_names=[*map(str, range(width))], block_size=2 * MOST_LINE_BYTES
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.mark,
                quote_char=dialect.quoted and content.find(b'"', offset) >= 0 and '"',
                newlines_in_values=dialect.quoted and multiline,
                invalid_row_handler=on_uneven,
            ),
            arrow_csv.ConvertOptions(
                include_columns=schema.names, column_types=schema, null_values=[], check_utf8=False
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


def _tidied(column: pd.Series, dialect: Dialect) -> pd.Series:
    if column.dtype != TEXT:
        return column
    codes, texts = pd.factorize(column)
    return pd.Series(pd.array(list(map(dialect.tidied, texts)), TEXT).take(codes))


def _spacers(table: pa.Table) -> np.ndarray:
    """Rows of separators only. Where every column has other gaps too, they are cases."""
    empty = np.column_stack([_empty_cells(column) for column in table.columns])
    blank = np.asarray(empty.all(axis=1))
    return blank & ~empty[~blank].any(axis=0).all()


def _empty_cells(column: pa.ChunkedArray) -> np.ndarray:
    return compute.equal(compute.utf8_trim_whitespace(column), "").to_numpy()
