"""The files that make up a table, where a user gives a folder, a glob or an address."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from fsspec.utils import glob_translate

from unskew.errors import DataError
from unskew.io import delta
from unskew.io.file import File, as_file
from unskew.io.lakes import folders_above, refuse_other_lakes
from unskew.io.remote import address_of, fetch_address

_ENDING = re.compile(r"\.[a-z]+(\.(gz|bz2|xz|zst|zip|bak))?$", re.I)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    """One local file of a table."""

    file: File
    partitions: dict[str, str] = field(default_factory=dict)
    """The columns that its folders' names give it, as in day=2024-05-01."""
    delta_version: delta.Version | None = None


class Parts(list[Part]):
    def __str__(self) -> str:
        return str(self[0].file) if self else "No file"


def parts_of(source: str | os.PathLike[str]) -> Parts:
    file = as_file(source)
    path = Path(file)
    if address := address_of(file):
        path = fetch_address(address)
    if path.is_file():
        return Parts([Part(replace(file, path=path))])
    if meds_root(path):
        path = path / "data"

    root = next((folder for folder in (path, *path.parents) if folder.is_dir()), Path())
    files = _listed(path, root)
    folders = {root / above for name in files for above in name.relative_to(root).parents}
    folders = {*(folder.resolve() for folder in folders), *folders_above(root.resolve())}
    parts = Parts()
    for folder in sorted(folders):
        if files:
            refuse_other_lakes(folder)
        if (folder / delta.LOG).is_dir():
            version, current = delta.current_files(folder)
            files = [name for name in files if folder not in name.resolve().parents]
            selected = _selected(current, path, root)
            parts += [Part(File(name), delta_version=version) for name in selected]
    _refuse_copies(files)
    for name in files:
        parts.append(Part(replace(file, path=name), _partitions(name.relative_to(root))))
    if not parts:
        cause = "is a folder with no rows" if path.is_dir() else "does not exist"
        raise DataError(f"{path} {cause}. Check the path.")
    return parts


def meds_root(source: object) -> Path | None:
    """Return the folder of a data set in the Medical Event Data Standard, if this is one."""
    if isinstance(source, str | os.PathLike) and Path(source, "data").is_dir():
        metadata = "dataset.json", "codes.parquet", "subject_splits.parquet"
        if any(Path(source, "metadata", name).is_file() for name in metadata):
            return Path(source)
    return None


def _listed(path: Path, root: Path) -> list[Path]:
    if path.is_dir():
        matches = list(path.rglob("*"))
    else:
        matches = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    files = sorted(name for name in matches if name.is_file())
    if path.name.startswith(("_", ".")) and not path.is_dir():  # hidden files were asked for
        return files
    return [name for name in files if _is_a_part(name, root)]


def _selected(files: Sequence[Path], path: Path, root: Path) -> list[Path]:
    """Match a table's own list of files, since the disk may lack some of them."""
    pattern = "**" if path.is_dir() else path.relative_to(root).as_posix()
    root = root.resolve()
    inside = (name for name in files if root in name.parents)
    matches = re.compile(glob_translate(pattern)).match
    return [name for name in inside if matches(name.relative_to(root).as_posix())]


def _is_a_part(file: Path, root: Path) -> bool:
    """Skip _SUCCESS, .crc files, Excel's lock, and the empty part that an idle worker writes."""
    names = file.relative_to(root).parts
    is_hidden = any(name.startswith((".", "_", "~$")) and "=" not in name for name in names)
    return not is_hidden and file.stat().st_size > 0


def _partitions(file: Path) -> dict[str, str]:
    partitions = {}
    for folder in file.parent.parts:
        if re.match(r"\w+=", folder):
            name, _, value = folder.partition("=")
            partitions[name] = "" if value == _NO_VALUE else unquote(value)
    return partitions


def _refuse_copies(files: Sequence[Path]) -> None:
    by_stem = defaultdict(list)
    for file in files:
        by_stem[_ENDING.sub("", str(file))].append(file)
    for copies in by_stem.values():
        if len(copies) > 1:
            raise DataError(
                f"{copies[0]} and {copies[1].name} may be copies, whose rows would count twice. "
                f"Give a glob such as '*{copies[0].suffix}', or rename one if they differ."
            )
