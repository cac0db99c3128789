"""Requests and answers, in the protocol of `mlflow models serve`."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import pandas as pd
from pydantic_core import from_json, to_json

from unskew.core.model import Model
from unskew.errors import DataError
from unskew.io import read_whole

Records: TypeAlias = list[dict[str, Any]]

MOST_BYTES = 32 << 20
_MOST_BYTES_OF_A_LONE_ID, _LONGEST_QUICK_LIST = 1000, 200
_MOST_COLUMNS, _MOST_UNUSED_COLUMNS, _MOST_CELLS = 100_000, 1000, 20_000_000
_MOST_CHARACTERS = 2 * MOST_BYTES
_TABLES = "dataframe_records", "dataframe_split", "inputs", "instances"
_FORMS = (
    'Send {"dataframe_records": [{column: value, ...}, ...]} or '
    '{"dataframe_split": {"columns": [...], "data": [[...], ...]}}.'
)


class Answer(NamedTuple):
    records: Records
    version: int | None = None
    """Of the champion that made them."""


def answer_csv(model: Model, body: bytes) -> pd.DataFrame:
    table = read_whole(body, {}, header=True)
    return model._answer(table.frame.set_axis(list(table.columns.values()), axis=1))


def answer_json(model: Model, body: bytes) -> pd.DataFrame:
    """Every key but the table's goes to the model, which refuses those that it does not know."""
    form, table, options = _parsed(body)
    rows = _frame(table, form, model) if form else None
    if options:
        return model._answer_with(rows, options)
    if rows is None:
        raise DataError(f"The request holds no table. {_FORMS}")
    return model._answer(rows)


def lone_id(body: bytes) -> tuple[str, str, int | None] | None:
    """The column, the id and any `k` of a small request that holds nothing else.

    Such a request needs no frame. Any other, and any fault, is left to `answer_json`.
    """
    if len(body) > _MOST_BYTES_OF_A_LONE_ID:
        return None
    try:
        form, table, options = _parsed(body)
        names, (row,) = _laid_out(table, form, [])
    except (DataError, ValueError):
        return None
    cells = dict(zip(names or (), row, strict=False))
    ks = [given.pop("k") for given in (cells, options) if "k" in given]
    if options or len(cells) != 1 or len(ks) > 1 or len(row) != len({*(names or ())}):
        return None
    ((column, cell),) = cells.items()
    name = str(cell).strip() if type(cell) in (str, int) else ""
    if name and all(type(k) is int and 0 < k <= _LONGEST_QUICK_LIST for k in ks):
        return column, name, ks[0] if ks else None
    return None


def as_records(answer: pd.DataFrame) -> Records:
    if answer.size > _MOST_CELLS:
        raise DataError(f"The answer would have {answer.size:,} cells. Ask for it in parts.")
    # A frame holds a long text once, however many rows repeat it. JSON does not.
    cells = answer.select_dtypes(exclude=["number", "bool"]).to_numpy(object).ravel()
    characters = sum(len(cell) for cell in cells if isinstance(cell, str))
    if characters > _MOST_CHARACTERS:
        raise DataError(
            f"The answer would have {characters:,} characters of text, and {_MOST_CHARACTERS:,} "
            "is the most. Ask for it in parts."
        )
    names, rows = list(map(str, answer.columns)), answer.to_numpy(object).tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]


def as_json(answer: Answer) -> bytes:
    """A gap is null. MLflow's clients read `predictions`, and allow other keys beside it."""
    document: dict[str, Any] = {"predictions": answer.records}
    if answer.version is not None:
        document["version"] = answer.version
    return to_json(document, inf_nan_mode="null", fallback=_plain)


def _parsed(body: bytes) -> tuple[str, Any, dict[str, Any]]:
    """The table's key, if there is one; the table; and the other keys, with those of `params`."""
    try:  # unlike the standard library's parser, this one refuses half a surrogate pair
        request = from_json(body.decode(json.detect_encoding(body)))
    except ValueError as error:
        raise DataError(f"The request is not JSON: {error}. {_FORMS}") from None
    if not isinstance(request, dict) or len(forms := request.keys() & _TABLES) > 1:
        raise DataError(f"The request must be an object that holds one table. {_FORMS}")
    form = forms.pop() if forms else ""
    table, params = request.pop(form) if form else None, request.pop("params", None) or {}
    if not isinstance(params, dict):
        raise DataError("The request's params must be an object.")
    if twice := params.keys() & request.keys():
        raise DataError(f"The key {min(twice)!r} is both in params and beside it. Give it once.")
    return form, table, request | params


def _plain(cell: Any) -> Any:
    return None if pd.isna(cell) else cell.item() if hasattr(cell, "item") else str(cell)


def _frame(table: Any, form: str, model: Model) -> pd.DataFrame:
    known = [field.name for field in model._signature()[0]]
    columns, rows = _laid_out(table, form, known)
    if not (rows and rows[0]):
        raise DataError(f"The request has no rows. {_FORMS}")
    if any(isinstance(cell, list | dict) for row in rows for cell in row):
        raise DataError(
            "A cell holds a list or an object. Give a number, a text or null. "
            "A key such as 'history' goes beside the table, not in it."
        )
    if not known:  # any column may come, so only its type can say what it holds
        names = table.get("index") if form == "dataframe_split" else None
        named = isinstance(names, list) and len(names) == len(rows)
        return pd.DataFrame(rows, list(map(str, names or ())) if named else None, columns)
    # As text, a long id beside a null keeps its digits.
    cells = [[None if cell is None else str(cell) for cell in row] for row in rows]
    return pd.DataFrame(cells, columns=columns, dtype=object)


def _laid_out(table: Any, form: str, known: list[str]) -> tuple[list[str] | None, Sequence[Any]]:
    """The columns' names, and a sequence of cells for each row."""
    match form, table:
        case "dataframe_split", {"columns": [*names], "data": [*rows]} if _whole(rows, len(names)):
            return _checked(names, known), rows
        case "inputs", dict() if not any(isinstance(cells, list) for cells in table.values()):
            return _checked(list(table), known), [list(table.values())]
        case "inputs", dict() if _whole(list(table.values())):
            return _checked(list(table), known), list(zip(*table.values(), strict=True))
        case _, [*records] if all(isinstance(record, dict) for record in records):
            return _of_records(records, known)
        case ("dataframe_split", {"data": [*rows]}) | ("inputs" | "instances", [*rows]) if (
            "columns" not in table and rows and _whole(rows)
        ):
            if known and len(rows[0]) != len(known):
                raise DataError(f"Name the columns, or give all, in order: {', '.join(known)}.")
            return known or None, rows
    raise DataError(f"The request holds no table with whole rows. {_FORMS}")


def _of_records(records: list[dict[str, Any]], known: list[str]) -> tuple[list[str], list[Any]]:
    names = _checked(list(dict.fromkeys(name for record in records for name in record)), known)
    # A record may leave keys out, so a small request could stand for a vast table.
    given, cells = sum(map(len, records)), len(records) * len(names)
    if cells > min(max(100 * given, 1_000_000), MOST_BYTES // 2):
        raise DataError(
            f"The request's {len(records):,} records have {len(names):,} keys between them, and "
            "most leave most out. Check the keys, or send it in parts."
        )
    return names, [[record.get(name) for name in names] for record in records]


def _checked(names: list[Any], known: list[str]) -> list[str]:
    """Columns that the model does not use may come along, as they may in a file, within reason."""
    if len(names) > _MOST_COLUMNS:
        raise DataError(f"The request has {len(names):,} columns. Send {_MOST_COLUMNS:,} at most.")
    if any(isinstance(name, list | dict) for name in names):
        raise DataError("A column's name is a list or an object. Give a text.")
    if known and len(names) > len(known) + _MOST_UNUSED_COLUMNS:
        stranger = min(set(map(str, names)) - set(known), default=names[-1])
        raise DataError(
            f"The request has {len(names):,} keys, such as {stranger!r}, and the model reads "
            f"only {', '.join(known[:20])}{', ...' * (len(known) > 20)}. Leave the others out."
        )
    return list(map(str, names))


def _whole(rows: list[Any], width: int | None = None) -> bool:
    """Whether all are lists of one length."""
    lengths = {len(row) if isinstance(row, list) else -1 for row in rows}
    return -1 not in lengths and len(lengths | ({width} - {None})) <= 1
