"""The kernels for CPUs, compiled by Numba and cached on disk.

The dense operand is cut into panels that are one vector of lanes wide, and each panel into
tiles that fit the level-2 cache. A thread owns a run of rows holding an equal share of the
entries and adds them up in a fixed order, so results do not depend on the number of threads,
nor on whether the loop is the serial one.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numba
import numpy as np
import torch
from numba import prange
from torch import Tensor

from unskew.jit import kernel
from unskew.kernels.pattern import Pattern
from unskew.kernels.simd import add_scaled, dot, load, prefetch, store, zeros

_LANES = (8, 16, 32, 64)
_PREFETCH_DISTANCE = np.uint64(24)  # in entries
_TILE_BYTES = 1024 * 1024
# With fewer entries of a row in a tile, revisiting the row costs more than the cache saves.
_ENTRIES_PER_VISIT = 96


class _Plan(NamedTuple):
    """A pattern's arrays, and their division among threads and tiles: a loop's first argument."""

    starts: np.ndarray
    cols: np.ndarray
    thread_rows: np.ndarray
    """The row at which each thread begins, followed by the number of rows."""
    tile_ends: np.ndarray
    """The column at which each tile ends."""

    def first_entries(self) -> np.ndarray:
        """Return where each row starts. A loop moves that on, to resume there in the next tile."""
        return self.starts.astype(np.uint64)


# Each pattern's plans, by the numbers of lanes and threads.
_PLANS: WeakKeyDictionary[Pattern, dict[tuple[int, int], _Plan]] = WeakKeyDictionary()


def sparse_product(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    """Return `A @ dense`, where A holds `values` at the pattern's entries."""
    lanes = _lanes(dense)
    plan = _plan(pattern, lanes)
    out = torch.empty(pattern.shape[0], dense.shape[1])

    # The loop writes whole panels, so it can write to `out` only if that is exactly one.
    sums = out
    if dense.shape[1] != lanes:
        sums = torch.empty(len(out), lanes)

    for panel, columns in zip(_panels(dense, lanes), out.split(lanes, dim=1), strict=True):
        _sparse_loop(lanes)(plan, plan.first_entries(), _array(values), panel, _array(sums))
        if sums is not out:
            columns.copy_(sums[:, : columns.shape[1]])
    return out


def sampled_product(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right.T` at the pattern's entries."""
    lanes = _lanes(left)
    plan = _plan(pattern, lanes)
    out = torch.zeros(len(pattern))
    for left_panel, right_panel in zip(_panels(left, lanes), _panels(right, lanes), strict=True):
        _sampled_loop(lanes)(plan, plan.first_entries(), left_panel, right_panel, _array(out))
    return out


def sampled_sum(pattern: Pattern, by_row: Tensor, by_col: Tensor) -> Tensor:
    """Return `by_row[:, None] + by_col` at the pattern's entries."""
    out = torch.empty(len(pattern))
    _sum_loop(*map(_array, (pattern.rows, pattern.cols, by_row, by_col, out)))
    return out


def margins(pattern: Pattern, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row sums and the column sums."""
    by_row = torch.empty(pattern.shape[0])
    by_col = torch.zeros(pattern.shape[1])
    _margins_loop(*map(_array, (pattern.starts, pattern.cols, values, by_row, by_col)))
    return by_row, by_col


def take(values: Tensor, order: Tensor) -> Tensor:
    """Return `values[order]`."""
    out = torch.empty(len(order))
    _take_loop(*map(_array, (values, order, out)))
    return out


def _array(tensor: Tensor) -> np.ndarray:
    array = tensor.detach().contiguous().numpy()
    if array.dtype == np.int32:
        return array.view(np.uint32)  # unsigned indices spare Numba the check for negative ones
    return array


def _lanes(dense: Tensor) -> int:
    """Return the narrowest vector that holds a row of `dense`, or else the widest."""
    return next((lanes for lanes in _LANES if lanes >= dense.shape[1]), _LANES[-1])


def _panels(dense: Tensor, lanes: int) -> Iterator[np.ndarray]:
    """Yield contiguous copies of `lanes` columns at a time, the last one padded with zeros."""
    if dense.shape[1] == lanes:
        yield _array(dense)
        return
    panel = torch.empty(len(dense), lanes)
    for columns in dense.detach().split(lanes, dim=1):
        panel[:, : columns.shape[1]] = columns
        panel[:, columns.shape[1] :] = 0
        yield _array(panel)


def _plan(pattern: Pattern, lanes: int) -> _Plan:
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    plans = _PLANS.setdefault(pattern, {})
    if (lanes, threads) not in plans:
        plans[lanes, threads] = _new_plan(pattern, lanes, threads)
    return plans[lanes, threads]


def _new_plan(pattern: Pattern, lanes: int, threads: int) -> _Plan:
    n_rows, n_cols = pattern.shape
    starts = _array(pattern.starts)
    first_entries = np.arange(threads) * len(pattern) // threads
    thread_rows = np.append(np.searchsorted(starts, first_entries), n_rows)

    panel_bytes = n_cols * lanes * 4
    tiles_to_fit_cache = math.ceil(panel_bytes / _TILE_BYTES)
    tiles_worth_visiting = len(pattern) // max(1, n_rows * _ENTRIES_PER_VISIT)
    n_tiles = max(1, min(tiles_to_fit_cache, tiles_worth_visiting))
    tile_ends = np.arange(1, n_tiles + 1) * n_cols // n_tiles

    return _Plan(starts, _array(pattern.cols), thread_rows, tile_ends)


@cache
def _sparse_loop(lanes: int) -> Callable[..., None]:
    """Compile the sparse product for one panel. The closure makes `lanes` a constant."""

    @kernel(parallel=True)
    def loop(plan: _Plan, next_entry: Any, values: Any, dense: Any, out: Any) -> None:
        starts, cols, thread_rows, tile_ends = plan
        last = np.uint64(len(cols) - 1)
        for thread in prange(len(thread_rows) - 1):
            for tile_end in tile_ends:
                for row in range(thread_rows[thread], thread_rows[thread + 1]):
                    entry = next_entry[row]
                    end = np.uint64(starts[row + 1])
                    if tile_end == tile_ends[0]:
                        total = zeros(lanes)
                    else:
                        total = load(out, row, lanes)
                    while entry < end and cols[entry] < tile_end:
                        prefetch(dense, cols[min(entry + _PREFETCH_DISTANCE, last)], lanes)
                        total = add_scaled(total, values[entry], load(dense, cols[entry], lanes))
                        entry += np.uint64(1)
                    store(out, row, total)
                    next_entry[row] = entry

    return loop


@cache
def _sampled_loop(lanes: int) -> Callable[..., None]:
    """Compile the sampled product for one pair of panels, which it adds to `out`."""

    @kernel(parallel=True)
    def loop(plan: _Plan, next_entry: Any, left: Any, right: Any, out: Any) -> None:
        starts, cols, thread_rows, tile_ends = plan
        last = np.uint64(len(cols) - 1)
        for thread in prange(len(thread_rows) - 1):
            for tile_end in tile_ends:
                for row in range(thread_rows[thread], thread_rows[thread + 1]):
                    entry = next_entry[row]
                    end = np.uint64(starts[row + 1])
                    vector = load(left, row, lanes)
                    while entry < end and cols[entry] < tile_end:
                        prefetch(right, cols[min(entry + _PREFETCH_DISTANCE, last)], lanes)
                        out[entry] += dot(vector, load(right, cols[entry], lanes))
                        entry += np.uint64(1)
                    next_entry[row] = entry

    return loop


@kernel(parallel=True)
def _sum_loop(rows: Any, cols: Any, by_row: Any, by_col: Any, out: Any) -> None:
    for entry in prange(len(out)):
        out[entry] = by_row[rows[entry]] + by_col[cols[entry]]


# Serial, since threads would race to add to the same column.
@kernel()
def _margins_loop(starts: Any, cols: Any, values: Any, by_row: Any, by_col: Any) -> None:
    for row in range(len(by_row)):
        total = np.float32(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[entry]
            by_col[cols[entry]] += values[entry]
        by_row[row] = total


@kernel(parallel=True)
def _take_loop(values: Any, order: Any, out: Any) -> None:
    for position in prange(len(out)):
        out[position] = values[order[position]]
