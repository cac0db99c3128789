"""Switches that make training fast and repeatable, and are put back when it ends."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import torch

from unskew.kernels.denormals import flushing_denormals
from unskew.process import keeping_freed_memory
from unskew.training.hardware import out_of_memory_explained
from unskew.training.precision import full_precision

# A smaller job gains little from threads, and on a busy machine waits long for them to meet.
_MIN_BYTES_FOR_THREADS = 32 << 20


@contextmanager
def tuned_cpu(job_bytes: float = math.inf) -> Iterator[None]:
    """Set the threads, the floating-point mode and the allocator for a job of this size."""
    torch_threads = torch.get_num_threads()  # first, since starting Numba resets it
    numba_threads = numba.get_num_threads()
    _use_threads(torch_threads if job_bytes > _MIN_BYTES_FOR_THREADS else 1)
    try:
        with (
            flushing_denormals(),
            full_precision(),
            keeping_freed_memory(),
            out_of_memory_explained(),
        ):
            yield
    finally:
        _use_threads(torch_threads)
        numba.set_num_threads(numba_threads)


def _use_threads(count: int) -> None:
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)  # second, since starting Numba resets the pool that they share
