"""A command's results: a line on stdout, or a table in the format that its extension names."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from unskew.errors import ConfigError, DataError
from unskew.files import check_writable, staged

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_EXTENSIONS = ".csv", ".tsv", ".parquet", ".jsonl"
_FORMULA = r"(?![-+]\d+(?:\.\d+)?$)[=+\-@]"
"""What a spreadsheet would run. A plain signed number is safe."""


def say(text: str, document: object, as_json: bool) -> None:
    click.echo(json.dumps(document, indent=1) if as_json else text)


def check_output(path: Path) -> None:
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give --out the name of a file.")
    if path.suffix.lower() not in _EXTENSIONS:
        raise ConfigError(f"Cannot tell the format of {path}. End it in {', '.join(_EXTENSIONS)}.")
    check_writable(path)


def write_table(frame: "pd.DataFrame", path: Path, guard: bool) -> None:
    extension = path.suffix.lower()
    with staged(path) as draft:
        if extension == ".parquet":
            frame.to_parquet(draft, index=False)
        elif extension == ".jsonl":
            frame.to_json(draft, orient="records", lines=True, double_precision=15)
        else:
            frame = _guarded(frame) if guard else frame
            words = frame["fallback"].map({True: "true", False: "false"})
            separator = "\t" if extension == ".tsv" else ","
            frame.assign(fallback=words).to_csv(draft, index=False, sep=separator)


def _guarded(frame: "pd.DataFrame") -> "pd.DataFrame":
    guarded, count = frame.copy(deep=False), 0
    for name, column in frame.select_dtypes(object).items():
        distinct = column.drop_duplicates()
        risky = column.isin(distinct[distinct.str.match(_FORMULA)])
        if risky.any():
            guarded[name], count = column.mask(risky, "'" + column[risky]), count + risky.sum()
    if count:
        log.warning(
            "%d ids that a spreadsheet would run as formulas now start with an apostrophe. "
            "To keep them as they are, pass --no-guard, or write Parquet or JSON Lines.",
            count,
        )
    return guarded
