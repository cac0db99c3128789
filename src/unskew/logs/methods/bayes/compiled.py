"""The sampler's backend for one CPU core: loops over a shard's rows. `portable` is its twin.

Matrices are cut into panels that are one vector register wide, so one loop serves every width.
`load` and `store` address a matrix by panel, and not by entry.
"""

from typing import Any, NamedTuple

import numpy as np

from unskew.jit import kernel
from unskew.kernels.simd import (
    LANES,
    add_scaled,
    aligned_zeros,
    dot,
    load,
    prefetch,
    rsqrt,
    store,
    zeros,
)
from unskew.logs.methods.bayes import random_normal

PADDING = 16
"""The width of a table of designs must be a multiple of this."""

_DESIGNS_IN_CACHE = 64
_VALUES_IN_CACHE = 512
"""Work is cut into pieces of these sizes, which stay in the level-1 cache."""
_PREFETCH_DISTANCE = 32
_ONES = np.ones(LANES, np.float32)
_loop = kernel(nogil=True, error_model="numpy", fastmath={"contract"})
_unsigned = np.uint64
"""Unsigned indices spare Numba the check for negative ones."""


class GroupedRows(NamedTuple):
    """An id's rows lie between two `starts`. `others` has each row's index among the designs."""

    starts: np.ndarray
    others: np.ndarray


@_loop
def scale_by_id(rows: GroupedRows, values: Any, factors: Any) -> None:
    """Multiply each row's value, in place, by its id's factor."""
    for owner in range(len(factors)):
        for row in range(_unsigned(rows.starts[owner]), _unsigned(rows.starts[owner + 1])):
            values[row] *= factors[owner]


@_loop
def gather(values: Any, indices: Any) -> Any:
    """Return values[indices], faster than NumPy does for narrow indices."""
    gathered = np.empty(len(indices), np.float32)
    for row in range(len(gathered)):
        gathered[row] = values[_unsigned(indices[row])]
    return gathered


@_loop
def squared_errors(rows: GroupedRows, weights: Any, residuals: Any) -> Any:
    """Return each id's weighted sum of squared residuals."""
    sums = np.empty(len(rows.starts) - 1, np.float32)
    for owner in range(len(sums)):
        total = 0.0
        for row in range(_unsigned(rows.starts[owner]), _unsigned(rows.starts[owner + 1])):
            total += weights[row] * residuals[row] * residuals[row]
        sums[owner] = total
    return sums


@_loop
def latent_scores(rows: GroupedRows, vectors: Any, designs: Any) -> Any:
    """Return the inner product of each row's design and its id's vector."""
    starts, design_index = rows
    n_panels = designs.shape[1] // LANES
    last_row = len(design_index) - 1
    scores = np.empty(len(design_index), np.float32)
    vector = aligned_zeros(1, designs.shape[1])[0]
    for owner in range(len(vectors)):
        for column in range(min(len(vector), vectors.shape[1])):
            vector[column] = vectors[owner, column]
        for row in range(starts[owner], starts[owner + 1]):
            design = design_index[_unsigned(row)] * n_panels
            upcoming = design_index[_unsigned(min(row + _PREFETCH_DISTANCE, last_row))] * n_panels
            total = zeros(LANES)
            for panel in range(n_panels):
                prefetch(designs, upcoming + panel, LANES)
                total = add_scaled(
                    total, load(vector, panel, LANES), load(designs, design + panel, LANES)
                )
            scores[_unsigned(row)] = dot(total, load(_ONES, 0, LANES))
    return scores


@_loop
def uniforms(counter: int, like: Any) -> Any:
    """Draw uniforms in the shape of `like`, from successive counters."""
    draws = np.empty(like.size, np.float32)
    for index in range(len(draws)):
        draws[index] = random_normal.uniform(counter + index)
    return draws.reshape(like.shape)


@_loop
def normals(counter: int, like: Any) -> Any:
    """Draw standard normals in the shape of `like`, from successive counters."""
    return _quantiles(uniforms(counter, like).ravel()).reshape(like.shape)


@_loop
def _quantiles(probabilities: Any) -> Any:
    # Two loops, since the processor overlaps the iterations of a short one better.
    values = np.empty_like(probabilities)
    for index in range(len(values)):
        values[index] = random_normal.tail_depth(probabilities[index])
    for index in range(len(values)):
        values[index] = random_normal.quantile(probabilities[index], values[index])
    return values


@_loop
def cdf(values: Any) -> Any:
    """Return the standard normal's distribution function at each value."""
    probabilities = np.empty_like(values)
    for index in range(len(values)):
        probabilities[index] = random_normal.cdf(values[index])
    return probabilities


@_loop
def truncated_normals(counter: int, lows: Any, highs: Any, precisions: Any) -> Any:
    """Draw from N(0, 1 / precision) between each row's bounds, by inverting the cdf."""
    draws = np.empty_like(lows)
    scratch = np.empty((3, _VALUES_IN_CACHE), np.float32)
    scales = scratch[0]
    standard_lows = scratch[1]
    standard_highs = scratch[2]
    for first in range(0, len(draws), _VALUES_IN_CACHE):
        piece = slice(first, first + _VALUES_IN_CACHE)
        low = lows[piece]
        high = highs[piece]
        precision = precisions[piece]
        out = draws[piece]

        # Only the lower tail has precise probabilities, so a negative scale mirrors the upper one.
        for index in range(len(out)):
            scale = np.sqrt(precision[index])
            if low[index] + high[index] > 0:
                scale = -scale
            scales[index] = scale
            standard_lows[index] = min(low[index] * scale, high[index] * scale)
            standard_highs[index] = max(low[index] * scale, high[index] * scale)

        cdf_low = cdf(standard_lows[: len(out)])
        cdf_high = cdf(standard_highs[: len(out)])
        probabilities = uniforms(counter + first, out)
        for index in range(len(out)):
            uniform = probabilities[index]
            if scales[index] <= 0:
                uniform = np.float32(1) - uniform
            probabilities[index] = cdf_low[index] + uniform * (cdf_high[index] - cdf_low[index])

        standard = _quantiles(probabilities)
        for index in range(len(out)):
            clipped = min(max(standard[index], standard_lows[index]), standard_highs[index])
            out[index] = clipped / scales[index]
    return draws


@_loop
def moments(cells: Any, n_cells: int, weights: Any, x: Any, y: Any) -> Any:
    """Return each cell's weighted sums of 1, x, x², y and x · y, in an array of cells × 5."""
    sums = np.zeros((n_cells, 5))
    for row in range(len(cells)):
        cell = cells[row]
        weight = np.float64(weights[row])
        value = np.float64(x[row])
        sums[cell, 0] += weight
        sums[cell, 1] += weight * value
        sums[cell, 2] += weight * value * value
        sums[cell, 3] += weight * y[row]
        sums[cell, 4] += weight * value * y[row]
    return sums


@_loop
def solve_conditionals(
    rows: GroupedRows,
    designs: Any,
    columns: Any,
    weights: Any,
    residuals: Any,
    precisions: Any,
    multiples: Any,
    gradients: Any,
    standard_normals: Any,
) -> Any:
    """Solve each id's Gaussian conditional. With its rows' designs x in `columns` and residuals e:

        A = precisions[0] + multiple · precisions[1] + Σ w x xᵀ = L Lᵀ,    b = gradient + Σ w e x

    Returns A⁻¹ b, the step to the mean, and L⁻ᵀ standard_normal, which has the covariance A⁻¹. The
    systems of several ids are solved at once, one in each lane of a register.
    """
    n_ids, size = gradients.shape
    n_columns = columns[-1] + 1
    width = -(-n_columns // LANES) * LANES
    sums = aligned_zeros(width + 1, width)
    flat_sums = sums.ravel()
    gathered = aligned_zeros(_DESIGNS_IN_CACHE, width)

    # `system` holds A's lower triangle row by row, and then b. `sources` finds them in `sums`.
    triangle = [columns[j] * width + columns[i] for i in range(size) for j in range(i + 1)]
    sources = np.array(triangle + [width * width + column for column in columns], np.uint32)
    system = aligned_zeros(len(sources), LANES)
    lane_steps = system[len(sources) - size :]
    lane_noise = aligned_zeros(size, LANES)
    lane_multiples = np.zeros(LANES, np.float32)

    steps = np.empty_like(gradients)
    noise = np.empty_like(gradients)
    for first in range(0, n_ids, LANES):
        n_lanes = min(LANES, n_ids - first)
        for lane in range(n_lanes):
            owner = first + lane
            _accumulate(rows, owner, designs, n_columns, weights, residuals, gathered, sums)
            for entry in range(len(sources)):
                system[entry, lane] = flat_sums[sources[entry]]
            for k in range(size):
                lane_steps[k, lane] += gradients[owner, k]
                lane_noise[k, lane] = standard_normals[owner, k]
            lane_multiples[lane] = multiples[owner]
        system[:, n_lanes:] = 0

        _cholesky_and_forward_solve(system, precisions, lane_multiples)
        _back_solve(system, lane_steps, lane_noise)
        for lane in range(n_lanes):
            for k in range(size):
                steps[first + lane, k] = lane_steps[k, lane]
                noise[first + lane, k] = lane_noise[k, lane]
    return steps, noise


@kernel(forceinline=True, error_model="numpy")
def _accumulate(
    rows: GroupedRows,
    owner: int,
    designs: Any,
    n_columns: int,
    weights: Any,
    residuals: Any,
    gathered: Any,
    sums: Any,
) -> None:
    """Put one id's upper triangle of Σ w x xᵀ in `sums`, and Σ w e x in its last row."""
    starts, design_index = rows
    panels_per_design = designs.shape[1] // LANES
    n_panels = sums.shape[1] // LANES
    last_row = len(design_index) - 1
    start = starts[owner]
    end = starts[owner + 1]
    gradient = sums.shape[1] * n_panels
    for panel in range(n_panels):
        store(sums, gradient + panel, zeros(LANES))

    # An id with no rows still gets one empty piece, which clears the triangle.
    for first in range(start, max(end, start + 1), _DESIGNS_IN_CACHE):
        count = min(_DESIGNS_IN_CACHE, end - first)
        for panel in range(n_panels):
            total = load(sums, gradient + panel, LANES)
            for n in range(count):
                row = _unsigned(first + n)
                upcoming = design_index[_unsigned(min(first + n + _DESIGNS_IN_CACHE, last_row))]
                prefetch(designs, upcoming * panels_per_design + panel, LANES)
                design = load(designs, design_index[row] * panels_per_design + panel, LANES)
                weighted = add_scaled(zeros(LANES), np.sqrt(weights[row]), design)
                store(gathered, n * n_panels + panel, weighted)
                total = add_scaled(total, weights[row] * residuals[row], design)
            store(sums, gradient + panel, total)
        for j in range(0, n_columns, 8):
            for panel in range(j // LANES, n_panels):
                _add_eight_gram_rows(sums, gathered, count, j, panel, first == start)


@kernel(forceinline=True)
def _add_eight_gram_rows(
    sums: Any, gathered: Any, count: int, first_row: int, panel: int, overwrite: bool
) -> None:
    """Add one panel of eight rows of gatheredᵀ · gathered. Eight sums keep the multipliers busy."""
    n_panels = sums.shape[1] // LANES
    j = _unsigned(first_row)
    sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = zeros(LANES)
    for n in range(count):
        design = load(gathered, n * n_panels + panel, LANES)
        sum0 = add_scaled(sum0, gathered[n, j], design)
        sum1 = add_scaled(sum1, gathered[n, j + _unsigned(1)], design)
        sum2 = add_scaled(sum2, gathered[n, j + _unsigned(2)], design)
        sum3 = add_scaled(sum3, gathered[n, j + _unsigned(3)], design)
        sum4 = add_scaled(sum4, gathered[n, j + _unsigned(4)], design)
        sum5 = add_scaled(sum5, gathered[n, j + _unsigned(5)], design)
        sum6 = add_scaled(sum6, gathered[n, j + _unsigned(6)], design)
        sum7 = add_scaled(sum7, gathered[n, j + _unsigned(7)], design)
    for k, total in enumerate((sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7)):
        target = (first_row + k) * n_panels + panel
        if overwrite:
            store(sums, target, total)
        else:
            store(sums, target, add_scaled(total, 1, load(sums, target, LANES)))


@_loop
def _cholesky_and_forward_solve(system: Any, precisions: Any, multiples: Any) -> None:
    """Add the precisions to A. Then turn A into L, with its diagonal inverted, and b into L⁻¹ b."""
    size = precisions.shape[1]
    for j in range(size):
        row_j = j * (j + 1) // 2
        for i in range(j, size + 1):  # b follows A as if it were one more row
            row_i = i * (i + 1) // 2
            explained = zeros(LANES)
            for k in range(j):
                explained = add_scaled(
                    explained, load(system, row_i + k, LANES), load(system, row_j + k, LANES)
                )
            entry = load(system, row_i + j, LANES)
            if i < size:
                entry = add_scaled(entry, precisions[0, i, j], load(_ONES, 0, LANES))
                entry = add_scaled(entry, precisions[1, i, j], load(multiples, 0, LANES))
            remainder = add_scaled(entry, -1, explained)
            if i > j:
                inverse_pivot = load(system, row_j + j, LANES)
                store(system, row_i + j, add_scaled(zeros(LANES), inverse_pivot, remainder))
            else:  # rounding must not leave a pivot at zero or below
                floor = add_scaled(zeros(LANES), 1e-6, entry)
                store(system, row_i + j, rsqrt(remainder, floor))


@_loop
def _back_solve(factor: Any, first: Any, second: Any) -> None:
    """Multiply two vectors, in place, by L⁻ᵀ."""
    for j in range(len(first) - 1, -1, -1):
        first_sum = zeros(LANES)
        second_sum = zeros(LANES)
        for i in range(len(first) - 1, j, -1):
            entry = load(factor, i * (i + 1) // 2 + j, LANES)
            first_sum = add_scaled(first_sum, entry, load(first, i, LANES))
            second_sum = add_scaled(second_sum, entry, load(second, i, LANES))
        inverse_pivot = load(factor, j * (j + 3) // 2, LANES)
        first_remainder = add_scaled(load(first, j, LANES), -1, first_sum)
        store(first, j, add_scaled(zeros(LANES), inverse_pivot, first_remainder))
        second_remainder = add_scaled(load(second, j, LANES), -1, second_sum)
        store(second, j, add_scaled(zeros(LANES), inverse_pivot, second_remainder))
