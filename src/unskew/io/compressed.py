"""The bytes of a file that may be compressed."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from unskew.errors import DataError
from unskew.io.sheet import check_expansion

_CHUNK = 1 << 24


def _only_member(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    names = [name for name in names if not name.endswith("/")]
    if len(names) != 1:
        raise DataError(f"{path} holds {len(names)} files. Unpack it, and give one or the folder.")
    return archive.open(names[0])


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
    ".zip": _only_member,
}


def opened(path: Path) -> Any:
    return OPENERS.get(path.suffix.lower(), lambda file: file.open("rb"))(path)


def content_of(path: Path) -> bytes:
    if path.suffix.lower() not in OPENERS:
        return path.read_bytes()
    content = io.BytesIO()
    with opened(path) as stream:
        while content.write(stream.read(_CHUNK)):
            check_expansion(path, content.tell())
    return content.getvalue()
