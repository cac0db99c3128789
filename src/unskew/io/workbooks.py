"""Excel and OpenDocument workbooks, read by calamine."""

import logging
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from unskew.errors import DataError, suggest
from unskew.io.file import File
from unskew.io.header import first_full_row, plain
from unskew.io.sheet import TOP_ROWS, Sheet, check_expansion

logger = logging.getLogger(__name__)

_ZIPPED = ".xlsx", ".xlsm", ".xlsb", ".ods"


def is_a_workbook(path: Path) -> bool:
    if path.suffix.lower() != ".xls":
        return path.suffix.lower() in _ZIPPED
    with path.open("rb") as file:  # many tools give this name to text with tabs
        return file.read(2) in (b"\xd0\xcf", b"PK")


def workbook(file: File) -> Sheet:
    rows = workbook_rows(file)

    def load(skip: int, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        cells = {column: [row[column] for row in rows[skip:]] for column in columns}
        yield pd.DataFrame(cells, dtype=object)

    return Sheet(str(file), "an Excel workbook", rows[:TOP_ROWS], load)


def workbook_rows(file: File) -> list[list[str]]:
    """Return the rows of the sheet that the user names, or else of the first that they can see."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    path = Path(file)
    if path.suffix.lower() in _ZIPPED:
        with zipfile.ZipFile(path) as archive:
            check_expansion(path, sum(member.file_size for member in archive.infolist()))
    try:
        book = CalamineWorkbook.from_path(str(path))
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if file.sheet is not None:
            return _rows(book.get_sheet_by_name(_named(file, book.sheet_names, visible)))
        sheets = [sheet for sheet in map(book.get_sheet_by_name, visible) if sheet.height]
        if len(sheets) > 1:
            _require_one_table(file, sheets)
        return _rows(sheets[0]) if sheets else []
    except CalamineError as error:
        raise ValueError(error) from error


def _named(file: File, names: list[str], visible: list[str]) -> str:
    by_key = {str(position): name for position, name in enumerate(visible, 1)}
    by_key |= {plain(name): name for name in names}
    if plain(str(file.sheet)) not in by_key:
        raise DataError(f"{file} has no sheet {file.sheet!r}. {suggest(str(file.sheet), names)}")
    return by_key[plain(str(file.sheet))]


def _require_one_table(file: File, sheets: list[Any]) -> None:
    """Sheets with the same columns are parts or versions of one table, and only the user knows."""
    first = _header(sheets[0])
    alike = [s.name for s in sheets if 2 * len(_header(s) & first) > len(_header(s) | first)]
    if len(alike) > 1:
        raise DataError(
            f"{file} has {len(alike)} sheets with like columns: {', '.join(map(repr, alike[:5]))}. "
            "Choose one with --sheet, or copy their rows into one."
        )
    logger.warning(
        "%s has %d sheets. %r is read, and --sheet chooses another.",
        *(file, len(sheets), sheets[0].name),
    )


def _header(sheet: Any) -> set[str]:
    top = _rows(sheet, TOP_ROWS)
    if not top:
        return set()
    return set(map(plain, top[first_full_row(top)])) - {""}


def _rows(sheet: Any, limit: int | None = None) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=limit)
    # Cells that are merged down a column show one value for all of their rows.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        is_in_table = 0 < top < len(rows) and left < len(rows[top])
        if left == right and is_in_table:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    texts = ([_shown(cell) for cell in row] for row in rows)
    return [row for row in texts if any(row)]


def _shown(cell: object) -> str:
    """Excel keeps every number as a float, but shows 7.0 as 7, and 15 digits at most."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return str(cell).strip()
