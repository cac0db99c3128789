"""Where the nodes report their progress: on stderr, unless their caller asks for it."""

import multiprocessing
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from unskew.progress import Progress, on_stderr, silent

_WATCHER: ContextVar[Progress | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(progress: Progress) -> Iterator[None]:
    """For the caller of a pipeline."""
    before = _WATCHER.set(progress)
    try:
        yield
    finally:
        _WATCHER.reset(before)


def watched() -> AbstractContextManager[Progress]:
    """For a node."""
    if multiprocessing.parent_process():  # several workers' bars would overwrite each other
        return nullcontext(silent)
    return nullcontext(watcher) if (watcher := _WATCHER.get()) else on_stderr()
