"""Where the nodes report their progress: on stderr, unless their caller asks for it."""

import multiprocessing
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from unskew.progress import Progress, on_stderr, silent

_WATCHER: ContextVar[Progress | None] = ContextVar("watcher", default=None)


@contextmanager
def report_progress_to(progress: Progress) -> Iterator[None]:
    """Send the progress of the nodes that run within the block to `progress`."""
    token = _WATCHER.set(progress)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def node_progress() -> AbstractContextManager[Progress]:
    """Return a context that gives a node the callback for its progress."""
    if multiprocessing.parent_process():  # several workers' bars would overwrite each other
        return nullcontext(silent)
    if watcher := _WATCHER.get():
        return nullcontext(watcher)
    return on_stderr()
