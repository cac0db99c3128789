"""Where the nodes report their progress: on stderr, unless their caller asks for it."""

import multiprocessing
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

from unskew.progress import Progress, on_stderr, silent

WATCHER: ContextVar[Progress | None] = ContextVar("watcher", default=None)


def watched() -> AbstractContextManager[Progress]:
    if multiprocessing.parent_process():  # several workers' bars would overwrite each other
        return nullcontext(silent)
    return nullcontext(watcher) if (watcher := WATCHER.get()) else on_stderr()
