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

_one_at_a_time = threading.Lock()
"""Numba's `workqueue` threading layer aborts the process when two threads use it at once."""
_forked_from_openmp = False
"""Its `omp` layer aborts a forked process, which lacks the threads of its parent."""


def kernel(*, parallel: bool = False, **options: Any) -> Callable[[Any], Any]:
    """`numba.njit`, cached on disk where it can be. Only Python may call a parallel kernel."""

    def decorate(function: Any) -> Any:
        compiled = _compiled(function, parallel=parallel, **options)
        if not parallel:
            return compiled
        serial = cache(lambda: _compiled(_renamed(function), **options))

        @wraps(function)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            if _forked_from_openmp:
                return serial()(*arguments, **keywords)
            with _one_at_a_time:
                return compiled(*arguments, **keywords)

        return guarded

    return decorate


def _compiled(function: Any, **options: Any) -> Any:
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder for the cache can be written, so each process compiles
        return numba.njit(**options)(function)


def _renamed(function: Any) -> FunctionType:
    """Numba's cache tells functions apart by name, and not by their options."""
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__qualname__ = f"{function.__qualname__}_serial"
    return copy


def _after_fork() -> None:
    global _one_at_a_time, _forked_from_openmp
    _one_at_a_time = threading.Lock()  # a thread that was left behind may hold the old one
    with suppress(ValueError):  # no layer has started, so nothing has trained
        _forked_from_openmp = numba.threading_layer() == "omp"
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # or it would wait for ever for its parent's threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
if sys.platform == "darwin":  # where a second OpenMP runtime beside PyTorch's can crash both
    numba.config.THREADING_LAYER_PRIORITY = ["tbb", "workqueue", "omp"]
