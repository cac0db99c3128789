"""Several vectors at once, for Numba: sums of outer products, transposition and reduction.

An outer product by broadcasts reads memory once for each multiplication, and fills both halves of
a symmetric matrix. A tile multiplies a few permutations of each vector instead, which needs no
reads, and meets each pair of lanes about once.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from unskew.kernels.simd import FAST_MATH, LANES, Vector, row_address

_VECTOR = Vector(LANES)
_LANE = np.arange(LANES)


def _shuffle(builder: Any, first: Any, second: Any, order: np.ndarray) -> Any:
    indices = ir.VectorType(ir.IntType(32), len(order))(order.tolist())
    return builder.shuffle_vector(first, second, indices)


def _addresses(context: Any, builder: Any, signature: Any, args: Any, count: int) -> list[Any]:
    """Point at `count` successive vectors, from the table and the row that lead `args`."""
    first = row_address(context, builder, signature, args, _VECTOR)
    return [builder.gep(first, [ir.IntType(32)(offset)]) for offset in range(count)]


class Tile:
    """Running sums of the products of two vectors' lanes, with the intrinsics that work on them.

    Lane l of sum s adds up left[left_lanes[s, l]] · right[right_lanes[s, l]].
    """

    def __init__(self, orders: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        self.left_lanes = np.array([left for left, _ in orders])
        self.right_lanes = np.array([right for _, right in orders])
        self.size = len(orders)
        tile_type = types.UniTuple(_VECTOR, self.size)

        def emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            addresses = _addresses(context, builder, signature, args, self.size)
            sums = [builder.load(address, align=4, typ=_VECTOR.llvm()) for address in addresses]
            return cgutils.pack_array(builder, sums)

        def emit_store(context: Any, builder: Any, signature: Any, args: Any) -> None:
            addresses = _addresses(context, builder, signature, args, self.size)
            for address, total in zip(
                addresses, cgutils.unpack_tuple(builder, args[2]), strict=True
            ):
                builder.store(total, address, align=4)

        def emit_add(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            tile, left, right = args
            sums = []
            for total, (left_order, right_order) in zip(
                cgutils.unpack_tuple(builder, tile), orders, strict=True
            ):
                term = builder.fmul(
                    _shuffle(builder, left, left, left_order),
                    _shuffle(builder, right, right, right_order),
                    flags=FAST_MATH,
                )
                sums.append(builder.fadd(total, term, flags=FAST_MATH))
            return cgutils.pack_array(builder, sums)

        @intrinsic
        def load(typing: Any, table: Any, row: Any) -> Any:
            return tile_type(table, row), emit_load

        @intrinsic
        def store(typing: Any, table: Any, row: Any, tile: Any) -> Any:
            return types.none(table, row, tile), emit_store

        @intrinsic
        def add(typing: Any, tile: Any, left: Any, right: Any) -> Any:
            return tile(tile, left, right), emit_add

        self.load = load
        self.store = store
        self.add = add


FULL_TILE = Tile(
    [(_LANE ^ within, _LANE ^ between) for between, within in product(_LANE[::4], range(4))]
)
"""Meets every pair of lanes once."""
SYMMETRIC_TILE = Tile(
    [
        (np.roll(_LANE, distance % 3), np.roll(_LANE, distance % 3 - distance))
        for distance in range(LANES // 2 + 1)
    ]
)
"""Meets every pair of lanes in one order at least, for a vector and a multiple of itself."""


def _exchange(builder: Any, first: Any, second: Any, distance: int) -> tuple[Any, Any]:
    """Swap the upper `distance` lanes in each group of `first` for the lower ones of `second`."""
    is_upper = _LANE & distance > 0
    lower = np.where(is_upper, LANES + _LANE - distance, _LANE)
    return (
        _shuffle(builder, first, second, lower),
        _shuffle(builder, first, second, lower + distance),
    )


@intrinsic
def transpose(typing: Any, table: Any, row: Any, stride: Any) -> Any:
    """Transpose, in place, the square of the vectors at row, row + stride, row + 2 · stride, ..."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = row_address(context, builder, signature, args, _VECTOR)
        step = args[2]
        addresses = [builder.gep(first, [builder.mul(step, step.type(n))]) for n in range(LANES)]
        vectors = [builder.load(address, align=4, typ=_VECTOR.llvm()) for address in addresses]
        distance = 1
        while distance < LANES:
            for low in np.flatnonzero(_LANE & distance == 0):
                high = low + distance
                vectors[low], vectors[high] = _exchange(
                    builder, vectors[low], vectors[high], distance
                )
            distance *= 2
        for address, vector in zip(addresses, vectors, strict=True):
            builder.store(vector, address, align=4)

    return types.none(table, row, types.intp), emit


@intrinsic
def store_totals(typing: Any, values: Any, index: Any, vectors: Any) -> Any:
    """Write each vector's sum over its lanes to values[index], values[index + 1] and so on.

    The vectors share their shuffles. Their number must be a power of two, up to LANES.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sums = cgutils.unpack_tuple(builder, args[2])
        distance = 1
        while distance < LANES:
            if len(sums) == 1:
                sums *= 2
            sums = [
                builder.fadd(*_exchange(builder, first, second, distance))
                for first, second in zip(sums[::2], sums[1::2], strict=True)
            ]
            distance *= 2
        totals = _shuffle(builder, sums[0], sums[0], _LANE[: len(vectors)])
        address = row_address(context, builder, signature, args, Vector(1))
        builder.store(totals, builder.bitcast(address, totals.type.as_pointer()), align=4)

    return types.none(values, index, vectors), emit
