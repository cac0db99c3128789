"""A row of floats held in vector registers, for Numba.

Numba's own vectoriser keeps a running sum in memory and reloads it for every entry. These
few intrinsics keep it in registers instead. LLVM maps them to whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

# LLVM may fuse multiply-adds, but not reorder sums: a serial and a parallel loop must agree.
FAST_MATH = ("contract",)
_CACHE_LINE_BYTES = 64


def _register_lanes() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()
    if "+avx512f" in features:
        return 16
    return 8


LANES = _register_lanes()
"""Floats in a vector, so that eight running sums and their operands fit the registers."""


def aligned_zeros(rows: int, width: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line, so that no load straddles two lines."""
    return _aligned(np.zeros, rows, width)


def aligned_empty(rows: int, width: int) -> np.ndarray:
    """Return such a matrix without clearing it."""
    return _aligned(np.empty, rows, width)


def _aligned(allocate: Callable[..., np.ndarray], rows: int, width: int) -> np.ndarray:
    buffer = allocate(rows * width + _CACHE_LINE_BYTES // 4, np.float32)
    skipped = -buffer.ctypes.data % _CACHE_LINE_BYTES // 4
    return buffer[skipped : skipped + rows * width].reshape(rows, width)


class Vector(types.Type):  # type: ignore[misc]
    """The Numba type of a vector of `lanes` float32 values."""

    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.lanes = lanes

    def llvm(self) -> Any:
        """Return the same type in LLVM."""
        return ir.VectorType(ir.FloatType(), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm())


def row_address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    """Point at a row of a table of such vectors. The table and the row lead `args`."""
    table = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    first = builder.gep(table.data, [builder.mul(row, row.type(vector.lanes))])
    return builder.bitcast(first, vector.llvm().as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    """Load a row of a contiguous table that is `lanes` wide. `lanes` must be a constant."""
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = row_address(context, builder, signature, args, vector)
        return builder.load(address, align=4, typ=vector.llvm())

    return vector(table, row, lanes), emit


@intrinsic(prefer_literal=True)
def zeros(typing: Any, lanes: Any) -> Any:
    """Return a vector of zeros."""
    vector = Vector(lanes.literal_value)
    return vector(lanes), lambda *_: ir.Constant(vector.llvm(), None)


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    """Start to bring a row into the cache."""
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        int32 = ir.IntType(32)
        pointer = cgutils.voidptr_t
        function_type = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        fetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        first = builder.bitcast(row_address(context, builder, signature, args, vector), pointer)
        for offset in range(0, 4 * vector.lanes, _CACHE_LINE_BYTES):
            address = builder.gep(first, [int32(offset)])
            # The flags ask for a read, into every level of the cache, of data and not code.
            builder.call(fetch, [address, int32(0), int32(3), int32(1)])

    return types.none(table, row, lanes), emit


@intrinsic
def store(typing: Any, table: Any, row: Any, vector: Any) -> Any:
    """Write a vector to a row of a contiguous table."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], row_address(context, builder, signature, args, vector), align=4)

    return types.none(table, row, vector), emit


def _in_every_lane(builder: Any, value: Any, vector: Vector) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    blank = ir.Constant(vector.llvm(), None)
    first_lane = builder.insert_element(blank, value, ir.IntType(32)(0))
    from_first = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)
    return builder.shuffle_vector(first_lane, blank, from_first)


def _scale_type(scale: Any) -> Any:
    if isinstance(scale, Vector):
        return scale
    return types.float32


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """Return a vector that has the value in each of its LANES."""
    vector = Vector(LANES)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _in_every_lane(builder, args[0], vector)

    return vector(types.float32), emit


@intrinsic
def scaled(typing: Any, scale: Any, vector: Any) -> Any:
    """Return `scale * vector`, with one scale or a vector of them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fmul(_in_every_lane(builder, args[0], vector), args[1])

    return vector(_scale_type(scale), vector), emit


@intrinsic
def add_scaled(typing: Any, total: Any, scale: Any, vector: Any) -> Any:
    """Return `total + scale * vector`, with one scale or a vector of them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        term = builder.fmul(_in_every_lane(builder, args[1], vector), args[2], flags=FAST_MATH)
        return builder.fadd(args[0], term, flags=FAST_MATH)

    return vector(total, _scale_type(scale), vector), emit


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    """Return the dot product of two vectors, whose lanes are a power of two."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int32 = ir.IntType(32)
        sums = builder.fmul(*args)
        while sums.type.count > 1:
            half = sums.type.count // 2
            low, high = (
                builder.shuffle_vector(
                    sums, sums, ir.VectorType(int32, half)(list(range(first, first + half)))
                )
                for first in (0, half)
            )
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, int32(0))

    return types.float32(left, right), emit


@intrinsic
def rsqrt(typing: Any, vector: Any, floor: Any) -> Any:
    """Return `1 / sqrt(max(vector, floor))`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function_type = ir.FunctionType(vector.llvm(), [vector.llvm()])
        root = cgutils.get_or_insert_function(
            builder.module, function_type, f"llvm.sqrt.v{vector.lanes}f32"
        )
        larger = builder.select(builder.fcmp_ordered(">", *args), *args)
        return builder.fdiv(vector.llvm()([1.0] * vector.lanes), builder.call(root, [larger]))

    return vector(vector, floor), emit
