"""Write a table, whole or not at all, in the format that its extension names."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype
from pyarrow import compute, csv

from unskew.errors import ConfigError, DataError
from unskew.files import check_writable, staged

logger = logging.getLogger(__name__)

_EXTENSIONS = ".csv", ".tsv", ".parquet", ".jsonl"
_FORMULA = r"\s*(?![-+]\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?$|[-+;]+$)[=+\-@\uff1d\uff0b\uff0d\uff20]"
"""What a spreadsheet would run. A signed number is safe, and so is a gene's strand."""
_CELLS_AT_ONCE = 1 << 21
_JSON_CELLS_AT_ONCE = 1 << 18


def check_output(path: Path) -> None:
    check_format(path)
    check_writable(path)


def check_format(path: Path) -> None:
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give --out the name of a file.")
    if path.suffix.lower() not in _EXTENSIONS:
        raise ConfigError(f"Cannot tell the format of {path}. End it in {', '.join(_EXTENSIONS)}.")


def write_table(frame: pd.DataFrame, path: Path, guard: bool) -> None:
    extension = path.suffix.lower()
    frame = frame.rename(columns=str, copy=False)
    with staged(path) as draft:
        if extension == ".parquet":
            mixed = (name for name, column in frame.items() if _is_mixed(column))
            frame = frame.astype(dict.fromkeys(mixed, "string"), copy=False)
            frame.to_parquet(draft, index=False)
        elif extension == ".jsonl":
            _write_json_lines(frame, draft)
        else:
            (frame,) = guarded(frame) if guard else (frame,)
            _write_text(frame, draft, "\t" if extension == ".tsv" else ",")


def _write_json_lines(frame: pd.DataFrame, path: Path) -> None:
    """In blocks, since pandas builds the whole text first, at ten times the table's size."""
    rows = 1 + _JSON_CELLS_AT_ONCE // max(1, frame.shape[1])
    with path.open("w", encoding="utf-8", newline="") as file:
        for start in range(0, len(frame), rows):
            block = frame.iloc[start : start + rows]
            block.to_json(file, orient="records", lines=True, double_precision=15)


def _write_text(frame: pd.DataFrame, path: Path, separator: str) -> None:
    """Arrow writes every digit that a number has, and none after a whole one."""
    rows = 1 + _CELLS_AT_ONCE // max(1, frame.shape[1])
    special = f'["\\r\\n{separator}]'
    with path.open("wb") as file:
        file.write(frame[:0].to_csv(index=False, sep=separator, lineterminator="\n").encode())
        for start in range(0, len(frame), rows):
            columns = [_for_arrow(column) for _, column in frame.iloc[start : start + rows].items()]
            texts = (column for column in columns if column.type == pa.string())
            quotes = any(compute.match_substring_regex(text, special).true_count for text in texts)
            style = "needed" if quotes else "none"
            options = csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style=style
            )
            csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)


def _for_arrow(column: pd.Series) -> pa.Array:
    if column.dtype.kind == "f":
        return pa.array(column.to_numpy(np.float64, na_value=np.nan), from_pandas=True)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub":
        return pa.array(column.to_numpy())
    texts = column.astype(str).to_numpy(object)
    return pa.array(texts, pa.string(), mask=column.isna().to_numpy())


def guarded(*frames: pd.DataFrame) -> list[pd.DataFrame]:
    """With an apostrophe before each header and cell that a spreadsheet would run."""
    safe = []
    count = 0
    for frame in frames:
        names, changed = _defused(frame.columns.to_series())
        safe.append(frame.set_axis(names, axis=1, copy=False))
        count += changed
        for at in np.flatnonzero([kind.kind in "OU" for kind in frame.dtypes]):
            column, changed = _defused(frame.iloc[:, at])
            if changed:
                safe[-1].isetitem(at, column)
                count += changed
    if count:
        logger.warning(
            "%d cells that a spreadsheet would run as formulas now start with an apostrophe. "
            "To keep them as they are, pass --no-guard, or write Parquet or JSON Lines.",
            count,
        )
    return safe


def _defused(cells: pd.Series) -> tuple[pd.Series, int]:
    distinct = cells.drop_duplicates()
    risky = cells.isin(distinct[distinct.astype(str).str.match(_FORMULA)])
    if not risky.any():
        return cells, 0
    return cells.astype(object).mask(risky, "'" + cells.astype(str)), int(risky.sum())


def _is_mixed(column: pd.Series) -> bool:
    """Parquet has one type for each column."""
    return infer_dtype(column) in ("mixed", "mixed-integer")
