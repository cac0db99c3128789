"""A row of floats held in vector registers, for Numba.

Numba's own vectoriser keeps a running sum in memory and reloads it for every entry. These
few intrinsics keep it in registers instead. LLVM maps them to whatever the processor has.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_jitable, register_model

_FAST = ("reassoc", "contract", "nsz")
_FEATURES = numba.config.CPU_FEATURES
LANES = 16 if "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES) else 8
"""So many that eight running sums and their operands fit the processor's registers."""


@register_jitable
def aligned(rows: int, width: int) -> np.ndarray:
    """Zeros that begin where a line of the cache does, or every load would read two lines."""
    room = np.zeros(rows * width + 16, np.float32)
    skipped = (64 - np.int64(room.ctypes.data) % 64) // 4
    return room[skipped : skipped + rows * width].reshape(rows, width)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        super().__init__(f"float32x{lanes}")
        self.lanes = lanes

    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm())


def _row_address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    table = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    first = builder.gep(table.data, [builder.mul(row, row.type(vector.lanes))])
    return builder.bitcast(first, vector.llvm().as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    """A row of a contiguous table that is `lanes` wide. `lanes` must be a constant."""
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _row_address(context, builder, signature, args, vector)
        return builder.load(address, align=4, typ=vector.llvm())

    return vector(table, row, lanes), emit


@intrinsic(prefer_literal=True)
def zeros(typing: Any, lanes: Any) -> Any:
    vector = Vector(lanes.literal_value)
    return vector(lanes), lambda *_: ir.Constant(vector.llvm(), None)


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, table: Any, row: Any, lanes: Any) -> Any:
    """Start to bring a row into the cache."""
    vector = Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word, pointer = ir.IntType(32), cgutils.voidptr_t
        shape = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        first = builder.bitcast(_row_address(context, builder, signature, args, vector), pointer)
        for line in range(0, 4 * vector.lanes, 64):
            builder.call(fetch, [builder.gep(first, [word(line)]), word(0), word(3), word(1)])

    return types.none(table, row, lanes), emit


@intrinsic
def store(typing: Any, table: Any, row: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_address(context, builder, signature, args, vector), align=4)

    return types.none(table, row, vector), emit


@intrinsic
def add_scaled(typing: Any, total: Any, scale: Any, vector: Any) -> Any:
    """`total + scale * vector`, with one scale or a vector of them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scales = args[1]
        if scale != vector:
            blank = ir.Constant(vector.llvm(), None)
            first_lane = builder.insert_element(blank, scales, ir.IntType(32)(0))
            from_first = ir.Constant(ir.VectorType(ir.IntType(32), vector.lanes), None)
            scales = builder.shuffle_vector(first_lane, blank, from_first)
        return builder.fadd(args[0], builder.fmul(scales, args[2], flags=_FAST), flags=_FAST)

    return vector(total, vector if scale == vector else types.float32, vector), emit


@intrinsic
def dot(typing: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = ir.FloatType()
        reduce = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(scalar, [scalar, left.llvm()]),
            f"llvm.vector.reduce.fadd.v{left.lanes}f32",
        )
        return builder.call(reduce, [scalar(0), builder.fmul(*args, flags=_FAST)], fastmath=_FAST)

    return types.float32(left, right), emit


@intrinsic
def inverse_root(typing: Any, vector: Any, least: Any) -> Any:
    """`1 / sqrt(max(vector, least))`"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shape = ir.FunctionType(vector.llvm(), [vector.llvm()])
        root = cgutils.get_or_insert_function(
            builder.module, shape, f"llvm.sqrt.v{vector.lanes}f32"
        )
        larger = builder.select(builder.fcmp_ordered(">", *args), *args)
        return builder.fdiv(vector.llvm()([1.0] * vector.lanes), builder.call(root, [larger]))

    return vector(vector, least), emit
