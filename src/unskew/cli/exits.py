"""How a command ends: one message and exit code 2 for whatever the user can mend."""

import atexit
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from unskew.errors import BusyError, UnskewError


class BadInput(click.ClickException):
    exit_code = 2


class Busy(click.ClickException):
    exit_code = 4


@contextmanager
def plain_exits() -> Iterator[None]:
    # Otherwise Python spends seconds at exit collecting torch's and MLflow's modules.
    atexit.register(gc.freeze)
    # Unwinding on SIGTERM removes staged files and ends open MLflow runs.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, UnskewError):  # Kedro wraps what a dataset raises
            cause = cause.__cause__
        if not isinstance(cause, UnskewError):
            raise
        raise (Busy if isinstance(cause, BusyError) else BadInput)(cause.message) from error
    finally:
        signal.signal(signal.SIGTERM, previous)
