"""Treat denormal floats as zero, on every thread that trains.

Penalties drive unused weights into the denormal range, where arithmetic is many times slower.
The switch belongs to a thread, and `torch.set_flush_denormal` sets only the calling one.
"""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import prange
from numba.core import cgutils, types
from numba.extending import intrinsic

from unskew.jit import kernel

# Flush-to-zero and denormals-are-zero, in the x86 control register MXCSR.
_FLUSH_BITS = 0x8040


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """Flush denormals to zero, and afterwards return to the calling thread's earlier mode."""
    was_flushing = is_flushing()
    _set_flushing(True)
    try:
        yield
    finally:
        _set_flushing(was_flushing)


def is_flushing() -> bool:
    """Return whether this thread flushes denormals, which PyTorch has no function to tell."""
    return sys.float_info.min / 2 == 0


def _set_flushing(on: bool) -> None:
    torch.set_flush_denormal(on)
    threads = numba.get_num_threads()
    if threads > 1 and platform.machine().lower() in ("x86_64", "amd64"):
        _on_every_thread(_FLUSH_BITS if on else 0, threads)


@intrinsic
def _set_flush_bits(typing: Any, bits: Any) -> Any:
    """Replace the flush bits of this thread's MXCSR."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        int32 = ir.IntType(32)
        slot = cgutils.alloca_once(builder, int32)
        address = builder.bitcast(slot, cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        read = cgutils.get_or_insert_function(builder.module, function_type, "llvm.x86.sse.stmxcsr")
        write = cgutils.get_or_insert_function(
            builder.module, function_type, "llvm.x86.sse.ldmxcsr"
        )

        builder.call(read, [address])
        other_bits = builder.and_(builder.load(slot), int32(~_FLUSH_BITS))
        builder.store(builder.or_(other_bits, args[0]), slot)
        builder.call(write, [address])

    return types.none(types.int32), emit


@kernel(parallel=True)
def _on_every_thread(bits: int, threads: int) -> None:
    for _ in prange(threads):
        _set_flush_bits(bits)
