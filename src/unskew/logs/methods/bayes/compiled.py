"""The sampler's loops over a shard's rows, for one core. `portable` has the same for a GPU.

Matrices are cut into panels that are one vector register wide, so one loop serves every width.
"""

from typing import Any, NamedTuple

import numpy as np

from unskew.jit import kernel
from unskew.kernels.simd import (
    LANES,
    add_scaled,
    aligned,
    dot,
    inverse_root,
    load,
    prefetch,
    store,
    zeros,
)
from unskew.logs.methods.bayes import random_normal

PADDING = 16
"""A table's width is a multiple of this."""
_GATHERED = 64
"""How many designs are held in the level-1 cache at a time."""
_AHEAD, _IN_CACHE = 32, 512
_ONES = np.ones(LANES, np.float32)
_loop = kernel(nogil=True, error_model="numpy", fastmath={"contract"})
_at = np.uint64
"""Unsigned indices spare Numba the check for negative ones."""


class Grouping(NamedTuple):
    """An id's rows lie between two `starts`. Each names its design, a row of some table."""

    starts: np.ndarray
    others: np.ndarray


@_loop
def scaled(rows: Grouping, values: Any, by_id: Any) -> Any:
    """In place: each row's value times its id's."""
    for one in range(len(by_id)):
        for row in range(_at(rows.starts[one]), _at(rows.starts[one + 1])):
            values[row] *= by_id[one]
    return values


@_loop
def taken(values: Any, places: Any) -> Any:
    out = np.empty(len(places), np.float32)
    for row in range(len(out)):
        out[row] = values[_at(places[row])]
    return out


@_loop
def misfits(rows: Grouping, weights: Any, residuals: Any) -> Any:
    """Each id's weighted sum of squares."""
    out = np.empty(len(rows.starts) - 1, np.float32)
    for one in range(len(out)):
        total = 0.0
        for row in range(_at(rows.starts[one]), _at(rows.starts[one + 1])):
            total += weights[row] * residuals[row] * residuals[row]
        out[one] = total
    return out


@_loop
def appeal(rows: Grouping, vectors: Any, table: Any) -> Any:
    """Each row's design times its id's vector."""
    (starts, designs), panels = rows, table.shape[1] // LANES
    out, last = np.empty(len(designs), np.float32), len(designs) - 1
    vector = aligned(1, table.shape[1])[0]
    for one in range(len(vectors)):
        for column in range(min(len(vector), vectors.shape[1])):
            vector[column] = vectors[one, column]
        for row in range(starts[one], starts[one + 1]):
            at, ahead = designs[_at(row)] * panels, designs[_at(min(row + _AHEAD, last))] * panels
            total = zeros(LANES)
            for panel in range(panels):
                prefetch(table, ahead + panel, LANES)
                total = add_scaled(
                    total, load(vector, panel, LANES), load(table, at + panel, LANES)
                )
            out[_at(row)] = dot(total, load(_ONES, 0, LANES))
    return out


@_loop
def uniforms(counter: int, like: Any) -> Any:
    out = np.empty(like.size, np.float32)
    for at in range(len(out)):
        out[at] = random_normal.uniform(counter + at)
    return out.reshape(like.shape)


@_loop
def normals(counter: int, like: Any) -> Any:
    return _quantiles(uniforms(counter, like).ravel()).reshape(like.shape)


@_loop
def _quantiles(shares: Any) -> Any:
    """In two loops, since the processor overlaps the turns of a short one better."""
    out = np.empty_like(shares)
    for at in range(len(out)):
        out[at] = random_normal.depth_of(shares[at])
    for at in range(len(out)):
        out[at] = random_normal.quantile(shares[at], out[at])
    return out


@_loop
def below(values: Any) -> Any:
    out = np.empty_like(values)
    for at in range(len(out)):
        out[at] = random_normal.below(values[at])
    return out


@_loop
def truncated(counter: int, lows: Any, highs: Any, precisions: Any) -> Any:
    """Normal noise between these bounds."""
    out, work = np.empty_like(lows), np.empty((3, _IN_CACHE), np.float32)
    units, starts, ends = work[0], work[1], work[2]
    for first in range(0, len(out), _IN_CACHE):
        some = slice(first, first + _IN_CACHE)
        low, high, precision, noise = lows[some], highs[some], precisions[some], out[some]
        for at in range(len(noise)):  # mirrored, since only the lower tail has precise shares
            root = np.sqrt(precision[at])
            units[at] = unit = -root if low[at] + high[at] > 0 else root
            starts[at] = min(low[at] * unit, high[at] * unit)
            ends[at] = max(low[at] * unit, high[at] * unit)
        least, most = below(starts[: len(noise)]), below(ends[: len(noise)])
        shares = uniforms(counter + first, noise)
        for at in range(len(noise)):
            share = shares[at] if units[at] > 0 else np.float32(1) - shares[at]
            shares[at] = least[at] + share * (most[at] - least[at])
        drawn = _quantiles(shares)
        for at in range(len(noise)):
            noise[at] = min(max(drawn[at], starts[at]), ends[at]) / units[at]
    return out


@_loop
def moments(cells: Any, count: int, weights: Any, x: Any, y: Any) -> Any:
    """For each cell, the weighted sums of 1, x, x², y and x · y."""
    sums = np.zeros((count, 5))
    for row in range(len(cells)):
        cell, weight, own = cells[row], np.float64(weights[row]), np.float64(x[row])
        sums[cell, 0] += weight
        sums[cell, 1] += weight * own
        sums[cell, 2] += weight * own * own
        sums[cell, 3] += weight * y[row]
        sums[cell, 4] += weight * own * y[row]
    return sums


@_loop
def steps(  # type: ignore[no-untyped-def]
    rows, table, free, weights, residuals, precisions, shares, pulls, noise
):
    """For an id whose rows have the designs x, in the columns `free`, and the residuals e:

        A = precisions[0] + share · precisions[1] + Σ w x xᵀ = L Lᵀ,    b = pull + Σ w e x

    Gives A⁻¹ b and L⁻ᵀ noise for each. The systems of several ids are solved at once, in lanes.
    """
    (count, size), reach = pulls.shape, free[-1] + 1
    width = -(-reach // LANES) * LANES
    sums, gathered = aligned(width + 1, width), aligned(_GATHERED, width)
    # A's lower triangle row by row, and then b, each entry with a lane for each id.
    lower = [free[j] * width + free[i] for i in range(size) for j in range(i + 1)]
    places = np.array(lower + [width * width + column for column in free], np.uint32)
    system, flat = aligned(len(places), LANES), sums.ravel()
    drawn, own = aligned(size, LANES), np.zeros(LANES, np.float32)
    means, spreads = np.empty_like(pulls), np.empty_like(pulls)
    solved = system[len(places) - size :]
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        for lane in range(lanes):
            _add_up(rows, first + lane, table, reach, weights, residuals, gathered, sums)
            for entry in range(len(places)):
                system[entry, lane] = flat[places[entry]]
            for k in range(size):
                solved[k, lane] += pulls[first + lane, k]
                drawn[k, lane] = noise[first + lane, k]
            own[lane] = shares[first + lane]
        system[:, lanes:] = 0
        _factorise(system, precisions, own)
        _solve_back(system, solved, drawn)
        for lane in range(lanes):
            for k in range(size):
                means[first + lane, k], spreads[first + lane, k] = solved[k, lane], drawn[k, lane]
    return means, spreads


@kernel(forceinline=True, error_model="numpy")
def _add_up(rows, one, table, reach, weights, residuals, gathered, sums):  # type: ignore[no-untyped-def]
    """`sums` gets the upper triangle of Σ w x xᵀ, and Σ w e x as its last row."""
    (starts, designs), stride = rows, table.shape[1] // LANES
    panels, last, end = sums.shape[1] // LANES, len(designs) - 1, starts[one + 1]
    pull = sums.shape[1] * panels
    for panel in range(panels):
        store(sums, pull + panel, zeros(LANES))
    for first in range(starts[one], max(end, starts[one] + 1), _GATHERED):
        count = min(_GATHERED, end - first)
        for panel in range(panels):
            total = load(sums, pull + panel, LANES)
            for n in range(count):
                row = _at(first + n)
                prefetch(
                    table, designs[_at(min(first + n + _GATHERED, last))] * stride + panel, LANES
                )
                design = load(table, designs[row] * stride + panel, LANES)
                store(
                    gathered,
                    n * panels + panel,
                    add_scaled(zeros(LANES), np.sqrt(weights[row]), design),
                )
                total = add_scaled(total, weights[row] * residuals[row], design)
            store(sums, pull + panel, total)
        for j in range(0, reach, 8):
            for panel in range(j // LANES, panels):
                _add_eight_rows(sums, gathered, count, j, panel, first == starts[one])


@kernel(forceinline=True)
def _add_eight_rows(sums, gathered, count, j, panel, afresh):  # type: ignore[no-untyped-def]
    """Eight running sums keep the processor's multipliers busy."""
    panels = sums.shape[1] // LANES
    a = b = c = d = e = f = g = h = zeros(LANES)
    for n in range(count):
        design, at = load(gathered, n * panels + panel, LANES), _at(j)
        a = add_scaled(a, gathered[n, at], design)
        b = add_scaled(b, gathered[n, at + _at(1)], design)
        c = add_scaled(c, gathered[n, at + _at(2)], design)
        d = add_scaled(d, gathered[n, at + _at(3)], design)
        e = add_scaled(e, gathered[n, at + _at(4)], design)
        f = add_scaled(f, gathered[n, at + _at(5)], design)
        g = add_scaled(g, gathered[n, at + _at(6)], design)
        h = add_scaled(h, gathered[n, at + _at(7)], design)
    for k, total in enumerate((a, b, c, d, e, f, g, h)):
        at = (j + k) * panels + panel
        store(sums, at, total if afresh else add_scaled(total, 1, load(sums, at, LANES)))


@_loop
def _factorise(system: Any, precisions: Any, shares: Any) -> None:
    """In place: A becomes L, with the reciprocals of its diagonal, and b becomes L⁻¹ b."""
    size = precisions.shape[1]
    for j in range(size):
        row = j * (j + 1) // 2
        for i in range(j, size + 1):
            at, taken = i * (i + 1) // 2, zeros(LANES)
            for k in range(j):
                taken = add_scaled(taken, load(system, at + k, LANES), load(system, row + k, LANES))
            entry = load(system, at + j, LANES)
            if i < size:
                entry = add_scaled(entry, precisions[0, i, j], load(_ONES, 0, LANES))
                entry = add_scaled(entry, precisions[1, i, j], load(shares, 0, LANES))
            left = add_scaled(entry, -1, taken)
            if i > j:
                store(system, at + j, add_scaled(zeros(LANES), load(system, row + j, LANES), left))
            else:  # rounding must not leave a pivot at zero or below
                least = add_scaled(zeros(LANES), 1e-6, entry)
                store(system, at + j, inverse_root(left, least))


@_loop
def _solve_back(root: Any, one: Any, other: Any) -> None:
    """In place, each vector becomes L⁻ᵀ times itself."""
    for j in range(len(one) - 1, -1, -1):
        x, y = zeros(LANES), zeros(LANES)
        for i in range(len(one) - 1, j, -1):
            entry = load(root, i * (i + 1) // 2 + j, LANES)
            x = add_scaled(x, entry, load(one, i, LANES))
            y = add_scaled(y, entry, load(other, i, LANES))
        scale = load(root, j * (j + 3) // 2, LANES)
        store(one, j, add_scaled(zeros(LANES), scale, add_scaled(load(one, j, LANES), -1, x)))
        store(other, j, add_scaled(zeros(LANES), scale, add_scaled(load(other, j, LANES), -1, y)))
