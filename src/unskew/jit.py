"""Compile with Numba, for use from any thread, after a fork and on a read-only disk."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from types import FunctionType
from typing import Any

import numba

# Numba's `workqueue` threading layer aborts the process when two threads use it at once.
_parallel_lock = threading.Lock()
# Its `omp` layer aborts a forked process, which lacks the threads of its parent.
_forked_from_openmp = False


def kernel(*, parallel: bool = False, **options: Any) -> Callable[[Any], Any]:
    """Decorate a function with `numba.njit`, cached on disk where that is possible.

    A parallel kernel is wrapped in Python, so other compiled code cannot call it. On one thread
    it runs as a serial loop, which compiles several times faster.
    """

    def decorate(function: Any) -> Any:
        compiled = _compile(function, parallel=parallel, **options)
        if not parallel:
            return compiled
        serial = cache(lambda: _compile(_serial_copy(function), **options))

        @wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            if _forked_from_openmp or numba.get_num_threads() == 1:
                return serial()(*arguments, **keywords)
            with _parallel_lock:
                return compiled(*arguments, **keywords)

        return guarded

    return decorate


def _compile(function: Any, **options: Any) -> Any:
    options["no_cfunc_wrapper"] = True  # no kernel is passed to another as an argument
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder for the cache can be written, so each process compiles
        return numba.njit(**options)(function)


def _serial_copy(function: Any) -> FunctionType:
    """Copy a function under a new name: Numba's cache goes by name, and ignores options."""
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        argdefs=function.__defaults__,
        closure=function.__closure__,
    )
    copy.__qualname__ = f"{function.__qualname__}_serial"
    return copy


def _after_fork() -> None:
    global _parallel_lock, _forked_from_openmp
    _parallel_lock = threading.Lock()  # a thread that was left behind may hold the old one
    with suppress(ValueError):  # no layer has started, so nothing has trained
        _forked_from_openmp = numba.threading_layer() == "omp"
        torch = sys.modules.get("torch")
        if torch:
            torch.set_num_threads(1)  # or it would wait for ever for its parent's threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
if sys.platform == "darwin":  # where a second OpenMP runtime beside PyTorch's can crash both
    numba.config.THREADING_LAYER_PRIORITY = ["tbb", "workqueue", "omp"]
