"""The mask that `impute` writes beside a table, and how an earlier one is recognised."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from unskew.safeguards.outputs import refuse_overwriting_foreign

_FLAGS = re.compile(r"(true|false)([,\t](true|false))*\n")
"""A line as unskew spells it. pandas, R and Excel use capitals."""
_WRITER = "unskew impute"
_REMEDY = "The mask of filled cells would go there. Move it, or choose another --out."


def mask_beside(table: Path) -> Path:
    return table.with_suffix(f".mask{table.suffix}")


def check_mask(table: Path) -> None:
    """Before the work: whatever is in the mask's place must have the form of one."""
    refuse_overwriting_foreign(mask_beside(table), _holds_only_flags, _WRITER, _REMEDY)


def check_mask_columns(table: Path, new_mask: Path) -> None:
    """It must also be a mask of this table, or of the one that this replaces."""

    def describes_either(mask: Path) -> bool:
        columns = _columns(mask)
        return columns == _columns(new_mask) or columns == _columns(table)[-len(columns) :]

    refuse_overwriting_foreign(mask_beside(table), describes_either, _WRITER, _REMEDY)


def _holds_only_flags(path: Path) -> bool:
    if path.suffix.lower() == ".parquet":
        return set(parquet.read_schema(path).types) == {pa.bool_()}
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".jsonl":
            return all(_is_a_row_of_flags(json.loads(line)) for line in file)
        next(_rows(path, file), None)  # the header may span lines
        return all(map(_FLAGS.fullmatch, file))


def _is_a_row_of_flags(row: object) -> bool:
    return isinstance(row, dict) and all(isinstance(cell, bool) for cell in row.values())


def _columns(path: Path) -> list[str]:
    if path.suffix.lower() == ".parquet":
        return parquet.read_schema(path).names
    with path.open(encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".jsonl":
            return list(json.loads(file.readline()))
        return next(_rows(path, file), [])


def _rows(path: Path, lines: Iterable[str]) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
