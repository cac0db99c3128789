"""Variants of fsspec's local file system, and the way to hand one to Kedro."""

import glob
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from unskew.files import staged

_REGISTRY_LOCK = threading.RLock()


class AtomicFileSystem(LocalFileSystem):  # type: ignore[misc]
    """Writes a file completely or not at all, as an object store does. Text is UTF-8."""

    @contextmanager
    def open(self, path: str, mode: str = "rb", **options: Any) -> Iterator[IO[Any]]:
        if "b" not in mode:
            options.setdefault("encoding", "utf-8")
        with ExitStack() as stack:
            target = Path(path)
            if "w" in mode:
                target = stack.enter_context(staged(target))
            yield stack.enter_context(LocalFileSystem().open(target, mode, **options))


class LiteralFolderFileSystem(LocalFileSystem):  # type: ignore[misc]
    """Takes the leading folders of a glob literally, as far as they exist.

    Kedro finds its configuration by globs, in which a workspace's `?` or `[` would be a wildcard.
    """

    def glob(self, path: str) -> list[str]:
        folder = next(parent for parent in Path(path).parents if parent.is_dir())
        pattern = str(Path(path).relative_to(folder))
        matches = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        return [str(folder / match) for match in matches]


@contextmanager
def local_file_system(implementation: type[LocalFileSystem]) -> Iterator[None]:
    """Register an implementation of `file://` with fsspec, for the duration of the block.

    Kedro's datasets and loaders take no file system as an argument. They ask fsspec for one when
    they are built, and keep it. So only their construction belongs in the block.
    """
    with _REGISTRY_LOCK:
        previous = fsspec.get_filesystem_class("file")
        fsspec.register_implementation("file", implementation, clobber=True)
        try:
            yield
        finally:
            fsspec.register_implementation("file", previous, clobber=True)
