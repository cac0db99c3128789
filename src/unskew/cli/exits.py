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
    """Ends a command on a fault that the user can mend."""

    exit_code = 2


class Busy(click.ClickException):
    """Ends a command whose work another process is doing."""

    exit_code = 4


@contextmanager
def plain_exits() -> Iterator[None]:
    """Turn unskew's errors into one message and an exit code, and let SIGTERM unwind."""
    # Otherwise Python spends seconds at exit collecting torch's and MLflow's modules.
    atexit.register(gc.freeze)
    # Unwinding on SIGTERM removes staged files and ends open MLflow runs.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except Exception as error:
        cause = _unskew_error_behind(error)
        if cause is None:
            raise
        if isinstance(cause, BusyError):
            raise Busy(cause.message) from error
        raise BadInput(cause.message) from error
    finally:
        signal.signal(signal.SIGTERM, previous)


def _unskew_error_behind(error: BaseException | None) -> UnskewError | None:
    """Search an error's chain of causes, since Kedro wraps whatever a dataset raises."""
    while error is not None:
        if isinstance(error, UnskewError):
            return error
        error = error.__cause__
    return None
