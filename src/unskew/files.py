"""Write files and folders so that a failure leaves the whole result or nothing."""

import glob
import os
import re
import shutil
import socket
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from unskew.errors import DataError
from unskew.safeguards.outputs import refuse_overwriting_inputs

STAGING = ".staging-"
"""The start of the name of a folder in which a draft is built, beside its target."""


@contextmanager
def staged(target: Path, over_a_folder: bool = True) -> Iterator[Path]:
    """Yield a path to build a file or folder at; on success it takes the place of `target`.

    A file is replaced atomically. A folder is absent for an instant, but never partial.
    Without `over_a_folder`, the write fails if a folder there holds anything.
    """
    with _explaining_os_errors(target), _draft_of(target) as draft:
        yield draft
        if over_a_folder and draft.is_dir() and target.is_dir():
            _swap([draft], [target])
        else:
            draft.replace(target)


@contextmanager
def staged_together(targets: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield a path for each of several files. They all take their targets' places, or none does."""
    with ExitStack() as stack:
        drafts = []
        for target in targets:
            if target.is_dir():
                raise DataError(f"{target} is a folder, so it is left as it is. Name a file.")
            with _explaining_os_errors(target):
                drafts.append(stack.enter_context(_draft_of(target)))
        with _explaining_os_errors(*targets):
            yield drafts
            _swap(drafts, targets)


def write_text(target: Path, text: str) -> None:
    """Write a UTF-8 file atomically."""
    with staged(target) as draft:
        draft.write_text(text, encoding="utf-8")


def check_writable(target: Path, inputs: Iterable[object] = ()) -> None:
    """Fail now, rather than after the work, if `target` cannot be created or changes an input."""
    nearest = next(folder for folder in target.absolute().parents if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise DataError(f"Cannot write {target}: {nearest} is not a writable folder.")
    refuse_overwriting_inputs(target, inputs)


def drafts_of(target: Path) -> list[Path]:
    """List the folders in which any process is building `target`, or was when it was killed."""
    return list(target.parent.glob(f"{glob.escape(_prefix(target))}*"))


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    """Yield a path in a scratch folder beside `target`, and remove that folder afterwards."""
    refuse_overwriting_inputs(target)
    target.parent.mkdir(parents=True, exist_ok=True)

    # The folder's name holds its host and process, so a later write can clear a killed one's.
    host = zlib.crc32(socket.gethostname().encode())
    for leftover in drafts_of(target):
        owner = re.search(rf"\.{host}-(\d+)-\w+$", leftover.name)
        if owner and not psutil.pid_exists(int(owner[1])):
            shutil.rmtree(leftover, ignore_errors=True)

    prefix = f"{_prefix(target)}{host}-{os.getpid()}-"
    scratch = target.parent / Path(tempfile.mkdtemp(prefix=prefix, dir=target.parent)).name
    try:
        yield scratch / target.name
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _prefix(target: Path) -> str:
    # The name is cut so that the folder's stays within the file system's limit.
    return f"{STAGING}{target.name[:50]}."


def _swap(drafts: Sequence[Path], targets: Sequence[Path]) -> None:
    """Move the drafts into place, and undo that on any error.

    Every old file is moved away before a new one comes, so not even a kill leaves a mixture.
    """
    pairs = list(zip(drafts, targets, strict=True))
    moves = [(target, draft.with_name(".old")) for draft, target in pairs if target.exists()]
    moves += pairs

    begun = []
    try:
        for origin, destination in moves:
            begun.append((origin, destination))
            origin.replace(destination)
    except BaseException:
        for origin, destination in reversed(begun):
            if os.path.lexists(destination) and not os.path.lexists(origin):
                destination.replace(origin)
        raise


@contextmanager
def _explaining_os_errors(*targets: Path) -> Iterator[None]:
    """Turn an OSError into a DataError that names the targets."""
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Cannot write {' and '.join(map(_final_name, targets))}: {error.strerror or error}. "
            "Check the path, its permissions and the free space."
        ) from error


def _final_name(target: Path) -> str:
    """Return a path without its staging folders, since a target may be another write's draft."""
    return str(Path(*(part for part in target.parts if not part.startswith(STAGING))))
