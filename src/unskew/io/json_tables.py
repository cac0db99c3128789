"""JSON Lines, and JSON documents that hold a table."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from unskew.errors import DataError
from unskew.io.file import File
from unskew.io.frames import as_cell, sheet_of
from unskew.io.sheet import Sheet
from unskew.io.text import as_utf8, check_lines, content_of


def json_sheet(file: File) -> Sheet:
    content, _ = as_utf8(content_of(Path(file)), str(file), file.encoding)
    records = _records(_parsed(content))
    form = "JSON"
    unit = "entry"
    if records is None:
        check_lines(content, str(file))
        records = [_parsed(line) for line in content.splitlines()]
        form = "JSON Lines"
        unit = "line"

    rows = []
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise DataError(f"{file}, {unit} {number}: expected one JSON object on each {unit}.")
        if record:
            rows.append({key: _as_text(cell) for key, cell in record.items()})
    return sheet_of(pd.DataFrame(rows, dtype=object), str(file), form)


def _records(document: Any) -> list[Any] | None:
    """Return the rows of an array, or of pandas' `split`, `table` and `columns` layouts."""
    match document:
        case list():
            return document
        case {"columns": list(names), "data": list(rows)} if all(type(r) is list for r in rows):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
        case {"data": [dict(), *_] as rows}:
            return rows
        case dict() if document and all(isinstance(cells, dict) for cells in document.values()):
            return pd.DataFrame(document, dtype=object).to_dict("records")
    return None


def _parsed(text: bytes) -> Any:
    """Numbers stay as typed, so that long ids keep their digits."""
    try:
        return json.loads(text.strip() or "{}", parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return None


def _as_text(cell: object) -> str | None:
    if cell is None:
        return None
    return str(as_cell(cell))
