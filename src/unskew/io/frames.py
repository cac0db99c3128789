"""Tables in memory: pandas, Polars, Arrow, NumPy and SciPy."""

import json
from collections.abc import Collection, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from unskew.errors import DataError
from unskew.io.cells import text_of
from unskew.io.joining import TEXT
from unskew.io.sheet import Sheet

_TEXTS = pa.string(), pa.large_string(), pa.string_view()
_MOST_ORDERED = 1000
_SEVERAL = list, tuple, set, frozenset, dict, np.ndarray


class ArrowStream(Protocol):
    """An Arrow table, a Polars frame, a DuckDB relation and their like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def as_frame(data: Any) -> pd.DataFrame:
    """Any table in memory. An array's columns are named by their positions, from 1."""
    if isinstance(data, pd.DataFrame):
        return data
    if sparse.issparse(data):
        entries = sparse.coo_array(data)
        return pd.DataFrame({"user": entries.row, "item": entries.col, "label": entries.data})
    if isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.names:
        return pd.DataFrame(data)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return pd.DataFrame(data, columns=[str(at + 1) for at in range(data.shape[1])])
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema") | hasattr(data, "columns"):
        return from_arrow(pa.table(data))
    if hasattr(data, "collect"):
        raise DataError(f"A {type(data).__name__} holds no rows yet. Give its `collect()`.")
    raise DataError(
        f"A {type(data).__name__} is not a table. Give a path, a pandas or Polars frame, an Arrow "
        "table, or an array with two axes."
    )


def from_arrow(table: pa.Table, keep_text: bool = False) -> pd.DataFrame:
    """With `keep_text`, text stays in Arrow's memory, and makes no Python strings."""
    # As floats, long ids in a column with a gap would lose digits.
    long = {
        at: column.to_pandas(integer_object_nulls=True)
        for at, column in enumerate(table.columns)
        if column.null_count and column.type in (pa.int64(), pa.uint64())
    }
    kinds = [field.with_type(_for_pandas(field.type, keep_text)) for field in table.schema]
    kept = {pa.string(): TEXT} if keep_text else {}
    frame = table.cast(pa.schema(kinds)).to_pandas(ignore_metadata=True, types_mapper=kept.get)
    # Outside pandas, the order of an unordered dictionary is that of the rows, and means nothing.
    if table.schema.pandas_metadata is None:
        for at, dtype in enumerate(frame.dtypes):
            is_unordered = isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered
            if is_unordered and len(dtype.categories) <= _MOST_ORDERED:
                in_order = dtype.categories.sort_values()
                frame.isetitem(at, frame.iloc[:, at].cat.reorder_categories(in_order))
    for at, column in long.items():
        if frame.iloc[:, at].abs().max() >= 2**53:
            frame.isetitem(at, column)
    return frame


def _for_pandas(kind: pa.DataType, keep_text: bool) -> pa.DataType:
    if keep_text and (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXTS:
        return pa.string()
    # Polars' categories and lists hold string views, which pandas cannot take.
    if getattr(kind, "value_type", None) != pa.string_view():
        return kind
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), pa.large_string())
    return pa.large_list(pa.large_string())


def in_memory(data: Any) -> Sheet:
    frame = as_frame(data)
    if isinstance(data, np.ndarray) and not data.dtype.names:
        top = [[""] * frame.shape[1]] if frame.shape[1] else []
        return Sheet("The array", "an array", top, lambda _, at: _columns(frame, at), False)
    if not isinstance(data, pd.DataFrame):
        return sheet_of(frame, "The frame", "a frame", index_of(getattr(data, "schema", None)))
    counts_rows = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    width = frame.shape[1]
    frame = frame.copy(deep=False)
    # The index becomes further columns, so that it can have a role.
    for level, name in enumerate(frame.index.names):
        if not counts_rows and name not in data.columns:
            header = "" if name is None else name
            values = frame.index.get_level_values(level)
            frame.insert(frame.shape[1], header, values, allow_duplicates=True)
    return sheet_of(frame, "The frame", "a frame", range(width, frame.shape[1]))


def sheet_of(frame: pd.DataFrame, origin: str, form: str, index: Collection[int] = ()) -> Sheet:
    header = [str(name).strip() for name in frame.columns]
    return Sheet(
        origin=origin,
        form=form,
        top=[header] if header else [],
        load=lambda skip, columns: _columns(frame, columns),
        named=True,
        index=index,
        categories=categories_of(frame),
    )


def categories_of(frame: pd.DataFrame) -> dict[str, Sequence[str]]:
    """List the categories of each categorical column, unless they are too many to have an order."""
    categories: dict[str, Sequence[str]] = {}
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            categories[str(name).strip()] = list(map(text_of, dtype.categories[:_MOST_ORDERED]))
    return categories


def index_of(schema: object) -> list[int]:
    """The columns of an Arrow table that were a pandas frame's index."""
    if not isinstance(schema, pa.Schema):
        return []
    names = (schema.pandas_metadata or {}).get("index_columns", ())
    return [at for at, name in enumerate(schema.names) if name in names]


def as_cell(value: object) -> object:
    """A list becomes JSON, as a text file would have it, and bytes become text."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if not isinstance(value, _SEVERAL):
        return value
    value = sorted(value, key=str) if isinstance(value, set | frozenset) else value
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def with_plain_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn lists and bytes into text."""
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "OS" or dtype in ("category", TEXT):
            continue
        column = frame.iloc[:, at].astype(object)
        if pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer", "bytes"):
            frame = frame.copy(deep=False)
            frame.isetitem(at, np.frompyfunc(as_cell, 1, 1)(column.to_numpy()))
    return frame


def _columns(frame: pd.DataFrame, columns: Sequence[int]) -> list[pd.DataFrame]:
    return [with_plain_cells(frame.iloc[:, list(columns)])]
