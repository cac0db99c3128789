"""Let a short piece of work end before Ctrl-C or SIGTERM takes effect."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay a signal until the block ends. A second one acts at once, in case the work hangs."""
    if threading.current_thread() is not threading.main_thread():  # no other gets signals
        yield
        return
    pending: list[int] = []

    def hold(number: int, _: object) -> None:
        pending.append(number)
        if len(pending) > 1:
            release()

    def release() -> None:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        while pending:
            signal.raise_signal(pending.pop())

    previous_handlers = {
        number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        release()
