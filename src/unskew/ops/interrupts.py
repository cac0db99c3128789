"""Let a short piece of work end before Ctrl-C or SIGTERM takes effect."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A second signal acts at once, in case the work hangs."""
    if threading.current_thread() is not threading.main_thread():  # no other gets signals
        yield
        return
    held: list[int] = []

    def hold(number: int, _: object) -> None:
        held.append(number)
        if len(held) > 1:
            release()

    def release() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)
        while held:
            signal.raise_signal(held.pop())

    usual = {number: signal.signal(number, hold) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        release()
