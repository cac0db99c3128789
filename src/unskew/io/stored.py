"""Data sets and splits on disk: a Parquet file for each table, and `parts.json`."""

import json
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol, Self, TypeAlias

import pandas as pd

from unskew.errors import DataError, NewerFormatError

VERSION = 1

Tables: TypeAlias = tuple[dict[str, Any], dict[str, pd.DataFrame]]
"""Metadata for `parts.json`, and tables by name. Its `holds` stands for the class."""


class Storable(Protocol):
    def stored(self) -> Tables: ...

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self: ...


def write(folder: Path, data: Storable) -> None:
    metadata, tables = data.stored()
    folder.mkdir(parents=True)
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet", index=False)
    index = {"version": VERSION, "rows": {name: len(table) for name, table in tables.items()}}
    (folder / "parts.json").write_text(json.dumps(index | metadata, indent=1) + "\n")


def read(folder: Path, classes: Mapping[str, str]) -> Any:
    """`classes` says where to import the class for each value of `holds`."""
    try:
        index = json.loads((folder / "parts.json").read_bytes())
        if index["version"] != VERSION:
            raise NewerFormatError(
                f"{folder} has data format {index['version']}, and this unskew reads up to "
                f"{VERSION}. Upgrade unskew."
            )
        unstated = "split of interactions" if "tested_on" in index else "interactions"
        tables = {name: pd.read_parquet(folder / f"{name}.parquet") for name in index["rows"]}
        return resolve_name(classes[index.get("holds", unstated)]).restored(index, tables)
    except (OSError, ValueError, KeyError) as error:
        raise DataError(
            f"{folder} is missing or damaged. Run the experiment's earlier stages again."
        ) from error
