"""The kernels for CPUs, compiled by Numba and cached on disk.

The dense operand is cut into panels that are one vector of lanes wide, and each panel into
tiles that fit the level-2 cache. A thread owns a run of rows holding an equal share of the
entries and adds them up in a fixed order, so results do not depend on the number of threads.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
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
_AHEAD = np.uint64(24)
"""How many entries ahead to prefetch."""
_TILE_BYTES = 1024 * 1024
_ENTRIES_PER_VISIT = 96
"""With fewer entries of a row in a tile, revisiting the row costs more than the cache saves."""
_PLANS: WeakKeyDictionary[Pattern, dict[tuple[int, int], tuple[np.ndarray, ...]]]
_PLANS = WeakKeyDictionary()


def sparse_product(pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
    lanes = _lanes(dense)
    plan = _plan(pattern, lanes)
    out = torch.empty(pattern.shape[0], dense.shape[1])
    sums = out if dense.shape[1] == lanes else torch.empty(len(out), lanes)
    for panel, columns in zip(_panels(dense, lanes), out.split(lanes, dim=1), strict=True):
        _sparse_loop(lanes)(*plan, _array(values), panel, _array(sums))
        if sums is not out:
            columns.copy_(sums[:, : columns.shape[1]])
    return out


def sampled_product(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    lanes = _lanes(left)
    plan = _plan(pattern, lanes)
    out = torch.zeros(len(pattern))
    for panels in zip(_panels(left, lanes), _panels(right, lanes), strict=True):
        _sampled_loop(lanes)(*plan, *panels, _array(out))
    return out


def sampled_sum(pattern: Pattern, by_row: Tensor, by_col: Tensor) -> Tensor:
    out = torch.empty(len(pattern))
    _sum_loop(*map(_array, (pattern.rows, pattern.cols, by_row, by_col, out)))
    return out


def margins(pattern: Pattern, values: Tensor) -> tuple[Tensor, Tensor]:
    by_row, by_col = torch.empty(pattern.shape[0]), torch.zeros(pattern.shape[1])
    _margins_loop(*map(_array, (pattern.starts, pattern.cols, values, by_row, by_col)))
    return by_row, by_col


def take(values: Tensor, order: Tensor) -> Tensor:
    out = torch.empty(len(order))
    _take_loop(*map(_array, (values, order, out)))
    return out


def _array(tensor: Tensor) -> np.ndarray:
    array = tensor.detach().contiguous().numpy()
    # Unsigned indices spare Numba the check for negative ones.
    return array.view(np.uint32) if array.dtype == np.int32 else array


def _lanes(dense: Tensor) -> int:
    return next((lanes for lanes in _LANES if lanes >= dense.shape[1]), _LANES[-1])


def _panels(dense: Tensor, lanes: int) -> Iterator[np.ndarray]:
    """Contiguous copies of `lanes` columns at a time, the last one padded with zeros."""
    if dense.shape[1] == lanes:
        yield _array(dense)
        return
    panel = torch.empty(len(dense), lanes)
    for columns in dense.detach().split(lanes, dim=1):
        panel[:, : columns.shape[1]] = columns
        panel[:, columns.shape[1] :] = 0
        yield _array(panel)


def _plan(pattern: Pattern, lanes: int) -> tuple[np.ndarray, ...]:
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    plans = _PLANS.setdefault(pattern, {})
    if (lanes, threads) not in plans:
        plans[lanes, threads] = _new_plan(pattern, lanes, threads)
    return plans[lanes, threads]


def _new_plan(pattern: Pattern, lanes: int, threads: int) -> tuple[np.ndarray, ...]:
    """The pattern's arrays, the rows at which threads' shares begin, and the tiles' ends."""
    n_rows, n_cols = pattern.shape
    starts = _array(pattern.starts)
    shares = np.append(
        np.searchsorted(starts, np.arange(threads) * len(pattern) // threads), n_rows
    )
    to_fit_cache = -(-n_cols * lanes * 4 // _TILE_BYTES)
    tiles = max(1, min(to_fit_cache, len(pattern) // max(1, n_rows * _ENTRIES_PER_VISIT)))
    return starts, _array(pattern.cols), shares, np.arange(1, tiles + 1) * n_cols // tiles


@cache
def _sparse_loop(lanes: int) -> Callable[..., None]:
    @kernel(parallel=True)
    def loop(
        starts: Any, cols: Any, shares: Any, tile_ends: Any, values: Any, dense: Any, out: Any
    ) -> None:
        resume, last = starts.astype(np.uint64), np.uint64(len(cols) - 1)
        for share in prange(len(shares) - 1):
            for tile_end in tile_ends:
                for row in range(shares[share], shares[share + 1]):
                    entry, end = resume[row], np.uint64(starts[row + 1])
                    total = zeros(lanes) if tile_end == tile_ends[0] else load(out, row, lanes)
                    while entry < end and cols[entry] < tile_end:
                        prefetch(dense, cols[min(entry + _AHEAD, last)], lanes)
                        total = add_scaled(total, values[entry], load(dense, cols[entry], lanes))
                        entry += np.uint64(1)
                    store(out, row, total)
                    resume[row] = entry

    return loop


@cache
def _sampled_loop(lanes: int) -> Callable[..., None]:
    @kernel(parallel=True)
    def loop(
        starts: Any, cols: Any, shares: Any, tile_ends: Any, left: Any, right: Any, out: Any
    ) -> None:
        resume, last = starts.astype(np.uint64), np.uint64(len(cols) - 1)
        for share in prange(len(shares) - 1):
            for tile_end in tile_ends:
                for row in range(shares[share], shares[share + 1]):
                    entry, end = resume[row], np.uint64(starts[row + 1])
                    vector = load(left, row, lanes)
                    while entry < end and cols[entry] < tile_end:
                        prefetch(right, cols[min(entry + _AHEAD, last)], lanes)
                        out[entry] += dot(vector, load(right, cols[entry], lanes))
                        entry += np.uint64(1)
                    resume[row] = entry

    return loop


@kernel(parallel=True)
def _sum_loop(rows: Any, cols: Any, by_row: Any, by_col: Any, out: Any) -> None:
    for entry in prange(len(out)):
        out[entry] = by_row[rows[entry]] + by_col[cols[entry]]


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
