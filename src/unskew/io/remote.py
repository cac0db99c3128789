"""Copy the files behind an address, such as s3://bucket/log, to a scratch folder."""

import atexit
import os
import re
import shutil
import tempfile
from functools import cache
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

from unskew.errors import DataError
from unskew.io import delta
from unskew.io.lakes import OTHER_LAKES, folders_above
from unskew.safeguards.uploads import without_credentials

_ADDRESS = re.compile(r"(s3a?|gc?s|abfss?|az|hdfs|https?|s?ftp|memory):/+(.*)", re.S)
"""A Path has lost the second slash."""


def address_of(source: str | os.PathLike[str]) -> str | None:
    """Return the source as an address, or None if it is a local path."""
    if match := _ADDRESS.fullmatch(os.fspath(source)):
        return f"{match[1]}://{match[2]}"
    return None


def fetch_address(address: str) -> Path:
    """Credentials come from the environment, as the store's own tools find them."""
    import fsspec

    shown = without_credentials(address)
    try:
        return local_copy(*fsspec.url_to_fs(address))
    except ImportError as error:
        raise DataError(f"Cannot read {shown}. {error}.") from error
    except FileNotFoundError as error:
        raise DataError(f"{shown} does not exist. Check the address.") from error
    except Exception as error:  # each store's client has errors of its own
        if isinstance(error, DataError):
            raise
        reason = without_credentials(str(error))[:200]
        raise DataError(f"Cannot read {shown}: {reason}. Check it, and your access.") from error


def local_copy(filesystem: Any, path: str) -> Path:
    """Download a file, a folder or a glob, with what tells which of its files are current."""
    filesystem.invalidate_cache()
    if filesystem.isfile(path):
        files = {path: filesystem.info(path)}
    else:
        files = _listing(filesystem, path)
    if not files:
        raise FileNotFoundError(path)

    # One command opens its data several times. The same listing has the same copy.
    listing = sorted((name, str(filesystem.ukey(name))) for name in files)
    scratch = _scratch() / sha256(repr(listing).encode()).hexdigest()[:16]
    if not scratch.exists():
        draft = Path(tempfile.mkdtemp(dir=_scratch()))
        filesystem.get(list(files), [str(draft / _relative(name)) for name in files])
        draft.rename(scratch)
    return scratch / _relative(path)


def _listing(filesystem: Any, path: str) -> dict[str, Any]:
    matches = filesystem.glob(path, detail=True) | filesystem.glob(f"{path}/**", detail=True)
    if not matches:
        return {}
    for folder in folders_above(PurePosixPath(path)):
        for pattern in f"{delta.LOG}/**", *OTHER_LAKES.values():
            matches |= filesystem.glob(f"{folder}/{pattern}", detail=True)
    return {name: info for name, info in matches.items() if info["type"] == "file"}


def _relative(name: str) -> Path:
    """A key may hold `..`, and an address a password or a query. None may reach the disk."""
    if "://" in name:
        name = name.partition("?")[0].rpartition("/")[2] or "data"
    return Path(*(part for part in name.split("/") if part not in ("", ".", "..")))


@cache
def _scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="unskew-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
