"""Table formats whose folders keep files that are no longer, or not yet, part of the table."""

import glob
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import TypeVar

from unskew.errors import DataError

P = TypeVar("P", bound=PurePath)

OTHER_LAKES = {
    "Apache Iceberg": "metadata/*.metadata.json*",
    "Apache Hudi": ".hoodie/*",
    "Apache Paimon": "snapshot/snapshot-*",
    "Lance": "_versions/*.manifest",
    "Hive ACID": "*delta_[0-9]*_[0-9]*/bucket_*",
    "DuckLake": "ducklake-*.parquet",
    "Spark streaming": "_spark_metadata/*",
}
"""Those that unskew does not read, each with a file that gives it away."""


def folders_above(path: P) -> Iterator[P]:
    """Yield the folders in which the log of a path's table may lie: above its partitions."""
    while glob.has_magic(str(path)):
        path = path.parent
    yield path
    while "=" in path.name or path.name == "data":
        path = path.parent
        yield path


def refuse_other_lakes(folder: Path) -> None:
    for name, pattern in OTHER_LAKES.items():
        if any(folder.glob(pattern)):
            raise DataError(
                f"{folder} is a table of {name}, whose files may hold rows that were removed. "
                "Export its current rows with its own tools."
            )
