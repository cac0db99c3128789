"""Process-wide switches that make training on a CPU faster. They hold only while it runs."""

import ctypes
import math
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch

from unskew.kernels.denormals import flush_denormals
from unskew.training.hardware import out_of_memory_explained

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""Option numbers from glibc's malloc.h."""
_MEGABYTE = 1 << 20
_WORTH_THREADS = 32 * _MEGABYTE
"""A smaller job gains little from threads, and on a busy machine waits long for them to meet."""


@contextmanager
def tuned_cpu(job_bytes: float = math.inf) -> Iterator[None]:
    allowed = torch.get_num_threads()
    _use_threads(allowed if job_bytes > _WORTH_THREADS else 1)
    flush_denormals(True)
    _keep_freed_memory(1024 * _MEGABYTE)
    try:
        with out_of_memory_explained():
            yield
    finally:
        _keep_freed_memory(64 * _MEGABYTE)  # where glibc's own adjustment ends up
        flush_denormals(False)
        _use_threads(allowed)


def _use_threads(count: int) -> None:
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)  # second, since starting Numba resets the pool that they share


def _keep_freed_memory(size: int) -> None:
    """Otherwise glibc hands a step's temporaries back, and the next step faults them in again.

    Blocks over 32 MB still go back: keeping them too raises a large fit's peak by a fifth.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 32 * _MEGABYTE)
        libc.mallopt(_TRIM_THRESHOLD, size)
