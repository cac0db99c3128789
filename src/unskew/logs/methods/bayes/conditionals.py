"""The compiled solver of the ids' Gaussian conditionals, where a sweep spends most of its time.

Designs are cut into panels that are one vector register wide, so one loop serves every width.
`load` and `store` address a matrix by panel, and not by entry. Ids are solved in groups, with one
id in each lane of a register.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from unskew.jit import kernel
from unskew.kernels.simd import (
    LANES,
    add_scaled,
    aligned_empty,
    aligned_zeros,
    broadcast,
    load,
    prefetch,
    rsqrt,
    scaled,
    store,
    zeros,
)
from unskew.kernels.simd_tiles import FULL_TILE, SYMMETRIC_TILE, transpose

_FLOATS_IN_CACHE = 2048
"""An id's designs are read in pieces of this size, which stay in the level-1 cache."""
_FULL_SIZE = FULL_TILE.size
_load_full = FULL_TILE.load
_add_full = FULL_TILE.add
_store_full = FULL_TILE.store
_SYMMETRIC_SIZE = SYMMETRIC_TILE.size
_load_symmetric = SYMMETRIC_TILE.load
_add_symmetric = SYMMETRIC_TILE.add
_store_symmetric = SYMMETRIC_TILE.store

_loop = kernel(nogil=True, error_model="numpy")
_unsigned = np.uint64
"""Unsigned indices spare Numba the check for negative ones."""


class GroupedRows(NamedTuple):
    """An id's rows lie between two `starts`. `others` has each row's index among the designs."""

    starts: np.ndarray
    others: np.ndarray


def solve_conditionals(
    rows: GroupedRows,
    designs: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    precisions: np.ndarray,
    multiples: np.ndarray,
    gradients: np.ndarray,
    standard_normals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve each id's Gaussian conditional. With its rows' residuals e and designs x:

        A = precisions[0] + multiple · precisions[1] + Σ w x xᵀ = L Lᵀ,    b = gradient + Σ w e x

    x is a design's leading columns, as many as a gradient has. Returns A⁻¹ b, the step to the
    mean, and L⁻ᵀ standard_normal, which has the covariance A⁻¹.
    """
    size = gradients.shape[1]
    places, n_sums = _places(size)
    steps = gradients.copy()
    noise = standard_normals.copy()
    _solve(
        *rows,
        designs,
        weights,
        residuals,
        precisions,
        multiples,
        steps,
        noise,
        places,
        aligned_empty(LANES, n_sums),
        aligned_empty(len(places), LANES),
        aligned_zeros(2 * size + 1, LANES),
    )
    return steps, noise


@cache
def _places(size: int) -> tuple[np.ndarray, int]:
    """Find A's lower triangle, row by row, and then b, among a group's transposed sums.

    Also returns how many sums `_accumulate` makes for one id.
    """
    n_panels = -(-size // LANES)
    last = n_panels * LANES  # b follows A as if it were one more row
    lefts = []
    rights = []
    for first in range(0, last, LANES):
        lefts += [first + SYMMETRIC_TILE.left_lanes, np.full((1, LANES), last)]
        rights += [first + SYMMETRIC_TILE.right_lanes, first + np.arange(LANES)[None]]
        for second in range(first + LANES, last, LANES):
            lefts.append(first + FULL_TILE.left_lanes)
            rights.append(second + FULL_TILE.right_lanes)
    left = np.vstack(lefts)
    right = np.vstack(rights)

    vector, lane = np.indices(left.shape)
    places = np.empty((last + 1, last), np.uint32)
    places[np.maximum(left, right), np.minimum(left, right)] = lane * len(left) + vector
    return np.append(places[np.tril_indices(size)], places[last, :size]), left.size


@_loop
def _solve(
    starts: Any,
    others: Any,
    designs: Any,
    weights: Any,
    residuals: Any,
    precisions: Any,
    multiples: Any,
    steps: Any,
    noise: Any,
    places: Any,
    sums: Any,
    factor: Any,
    lanes: Any,
) -> None:
    """Replace the gradients in `steps`, and the normals in `noise`, by the solutions.

    The last three arguments are scratch. `lanes` has a group's steps, noise and multiples.
    """
    n_ids, size = steps.shape
    n_vectors = sums.shape[1] // LANES
    for first in range(0, n_ids, LANES):
        n_lanes = min(LANES, n_ids - first)
        for vector in range(LANES * n_vectors):
            store(sums, vector, zeros(LANES))
        _accumulate(starts, others, designs, weights, residuals, first, n_lanes, size, sums)
        for vector in range(n_vectors):
            transpose(sums, vector, n_vectors)

        for lane in range(n_lanes):
            owner = _unsigned(first + lane)
            for k in range(size):
                lanes[k, lane] = steps[owner, k]
                lanes[_unsigned(size + k), lane] = noise[owner, k]
            lanes[2 * size, lane] = multiples[owner]
        _factorise_and_solve(sums, places, precisions, factor, lanes)
        for lane in range(n_lanes):
            owner = _unsigned(first + lane)
            for k in range(size):
                steps[owner, k] = lanes[k, lane]
                noise[owner, k] = lanes[_unsigned(size + k), lane]


@_loop
def _accumulate(
    starts: Any,
    others: Any,
    designs: Any,
    weights: Any,
    residuals: Any,
    first_id: int,
    n_ids: int,
    size: int,
    sums: Any,
) -> None:
    """Add each id's Σ w x xᵀ and Σ w e x to its row of `sums`, in the order of `_places`."""
    panels_per_design = designs.shape[1] // LANES
    n_panels = (size + LANES - 1) // LANES
    piece = _FLOATS_IN_CACHE // (n_panels * LANES)
    for lane in range(n_ids):
        end = starts[first_id + lane + 1]
        for start in range(starts[first_id + lane], end, piece):
            low = _unsigned(start)
            stop: int = min(start + piece, end)
            high = _unsigned(stop)
            ahead = _unsigned(min(piece, len(others) - stop))
            place = lane * (sums.shape[1] // LANES)
            for panel in range(n_panels):
                square = _load_symmetric(sums, place)
                gradient = load(sums, place + _SYMMETRIC_SIZE, LANES)
                for row in range(low, high):
                    prefetch(designs, others[row + ahead] * panels_per_design + panel, LANES)
                    design = load(designs, others[row] * panels_per_design + panel, LANES)
                    weighted = scaled(weights[row], design)
                    square = _add_symmetric(square, weighted, design)
                    gradient = add_scaled(gradient, residuals[row], weighted)
                _store_symmetric(sums, place, square)
                store(sums, place + _SYMMETRIC_SIZE, gradient)
                place += _SYMMETRIC_SIZE + 1

                for later_panel in range(panel + 1, n_panels):
                    products = _load_full(sums, place)
                    for row in range(low, high):
                        first_panel = others[row] * panels_per_design
                        left = scaled(weights[row], load(designs, first_panel + panel, LANES))
                        right = load(designs, first_panel + later_panel, LANES)
                        products = _add_full(products, left, right)
                    _store_full(sums, place, products)
                    place += _FULL_SIZE


@_loop
def _factorise_and_solve(sums: Any, places: Any, precisions: Any, factor: Any, lanes: Any) -> None:
    """Put L, with its diagonal inverted, and L⁻¹ b in `factor`. Then solve for `lanes` in place."""
    size = precisions.shape[1]
    row_b = size * (size + 1) // 2
    multiples = load(lanes, 2 * size, LANES)
    entry = 0
    for i in range(size):
        for j in range(i + 1):
            total = load(sums, places[_unsigned(entry)], LANES)
            total = add_scaled(total, precisions[1, i, j], multiples)
            store(factor, entry, add_scaled(total, 1, broadcast(precisions[0, i, j])))
            entry += 1
        total = load(sums, places[_unsigned(row_b + i)], LANES)
        store(factor, row_b + i, add_scaled(total, 1, load(lanes, i, LANES)))

    for j in range(size):
        row_j = j * (j + 1) >> 1
        floor = scaled(1e-6, load(factor, row_j + j, LANES))  # rounding must not leave a pivot at 0
        inverse_pivot = floor
        # Four rows at a time keep the multipliers busy. Past the end, they repeat b.
        for i in range(j, size + 1, 4):
            row0 = i * (i + 1) >> 1
            row1 = min(row0 + i + 1, row_b)
            row2 = min(row1 + i + 2, row_b)
            row3 = min(row2 + i + 3, row_b)
            rest0 = load(factor, row0 + j, LANES)
            rest1 = load(factor, row1 + j, LANES)
            rest2 = load(factor, row2 + j, LANES)
            rest3 = load(factor, row3 + j, LANES)
            for k in range(j):
                negated = scaled(-1, load(factor, row_j + k, LANES))
                rest0 = add_scaled(rest0, negated, load(factor, row0 + k, LANES))
                rest1 = add_scaled(rest1, negated, load(factor, row1 + k, LANES))
                rest2 = add_scaled(rest2, negated, load(factor, row2 + k, LANES))
                rest3 = add_scaled(rest3, negated, load(factor, row3 + k, LANES))
            if i == j:
                inverse_pivot = rsqrt(rest0, floor)
            store(factor, row0 + j, scaled(inverse_pivot, rest0))
            store(factor, row1 + j, scaled(inverse_pivot, rest1))
            store(factor, row2 + j, scaled(inverse_pivot, rest2))
            store(factor, row3 + j, scaled(inverse_pivot, rest3))
        store(factor, row_j + j, inverse_pivot)

    for j in range(size - 1, -1, -1):
        step = load(factor, row_b + j, LANES)
        noise = load(lanes, size + j, LANES)
        for i in range(size - 1, j, -1):
            negated = scaled(-1, load(factor, (i * (i + 1) >> 1) + j, LANES))
            step = add_scaled(step, negated, load(lanes, i, LANES))
            noise = add_scaled(noise, negated, load(lanes, size + i, LANES))
        inverse_pivot = load(factor, j * (j + 3) >> 1, LANES)
        store(lanes, j, scaled(inverse_pivot, step))
        store(lanes, size + j, scaled(inverse_pivot, noise))
