"""The folder that holds `conf`, `data` and the MLflow store."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from unskew.errors import BusyError, DataError


def find_workspace() -> Path:
    """Return the nearest Kedro project at or above the current folder, or else that folder."""
    from kedro.utils import find_kedro_project

    return find_kedro_project(Path.cwd()) or Path.cwd()


@contextmanager
def exclusive_lock(lock: Path, job: str) -> Iterator[None]:
    """Hold a lock, or raise `BusyError`. The system frees it when its process dies."""
    file_lock = FileLock(lock, timeout=0, thread_local=False)
    try:
        file_lock.acquire()
    except Timeout:
        raise BusyError(f"Another process is running {job}. Wait for it to end.") from None
    except OSError as error:
        raise DataError(f"Cannot write {lock}: {error.strerror}. Check its folder.") from error
    try:
        yield
    finally:
        file_lock.release()


def remove_drafts(folder: Path) -> None:
    """Delete what a killed process was writing. Call it only under that work's lock."""
    for draft in list(folder.rglob(".staging-*")):
        shutil.rmtree(draft, ignore_errors=True)
