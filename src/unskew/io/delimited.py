"""CSV and its relatives. CleverCSV finds the dialect, and Arrow parses the table."""

import csv
import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from unskew.errors import ConfigError
from unskew.io.file import File
from unskew.io.joining import TEXT
from unskew.io.quotes import has_open_quotes, stray_quote
from unskew.io.sheet import TOP_ROWS, Sheet, usual_width
from unskew.io.text import MOST_LINE_BYTES, as_utf8, check_lines, line_at, opened

logger = logging.getLogger(__name__)

_UNIT = "\x1f"
"""ASCII's unit separator. It stands for `::` and for no separator, since parsers take one mark."""
_NAMES = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces", "": "nothing"}
_SPELT_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}
_OFTEN_UNQUOTED = "\t", "|", "::"
"""Writers that use these often quote nothing, so that a quotation mark is only text."""
_SNIFFED_LINE = 4096
_SNIFFED_TEXT = 16_384
_ROWS_TO_SEARCH = 100_000
_WIDEST_MATRIX_ROW = 16 * MOST_LINE_BYTES


@dataclass(frozen=True)
class _Dialect:
    separator: str
    escapes_quotes: bool = False
    """Whether a quote inside a cell follows a backslash, as R and Spark write it."""
    quoted: bool = True

    @property
    def mark(self) -> str:
        """The one character between cells in `standardised` text."""
        return self.separator if len(self.separator) == 1 else _UNIT

    def standardised(self, content: bytes) -> bytes:
        if self.escapes_quotes:
            content = content.replace(b'\\"', b'""')
        if self.separator == "::":
            return content.replace(b"::", _UNIT.encode())
        if self.separator == " " and b'"' not in content:  # columns may be aligned
            return b"\n".join(b" ".join(line.split()) for line in content.splitlines())
        return content

    def reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.quoted:
            return csv.reader(lines, delimiter=self.mark)
        return csv.reader(lines, delimiter=self.mark, quoting=csv.QUOTE_NONE)

    def form(self, encoding: str) -> str:
        separator = _NAMES.get(self.separator, self.separator)
        return f"{encoding.removesuffix('LE').removesuffix('BE')} text, separated by {separator}"


def delimited(content: bytes, file: File) -> Sheet:
    origin = str(file)
    content, encoding = as_utf8(content, origin, file.encoding)
    check_lines(content, origin)
    dialect = _sniff(content, file.separator)
    content = dialect.standardised(content)
    if has_open_quotes(content):
        dialect = _check_quotes(content, dialect, origin)
    rows, offsets = _top_rows(content, dialect)

    def load(skip: int, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        width = max(usual_width(rows[skip:]), max(columns) + 1)
        table = _parse(content, offsets[skip], dialect, width, columns)
        if all(map(_has_empty_cells, table.columns)):
            all_columns = _parse(content, offsets[skip], dialect, width, range(width))
            table = table.filter(~_spacers(all_columns))
        yield table.to_pandas(types_mapper={pa.string(): TEXT}.get, split_blocks=True)

    is_bare_csv = dialect.separator == "," and content[offsets[min(1, len(rows))] :][:1] != b'"'
    return Sheet(origin, dialect.form(encoding), rows, load, is_bare_csv=is_bare_csv)


def streamed(file: File) -> tuple[str, Iterator[list[str]]]:
    """Return the form and the rows of a matrix that may not fit in memory."""
    with opened(Path(file)) as stream:
        head = stream.read(MOST_LINE_BYTES)
    if len(head) == MOST_LINE_BYTES and b"\0" not in head:
        head = head.rstrip(bytes(range(128, 256)))  # to end on a whole character
    head, encoding = as_utf8(head, str(file), file.encoding)
    dialect = _sniff(head, file.separator)

    def lines() -> Iterator[str]:
        with opened(Path(file)) as stream:
            text = io.TextIOWrapper(stream, encoding, newline="")
            for number, line in enumerate(iter(partial(text.readline, _WIDEST_MATRIX_ROW), ""), 1):
                if len(line) == _WIDEST_MATRIX_ROW:
                    raise ValueError(f"line {number:,} has over {_WIDEST_MATRIX_ROW:,} characters")
                # No gene's or cell's name spans lines.
                if stray := stray_quote([line], dialect.separator, 1):
                    raise stray._replace(line=number).error
                yield dialect.standardised(line.removeprefix("\ufeff").encode()).decode()

    rows = (row for row in dialect.reader(lines()) if any(map(str.strip, row)))
    return dialect.form(encoding), rows


def _sniff(content: bytes, declared: str | None) -> _Dialect:
    import clevercsv

    sample = _sample(content, 0)
    # The sniffer can tell an escape only if it sees one.
    if b"\\" in content and (escape := content.find(b'\\"')) >= len(sample):
        sample += _sample(content, content.rfind(b"\n", 0, escape) + 1)

    candidates = [",", "\t", ";", "|"]
    if "::" in sample:
        candidates.append(":")
    if _has_even_words(sample):
        candidates.append(" ")
    if declared is not None:
        declared = _SPELT_OUT.get(declared.lower(), declared)
        if declared != "::" and len(declared.encode()) > 1:
            raise ConfigError("--separator is one character, or ::, tab, space or none.")
        candidates = [declared[:1]]

    sniffed = clevercsv.Detector().detect(sample, delimiters=candidates)
    if sniffed is None:  # a tie, as in a file of one column
        return _Dialect("," if declared is None else declared)
    delimiter = sniffed.delimiter or ""
    separator = {":": "::", "": ","}.get(delimiter, delimiter)
    return _Dialect(separator if declared is None else declared, sniffed.escapechar == "\\")


def _sample(content: bytes, offset: int) -> str:
    sample = ""
    for line in islice(_lines(content, offset), TOP_ROWS):
        sample += line.rstrip("\r\n")[:_SNIFFED_LINE] + "\n"
        if len(sample) > _SNIFFED_TEXT:
            break
    return sample


def _has_even_words(sample: str) -> bool:
    """Spaces occur in any text, so they may separate only if every row has as many."""
    lines = (line.strip() for line in sample.split("\n") if line.strip())
    rows = list(csv.reader(lines, delimiter=" ", skipinitialspace=True, escapechar="\\"))
    if any(len(line) >= _SNIFFED_LINE for line in sample.split("\n")):
        return True  # the rows were cut
    width = usual_width(rows)
    # R's header has no cell for the row names.
    has_header = (width > 2 or sample.startswith('"')) and len(rows[0]) == width - 1
    return width > 1 and all(len(row) == width for row in rows[has_header:])


def _lines(content: bytes, offset: int = 0) -> Iterator[str]:
    stream = io.BytesIO(content)
    stream.seek(offset)
    return io.TextIOWrapper(stream, "utf-8", errors="ignore", newline="")


def _top_rows(content: bytes, dialect: _Dialect) -> tuple[list[list[str]], list[int]]:
    """Return the first rows that are not blank, and the offsets that lie between them."""
    consumed = 0

    def counted_lines() -> Iterator[str]:
        nonlocal consumed
        for line in _lines(content):
            consumed += len(line.encode())
            yield line

    rows: list[list[str]] = []
    offsets = [0]
    limit = csv.field_size_limit(MOST_LINE_BYTES)
    try:
        for row in dialect.reader(counted_lines()):
            cells = [cell.strip() for cell in row]
            if not dialect.quoted:
                cells = _unwrapped(pa.array(cells, pa.string())).to_pylist()
            if any(cells):
                rows.append(cells)
                offsets.append(consumed)
            if len(rows) == TOP_ROWS:
                break
    except csv.Error as error:
        raise ValueError(error) from error
    finally:
        csv.field_size_limit(limit)
    return rows, offsets


def _check_quotes(content: bytes, dialect: _Dialect, origin: str) -> _Dialect:
    """Refuse a stray quote, unless the file is of a kind that quotes nothing."""
    width = usual_width(_top_rows(content, dialect)[0])
    stray = stray_quote(_lines(content), dialect.mark, width)
    if stray is None:
        return dialect
    lines_below = islice(_lines(content), stray.line - 1, None)
    widths = {line.count(dialect.mark) for line in lines_below if line.strip()}
    if dialect.separator not in _OFTEN_UNQUOTED or len(widths) > 1:
        raise stray.error
    outcome = "so quotation marks are read as text, and every line as a row"
    logger.warning("%s: line %d leaves a quote open, %s.", origin, stray.line, outcome)
    return replace(dialect, quoted=False)


def _parse(
    content: bytes, offset: int, dialect: _Dialect, width: int, columns: Sequence[int]
) -> pa.Table:
    """Parse every cell as text, so that 007, 7 and NA stay three different ids."""
    schema = pa.schema((str(column), pa.string()) for column in columns)
    if offset >= len(content):
        return schema.empty_table()
    has_quotes = dialect.quoted and content.find(b'"', offset) >= 0
    uneven_rows: list[arrow_csv.InvalidRow] = []

    def on_uneven(row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(dialect.mark, "").strip():
            return "skip"
        uneven_rows.append(row)
        return "error"

    read_options = arrow_csv.ReadOptions(
        column_names=[str(column) for column in range(width)], block_size=2 * MOST_LINE_BYTES
    )
    parse_options = arrow_csv.ParseOptions(
        delimiter=dialect.mark,
        quote_char='"' if has_quotes else False,
        newlines_in_values=has_quotes,
        invalid_row_handler=on_uneven,
    )
    convert_options = arrow_csv.ConvertOptions(
        include_columns=schema.names, column_types=schema, null_values=[], check_utf8=False
    )
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(content)[offset:], read_options, parse_options, convert_options
        )
    except pa.ArrowInvalid as error:
        if uneven_rows:
            raise _uneven_row(content, uneven_rows[0]) from error
        raise
    if not dialect.quoted:
        table = pa.table(list(map(_unwrapped, table.columns)), schema)
    if dialect.separator == "::" and has_quotes:
        restored = [compute.replace_substring(cells, _UNIT, "::") for cells in table.columns]
        table = pa.table(restored, schema)
    return table


def _uneven_row(content: bytes, row: arrow_csv.InvalidRow) -> ValueError:
    """Arrow gives no line's number when it parses in threads."""
    first_line = row.text.splitlines()[0]
    numbers = (n for n, line in enumerate(_lines(content), 1) if line.rstrip("\r\n") == first_line)
    number = next(numbers, line_at(content, len(content)))
    return ValueError(
        f"line {number:,} has {row.actual_columns:,} cells and the others "
        f"{row.expected_columns:,}: {row.text[:80]!r}"
    )


def _unwrapped(cells: pa.Array) -> pa.Array:
    """Drop quotes that enclose a whole cell, in a file whose other quotes are text."""
    is_wrapped = compute.match_like(cells, '"%"')
    return compute.if_else(is_wrapped, compute.utf8_slice_codeunits(cells, 1, -1), cells)


def _spacers(table: pa.Table) -> np.ndarray:
    """Mark rows of separators only. Where every column has other gaps too, they are cases."""
    empty = np.column_stack([_empty_cells(column).to_numpy() for column in table.columns])
    blank = np.asarray(empty.all(axis=1))
    return blank & ~empty[~blank].any(axis=0).all()


def _empty_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_empty = compute.equal(compute.binary_length(column), 0)
    return compute.or_(is_empty, compute.ascii_is_space(column))


def _has_empty_cells(column: pa.ChunkedArray) -> bool:
    # A cell of spaces alone is looked for near the top, since that costs more.
    has_blanks = compute.any(_empty_cells(column[:_ROWS_TO_SEARCH])).as_py()
    return bool(has_blanks or compute.min(compute.binary_length(column)).as_py() == 0)
