"""Write a table, whole or not at all, in the format that its extension names."""

import logging
from pathlib import Path

import pandas as pd
from pandas.api.types import infer_dtype

from unskew.errors import ConfigError, DataError
from unskew.files import check_writable, staged

log = logging.getLogger(__name__)

_EXTENSIONS = ".csv", ".tsv", ".parquet", ".jsonl"
_FORMULA = r"(?![-+]\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?$|-$)[=+\-@]"
"""What a spreadsheet would run. A plain signed number is safe."""


def check_output(path: Path) -> None:
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give --out the name of a file.")
    if path.suffix.lower() not in _EXTENSIONS:
        raise ConfigError(f"Cannot tell the format of {path}. End it in {', '.join(_EXTENSIONS)}.")
    check_writable(path)


def write_table(frame: pd.DataFrame, path: Path, guard: bool) -> None:
    extension, frame = path.suffix.lower(), frame.rename(columns=str)
    with staged(path) as draft:
        if extension == ".parquet":
            mixed = (name for name, column in frame.items() if _is_mixed(column))
            frame = frame.astype(dict.fromkeys(mixed, "string"))
            frame.to_parquet(draft, index=False)
        elif extension == ".jsonl":
            frame.to_json(draft, orient="records", lines=True, double_precision=15)
        else:
            frame = _guarded(frame) if guard else frame
            flags = frame.select_dtypes(bool).items()
            words = {name: flag.map({True: "true", False: "false"}) for name, flag in flags}
            separator = "\t" if extension == ".tsv" else ","
            frame = frame.assign(**words)
            frame.to_csv(draft, index=False, sep=separator, float_format=_shortest)


def _shortest(number: float) -> str:
    """Every digit that the number has, and none after a whole one."""
    return repr(float(number)).removesuffix(".0")


def _guarded(frame: pd.DataFrame) -> pd.DataFrame:
    names, count = _defused(frame.columns.to_series())
    guarded = frame.copy(deep=False)
    for name, column in frame.select_dtypes([object, "string", "category"]).items():
        guarded[name], changed = _defused(column)
        count += changed
    if count:
        log.warning(
            "%d cells that a spreadsheet would run as formulas now start with an apostrophe. "
            "To keep them as they are, pass --no-guard, or write Parquet or JSON Lines.",
            count,
        )
    return guarded.set_axis(names, axis=1)


def _defused(cells: pd.Series) -> tuple[pd.Series, int]:
    distinct = cells.drop_duplicates()
    risky = cells.isin(distinct[distinct.astype(str).str.match(_FORMULA)])
    if not risky.any():
        return cells, 0
    return cells.astype(object).mask(risky, "'" + cells.astype(str)), int(risky.sum())


def _is_mixed(column: pd.Series) -> bool:
    """Parquet has one type for each column."""
    return infer_dtype(column) in ("mixed", "mixed-integer")
