"""Write a table in the format that the file's extension names."""

from pathlib import Path
from typing import TYPE_CHECKING

from unskew.errors import ConfigError, DataError
from unskew.files import check_writable, staged

if TYPE_CHECKING:
    import pandas as pd

_EXTENSIONS = ".csv", ".tsv", ".parquet", ".jsonl"


def check_output(path: Path) -> None:
    if path.is_dir():
        raise DataError(f"{path} is a folder. Give --out the name of a file.")
    if path.suffix.lower() not in _EXTENSIONS:
        raise ConfigError(f"Cannot tell the format of {path}. End it in {', '.join(_EXTENSIONS)}.")
    check_writable(path)


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    extension = path.suffix.lower()
    with staged(path) as draft:
        if extension == ".parquet":
            frame.to_parquet(draft, index=False)
        elif extension == ".jsonl":
            frame.to_json(draft, orient="records", lines=True, double_precision=15)
        else:
            words = frame["fallback"].map({True: "true", False: "false"})
            separator = "\t" if extension == ".tsv" else ","
            frame.assign(fallback=words).to_csv(draft, index=False, sep=separator)
