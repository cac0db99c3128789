"""Delta Lake tables, read by `deltalake`."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from unskew.errors import DataError
from unskew.io.frames import from_arrow, with_plain_cells
from unskew.io.sheet import Sheet

LOG = "_delta_log"


class Version(NamedTuple):
    """A table as it was when its files were listed, so that a writer cannot change it midway."""

    folder: Path
    number: int
    table_id: str


def current_files(folder: Path) -> tuple[Version, list[Path]]:
    """List the files of the current version, whether or not the disk has them."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise _refusal(folder, "Run `pip install deltalake`, or export its rows.") from None
    try:
        table = DeltaTable(folder)
        version = Version(folder, table.version(), table.metadata().id)
        features = table.protocol().reader_features or ()
        mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
        if mapping != "none" or "deletionVectors" in features:
            fix = "It uses deletion vectors or column mapping, so export its current rows."
            raise _refusal(folder, fix)
        return version, sorted(_fragments(version)[1])
    except (DeltaError, OSError) as error:
        fix = f"Its log cannot be read ({str(error)[:100]}). Export its current rows."
        raise _refusal(folder, fix) from error


def delta_sheet(path: Path, version: Version) -> Sheet:
    """Open one file with the table's schema: its partition values, and columns added since."""
    schema, fragments = _fragments(version)
    if not path.is_file():
        raise DataError(f"{path} is part of its Delta table, and is missing. Restore it.")

    def load(skip: int, columns: Sequence[int]) -> Iterator[pd.DataFrame]:
        names = [schema.names[column] for column in columns]
        table = fragments[path].to_table(schema=schema, columns=names)
        yield with_plain_cells(from_arrow(table, keep_text=True))

    return Sheet(str(path), "Delta Lake", [schema.names], load, named=True)


@lru_cache(maxsize=2)
def _fragments(version: Version) -> tuple[pa.Schema, dict[Path, Any]]:
    from deltalake import DeltaTable

    dataset = DeltaTable(version.folder, version=version.number).to_pyarrow_dataset()
    by_path = {version.folder / fragment.path: fragment for fragment in dataset.get_fragments()}
    return dataset.schema, by_path


def _refusal(folder: Path, fix: str) -> DataError:
    return DataError(
        f"{folder} is a table of Delta Lake, whose files may hold rows that were removed. {fix}"
    )
