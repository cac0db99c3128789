"""Treat denormal floats as zero, on every thread that trains.

Penalties drive unused weights into the denormal range, where arithmetic is many times slower.
The switch belongs to a thread, and `torch.set_flush_denormal` sets only the calling one.
"""

import platform
from typing import Any

import numba
import torch
from llvmlite import ir
from numba import prange
from numba.core import cgutils, types
from numba.extending import intrinsic

from unskew.jit import kernel

_FLUSH_BITS = 0x8040
"""Flush-to-zero and denormals-are-zero, in the x86 control register MXCSR."""


def flush_denormals(on: bool) -> None:
    torch.set_flush_denormal(on)
    if platform.machine().lower() in ("x86_64", "amd64"):
        _on_every_thread(_FLUSH_BITS if on else 0, numba.get_num_threads())


@intrinsic
def _set_flush_bits(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)
        slot = cgutils.alloca_once(builder, word)
        address = builder.bitcast(slot, cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
        read, write = (
            cgutils.get_or_insert_function(builder.module, shape, f"llvm.x86.sse.{name}")
            for name in ("stmxcsr", "ldmxcsr")
        )
        builder.call(read, [address])
        others = builder.and_(builder.load(slot), word(~_FLUSH_BITS))
        builder.store(builder.or_(others, args[0]), slot)
        builder.call(write, [address])

    return types.none(types.int32), emit


@kernel(parallel=True)
def _on_every_thread(bits: int, threads: int) -> None:
    for _ in prange(threads):
        _set_flush_bits(bits)
