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
_MOST_BYTES_OF_A_LONE_ID = 1000
_LONGEST_QUICK_LIST = 200
_MOST_COLUMNS = 100_000
_MOST_UNUSED_COLUMNS = 1000
_MOST_CELLS = 20_000_000
_MOST_CHARACTERS = 2 * MOST_BYTES
_TABLE_KEYS = "dataframe_records", "dataframe_split", "inputs", "instances"
_FORMAT_HINT = (
    'Send {"dataframe_records": [{column: value, ...}, ...]} or '
    '{"dataframe_split": {"columns": [...], "data": [[...], ...]}}.'
)


class Answer(NamedTuple):
    """The rows of a response."""

    records: Records
    version: int | None = None
    """The version of the champion that made them."""


def answer_csv(model: Model, body: bytes) -> pd.DataFrame:
    table = read_whole(body, {}, header=True)
    return model._answer(table.frame.set_axis(list(table.columns.values()), axis=1))


def answer_json(model: Model, body: bytes) -> pd.DataFrame:
    """Answer a JSON request. Each key but the table's is an option, which the model checks."""
    form, table, options = _parse_request(body)
    rows = None
    if form:
        rows = _to_frame(table, form, model)
    if options:
        return model._answer_with_options(rows, options)
    if rows is None:
        raise DataError(f"The request holds no table. {_FORMAT_HINT}")
    return model._answer(rows)


def parse_single_user(body: bytes) -> tuple[str, str, int | None] | None:
    """Return the column, the id and any `k` of a small request that holds nothing else.

    Such a request needs no frame. Any other, and any fault, is left to `answer_json`.
    """
    if len(body) > _MOST_BYTES_OF_A_LONE_ID:
        return None
    try:
        form, table, options = _parse_request(body)
        names, (row,) = _columns_and_rows(table, form, [])
    except (DataError, ValueError):
        return None
    if not names or len(row) != len(set(names)):
        return None

    cells = dict(zip(names, row, strict=False))
    ks = [source.pop("k") for source in (cells, options) if "k" in source]
    if options or len(cells) != 1 or len(ks) > 1:
        return None

    # `type`, since a bool is an instance of int.
    ((column, cell),) = cells.items()
    if type(cell) not in (str, int) or not str(cell).strip():
        return None
    user = str(cell).strip()
    if not ks:
        return column, user, None
    if type(ks[0]) is int and 0 < ks[0] <= _LONGEST_QUICK_LIST:
        return column, user, ks[0]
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

    names = list(map(str, answer.columns))
    rows = answer.to_numpy(object).tolist()
    return [dict(zip(names, row, strict=True)) for row in rows]


def as_json(answer: Answer) -> bytes:
    """Encode an answer, with gaps as null. MLflow's clients allow keys beside `predictions`."""
    document: dict[str, Any] = {"predictions": answer.records}
    if answer.version is not None:
        document["version"] = answer.version
    return to_json(document, inf_nan_mode="null", fallback=_json_value)


def _parse_request(body: bytes) -> tuple[str, Any, dict[str, Any]]:
    """Return the table's key or "", the table, and the other keys with those of `params`."""
    try:  # unlike the standard library's parser, this one refuses half a surrogate pair
        request = from_json(body.decode(json.detect_encoding(body)))
    except ValueError as error:
        raise DataError(f"The request is not JSON: {error}. {_FORMAT_HINT}") from None
    if not isinstance(request, dict) or len(forms := request.keys() & _TABLE_KEYS) > 1:
        raise DataError(f"The request must be an object that holds one table. {_FORMAT_HINT}")

    form = ""
    table = None
    if forms:
        form = forms.pop()
        table = request.pop(form)

    params = request.pop("params", None) or {}
    if not isinstance(params, dict):
        raise DataError("The request's params must be an object.")
    if twice := params.keys() & request.keys():
        raise DataError(f"The key {min(twice)!r} is both in params and beside it. Give it once.")
    return form, table, request | params


def _json_value(cell: Any) -> Any:
    if pd.isna(cell):
        return None
    if hasattr(cell, "item"):  # a NumPy scalar
        return cell.item()
    return str(cell)


def _to_frame(table: Any, form: str, model: Model) -> pd.DataFrame:
    model_columns = [field.name for field in model._signature()[0]]
    columns, rows = _columns_and_rows(table, form, model_columns)
    if not (rows and rows[0]):
        raise DataError(f"The request has no rows. {_FORMAT_HINT}")
    if any(isinstance(cell, list | dict) for row in rows for cell in row):
        raise DataError(
            "A cell holds a list or an object. Give a number, a text or null. "
            "A key such as 'history' goes beside the table, not in it."
        )
    if not model_columns:  # any column may come, so only its type can say what it holds
        index = None
        if form == "dataframe_split":
            names = table.get("index")
            if isinstance(names, list) and len(names) == len(rows):
                index = list(map(str, names))
        return pd.DataFrame(rows, index, columns)

    # As text, a long id beside a null keeps its digits.
    cells = [[None if cell is None else str(cell) for cell in row] for row in rows]
    return pd.DataFrame(cells, columns=columns, dtype=object)


def _columns_and_rows(
    table: Any, form: str, model_columns: list[str]
) -> tuple[list[str] | None, Sequence[Any]]:
    """Return the columns' names, and a sequence of cells for each row."""
    match form, table:
        case "dataframe_split", {"columns": [*names], "data": [*rows]} if _is_rectangular(
            rows, len(names)
        ):
            return _check_columns(names, model_columns), rows
        case "inputs", dict() if not any(isinstance(cells, list) for cells in table.values()):
            return _check_columns(list(table), model_columns), [list(table.values())]
        case "inputs", dict() if _is_rectangular(list(table.values())):
            return _check_columns(list(table), model_columns), list(
                zip(*table.values(), strict=True)
            )
        case _, [*records] if all(isinstance(record, dict) for record in records):
            return _from_records(records, model_columns)
        case ("dataframe_split", {"data": [*rows]}) | ("inputs" | "instances", [*rows]) if (
            "columns" not in table and rows and _is_rectangular(rows)
        ):
            if model_columns and len(rows[0]) != len(model_columns):
                raise DataError(
                    f"Name the columns, or give all, in order: {', '.join(model_columns)}."
                )
            return model_columns or None, rows
    raise DataError(f"The request holds no table with whole rows. {_FORMAT_HINT}")


def _from_records(
    records: list[dict[str, Any]], model_columns: list[str]
) -> tuple[list[str], list[Any]]:
    names = _check_columns(
        list(dict.fromkeys(name for record in records for name in record)), model_columns
    )
    # A record may leave keys out, so a small request could stand for a vast table.
    cells_sent = sum(map(len, records))
    cells = len(records) * len(names)
    if cells > min(max(100 * cells_sent, 1_000_000), MOST_BYTES // 2):
        raise DataError(
            f"The request's {len(records):,} records have {len(names):,} keys between them, and "
            "most leave most out. Check the keys, or send it in parts."
        )
    return names, [[record.get(name) for name in names] for record in records]


def _check_columns(names: list[Any], model_columns: list[str]) -> list[str]:
    """Return the names as text. Unused columns are allowed, as in a file, up to a limit."""
    if len(names) > _MOST_COLUMNS:
        raise DataError(f"The request has {len(names):,} columns. Send {_MOST_COLUMNS:,} at most.")
    if any(isinstance(name, list | dict) for name in names):
        raise DataError("A column's name is a list or an object. Give a text.")
    if model_columns and len(names) > len(model_columns) + _MOST_UNUSED_COLUMNS:
        unused = min(set(map(str, names)) - set(model_columns), default=names[-1])
        listed = ", ".join(model_columns[:20])
        if len(model_columns) > 20:
            listed += ", ..."
        raise DataError(
            f"The request has {len(names):,} keys, such as {unused!r}, and the model reads "
            f"only {listed}. Leave the others out."
        )
    return list(map(str, names))


def _is_rectangular(rows: list[Any], width: int | None = None) -> bool:
    """Return whether all rows are lists of one length, which is `width` if that is given."""
    if not all(isinstance(row, list) for row in rows):
        return False
    lengths = {len(row) for row in rows}
    if width is not None:
        lengths.add(width)
    return len(lengths) <= 1
