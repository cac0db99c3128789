"""The files that make up a table, where a user gives a folder or a glob."""

import glob
import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from unskew.errors import DataError

logger = logging.getLogger(__name__)

_VERSIONED = {
    "Apache Iceberg": "metadata/*.metadata.json*",
    "Apache Hudi": ".hoodie",
    "Apache Paimon": "snapshot/snapshot-*",
    "Lance": "_versions/*.manifest",
    "Hive ACID": "*delta_[0-9]*_[0-9]*/bucket_*",
    "DuckLake": "ducklake-*.parquet",
    "Spark streaming": "_spark_metadata",
}
"""Formats whose folders keep files that are no longer, or not yet, part of the table."""
_DELTA_LOG = "_delta_log"
_ENDING = re.compile(r"\.[a-z]+(\.(gz|bz2|xz|zst|zip|bak))?$", re.I)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Parts(dict[Path, dict[str, str]]):
    """Files, each with the columns that its folders' names give it, as in day=2024-05-01."""

    def __str__(self) -> str:
        return str(next(iter(self), "No file"))


def parts_of(path: Path) -> Parts:
    if path.is_file():
        return Parts({path: {}})
    if path.is_dir():
        root = path / "data" if meds_root(path) else path
        found = list(root.rglob("*"))
    else:
        root = next((folder for folder in path.parents if folder.is_dir()), Path())
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    asked_for = path.name.startswith(("_", ".")) and not path.is_dir()
    files = [f for f in found if f.is_file() and (asked_for or _is_a_part(f, root))]
    if not files:
        cause = "is a folder with no files" if path.is_dir() else "does not exist"
        raise DataError(f"{path} {cause}. Check the path.")
    current = _current(sorted(files), root)
    for stem, count in Counter(_ENDING.sub("", str(file)) for file in current).most_common(1):
        if count > 1:
            logger.warning(
                "%s has %d endings, and all are read. If they are copies, give one.", stem, count
            )
    return Parts({file: _partitions(file.relative_to(root)) for file in current})


def meds_root(source: object) -> Path | None:
    """The folder of a data set in the Medical Event Data Standard, if that is what this is."""
    if isinstance(source, str | Path) and Path(source, "data").is_dir():
        described = ("dataset.json", "codes.parquet", "subject_splits.parquet")
        if any(Path(source, "metadata", name).is_file() for name in described):
            return Path(source)
    return None


def _is_a_part(file: Path, root: Path) -> bool:
    """Not _SUCCESS, a .crc file, Excel's lock, or the empty part that an idle worker writes."""
    names = file.relative_to(root).parts
    hidden = any(name.startswith((".", "_", "~$")) and "=" not in name for name in names)
    return not hidden and file.stat().st_size > 0


def _partitions(file: Path) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in file.parent.parts if re.match(r"\w+=", folder))
    return {name: "" if value == _NO_VALUE else unquote(value) for name, value in pairs}


def _current(files: Sequence[Path], root: Path) -> Sequence[Path]:
    """Without the files that a table's own log has removed."""
    folders = {root / above for file in files for above in file.relative_to(root).parents}
    inner = root.resolve()
    while "=" in inner.name or inner.name == "data":  # a table's log lies above its partitions
        folders.add(inner := inner.parent)
    for folder in sorted(folders):
        for name, pattern in _VERSIONED.items():
            if any(folder.glob(pattern)):
                raise _versioned(folder, name, "Export its current rows with its own tools.")
        if (folder / _DELTA_LOG).is_dir():
            live, table = _delta_files(folder), folder.resolve()
            files = [f for f in files if f.resolve() in live or table not in f.resolve().parents]
    if not files:
        raise DataError(f"The current version of {root} has no rows. Check the table.")
    return files


def _delta_files(folder: Path) -> set[Path]:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        fix = "Run `pip install 'unskew[delta]'`, or export its current rows."
        raise _versioned(folder, "Delta Lake", fix) from None
    try:
        table = DeltaTable(folder.resolve())
        features, files = table.protocol().reader_features or (), table.file_uris()
    except (DeltaError, OSError) as error:
        fix = f"Its log cannot be read ({str(error)[:100]}). Export its current rows."
        raise _versioned(folder, "Delta Lake", fix) from error
    renamed = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    if renamed or "deletionVectors" in features:
        fix = "It uses deletion vectors or column mapping, so export its current rows."
        raise _versioned(folder, "Delta Lake", fix)
    return {Path(file).resolve() for file in files}


def _versioned(folder: Path, name: str, fix: str) -> DataError:
    return DataError(
        f"{folder} is a table of {name}, whose files may hold rows that were removed. {fix}"
    )
