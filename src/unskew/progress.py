"""The callback by which the core reports progress, and one that draws it on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Takes what is being done, how much of it is done, and the total if known."""

_SECONDS_BETWEEN_LINES = 5


def silent(label: str, done: int, total: int | None) -> None:
    """Ignore progress. This is the default callback."""


def prefixed(progress: Progress, prefix: str) -> Progress:
    """Wrap a callback, so that each label starts with the name of a step."""
    return lambda label, done, total: progress(f"{prefix}: {label}", done, total)


@contextmanager
def on_stderr() -> Iterator[Progress]:
    """Yield a callback that draws a bar or, if stderr is no terminal, writes occasional lines."""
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
            line = f"{label} {done:,}"
            if total:
                line += f" of {total:,}"
            sys.stderr.write(f"{line}\n")

    return write
