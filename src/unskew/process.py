"""Process-wide settings, which unskew makes only in a process that is its own.

A program that imports unskew keeps its environment and its allocator as they are.
"""

import ctypes
import gc
import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# By default OpenMP's idle threads spin for milliseconds, which stalls runs that share cores.
OPENMP_SPIN_COUNT = "3000"

_ENVIRONMENT_DEFAULTS = {
    "KEDRO_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # By default, a tracking server that is down would stall a run for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "DVC_NO_ANALYTICS": "1",
    "GOMP_SPINCOUNT": OPENMP_SPIN_COUNT,
}

# Option numbers from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MEGABYTE = 1 << 20

# At Python's own 700, the collector takes an eighth of a short command, as it walks again and
# again over what the imports and the compiler have made.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

_is_claimed = False


def claim_process() -> None:
    """Declare that this process runs only unskew, which may then set whatever it likes."""
    global _is_claimed
    _is_claimed = True
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    set_environment_defaults()


def set_environment_defaults() -> None:
    """Set the variables that the user has not. Some are read on import of PyTorch or MLflow."""
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)


@contextmanager
def restoring_environment(names: Iterable[str]) -> Iterator[None]:
    """Put these environment variables back afterwards, for a library that changes them."""
    saved = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in saved.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from handing back a step's temporaries, which the next step would fault in again.

    This acts only in a claimed process: `mallopt` ends glibc's own adjustment of its thresholds,
    and nothing can start that again.
    """
    if not _is_claimed or platform.libc_ver()[0] != "glibc":
        yield
        return

    libc = ctypes.CDLL(None)
    # Larger blocks still go back: keeping them too raises a large fit's peak by a fifth.
    libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MEGABYTE)
    libc.mallopt(_M_TRIM_THRESHOLD, 1024 * _MEGABYTE)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * _MEGABYTE)  # where glibc's own adjustment ends up
