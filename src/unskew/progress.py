"""The core reports progress through a callback; this module also draws it on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Takes what is being done, how much of it is done, and the total if known."""

_SECONDS_BETWEEN_LINES = 5


def silent(label: str, done: int, total: int | None) -> None:
    """The callback of a caller who does not watch."""


def prefixed(progress: Progress, prefix: str) -> Progress:
    return lambda label, done, total: progress(f"{prefix}: {label}", done, total)


@contextmanager
def on_stderr() -> Iterator[Progress]:
    """A bar on a terminal, or a line every few seconds when stderr goes to a file."""
    if not sys.stderr.isatty():
        yield _occasional_lines()
        return

    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        bar = display.add_task("", total=None)
        yield lambda label, done, total: display.update(
            bar, description=label, completed=done, total=total
        )


def _occasional_lines() -> Progress:
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def write(label: str, done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            sys.stderr.write(f"{label} {done:,}" + (f" of {total:,}\n" if total else "\n"))

    return write
