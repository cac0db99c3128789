"""The sampler's backend for one CPU core: loops over a shard's rows. `portable` is its twin.

Arrays are allocated outside the loops, which then compile several times faster.
"""

from typing import Any

import numpy as np

from unskew.jit import kernel
from unskew.kernels.simd import LANES, add_scaled, aligned_empty, load, prefetch, zeros
from unskew.kernels.simd_tiles import store_totals
from unskew.logs.methods.bayes import random_normal
from unskew.logs.methods.bayes.conditionals import GroupedRows as GroupedRows
from unskew.logs.methods.bayes.conditionals import solve_conditionals as solve_conditionals

PADDING = 16
"""The width of a table of designs must be a multiple of this."""

_ROWS_SCORED_AT_ONCE = 8
_PREFETCH_DISTANCE = 48
_FLOATS_IN_LEVEL_2_CACHE = 1 << 18
_VALUES_IN_CACHE = 1024
"""Work is cut into pieces of this size, which stay in the level-1 cache."""
_loop = kernel(nogil=True, error_model="numpy", fastmath={"contract"})
_summing_loop = kernel(nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})
_unsigned = np.uint64
"""Unsigned indices spare Numba the check for negative ones."""


def row_weights(rows: GroupedRows, row_precision: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the precision of each row's design, times its id's factor."""
    weights = np.empty(len(rows.others), np.float32)
    _row_weights(*rows, row_precision, factors, weights)
    return weights


@_loop
def _row_weights(starts: Any, others: Any, row_precision: Any, factors: Any, weights: Any) -> None:
    for owner in range(len(factors)):
        factor = factors[owner]
        for row in range(_unsigned(starts[owner]), _unsigned(starts[owner + 1])):
            weights[row] = factor * row_precision[np.uint32(others[row])]


def redraw_noise_precision(
    rows: GroupedRows,
    weights: np.ndarray,
    residuals: np.ndarray,
    old_precision: np.ndarray,
    standard_gammas: np.ndarray,
    prior_rate: float,
) -> np.ndarray:
    """Return each id's new noise precision, and rescale its rows' weights to it in place."""
    precision = np.empty_like(old_precision)
    _redraw_noise_precision(
        rows.starts, weights, residuals, old_precision, standard_gammas, prior_rate, precision
    )
    return precision


@_summing_loop
def _redraw_noise_precision(
    starts: Any,
    weights: Any,
    residuals: Any,
    old_precision: Any,
    standard_gammas: Any,
    prior_rate: float,
    precision: Any,
) -> None:
    for owner in range(len(precision)):
        start = _unsigned(starts[owner])
        end = _unsigned(starts[owner + 1])
        squared_error = np.float32(0)
        for row in range(start, end):
            squared_error += weights[row] * residuals[row] * residuals[row]
        rate = prior_rate + squared_error / old_precision[owner] / 2
        precision[owner] = standard_gammas[owner] / rate
        ratio = precision[owner] / old_precision[owner]
        for row in range(start, end):
            weights[row] *= ratio


def gather(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return values[indices]."""
    return values.take(indices)


def latent_scores(rows: GroupedRows, vectors: np.ndarray, designs: np.ndarray) -> np.ndarray:
    """Return the inner product of each row's design and its id's vector, which is as wide."""
    # An id's last few rows are scored together with the next ones, which are then overwritten.
    padding = np.zeros(_ROWS_SCORED_AT_ONCE + _PREFETCH_DISTANCE, np.int32)
    padded_others = np.concatenate([rows.others, padding])
    scores = np.empty(len(padded_others), np.float32)
    vectors = np.ascontiguousarray(vectors, np.float32)
    assert vectors.shape[1] == designs.shape[1], "the loop does not check bounds"
    _latent_scores(rows.starts, padded_others, vectors, designs, scores)
    return scores[: len(rows.others)]


@_loop
def _latent_scores(starts: Any, others: Any, vectors: Any, designs: Any, scores: Any) -> None:
    n_panels = designs.shape[1] // LANES
    is_far = designs.size > _FLOATS_IN_LEVEL_2_CACHE
    for owner in range(len(vectors)):
        for row in range(starts[owner], starts[owner + 1], _ROWS_SCORED_AT_ONCE):
            first0 = others[_unsigned(row)] * n_panels
            first1 = others[_unsigned(row + 1)] * n_panels
            first2 = others[_unsigned(row + 2)] * n_panels
            first3 = others[_unsigned(row + 3)] * n_panels
            first4 = others[_unsigned(row + 4)] * n_panels
            first5 = others[_unsigned(row + 5)] * n_panels
            first6 = others[_unsigned(row + 6)] * n_panels
            first7 = others[_unsigned(row + 7)] * n_panels
            sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = zeros(LANES)
            for panel in range(n_panels):
                if is_far:
                    for offset in range(_ROWS_SCORED_AT_ONCE):
                        upcoming = others[_unsigned(row + _PREFETCH_DISTANCE + offset)]
                        prefetch(designs, upcoming * n_panels + panel, LANES)
                vector = load(vectors, owner * n_panels + panel, LANES)
                sum0 = add_scaled(sum0, vector, load(designs, first0 + panel, LANES))
                sum1 = add_scaled(sum1, vector, load(designs, first1 + panel, LANES))
                sum2 = add_scaled(sum2, vector, load(designs, first2 + panel, LANES))
                sum3 = add_scaled(sum3, vector, load(designs, first3 + panel, LANES))
                sum4 = add_scaled(sum4, vector, load(designs, first4 + panel, LANES))
                sum5 = add_scaled(sum5, vector, load(designs, first5 + panel, LANES))
                sum6 = add_scaled(sum6, vector, load(designs, first6 + panel, LANES))
                sum7 = add_scaled(sum7, vector, load(designs, first7 + panel, LANES))
            store_totals(scores, row, (sum0, sum1, sum2, sum3, sum4, sum5, sum6, sum7))


def uniforms(counter: int, like: np.ndarray) -> np.ndarray:
    """Draw uniforms in the shape of `like`, from successive counters."""
    draws = np.empty(like.size, np.float32)
    _fill_uniforms(counter, draws)
    return draws.reshape(like.shape)


def normals(counter: int, like: np.ndarray) -> np.ndarray:
    """Draw standard normals in the shape of `like`, from successive counters."""
    draws = uniforms(counter, like).ravel()
    _to_quantiles(draws, np.empty_like(draws), like.size)
    return draws.reshape(like.shape)


def cdf(values: np.ndarray) -> np.ndarray:
    """Return the standard normal's distribution function at each value."""
    probabilities = np.empty_like(values)
    _fill_cdf(values, probabilities)
    return probabilities


@_loop
def _fill_uniforms(counter: int, draws: Any) -> None:
    for index in range(len(draws)):
        draws[index] = random_normal.uniform(counter + index)


@_loop
def _to_quantiles(probabilities: Any, depths: Any, count: int) -> None:
    # Two loops, since the processor overlaps the iterations of a short one better.
    for index in range(count):
        depths[index] = random_normal.tail_depth(probabilities[index])
    for index in range(count):
        probabilities[index] = random_normal.quantile(probabilities[index], depths[index])


@_loop
def _fill_cdf(values: Any, probabilities: Any) -> None:
    for index in range(len(values)):
        probabilities[index] = random_normal.cdf(values[index])


def truncated_normals(
    counter: int, bounds: np.ndarray, cells: np.ndarray, means: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Draw from N(mean, 1 / precision) within each row's cell, and return that less the mean.

    `bounds` has the cells' lower bounds in its first row, and their upper bounds in its second.
    """
    draws = np.empty_like(means)
    scratch = aligned_empty(5, _VALUES_IN_CACHE)
    _truncated_normals(counter, bounds[0], bounds[1], cells, means, precisions, draws, *scratch)
    return draws


@_loop
def _truncated_normals(
    counter: int,
    lower_bounds: Any,
    upper_bounds: Any,
    cells: Any,
    means: Any,
    precisions: Any,
    draws: Any,
    scales: Any,
    lows: Any,
    highs: Any,
    values: Any,
    depths: Any,
) -> None:
    """Invert the cdf, a piece at a time. The arguments after `draws` are scratch."""
    for first in range(0, len(draws), _VALUES_IN_CACHE):
        count = min(_VALUES_IN_CACHE, len(draws) - first)
        for index in range(count):
            cell = cells[_unsigned(first + index)]
            lows[index] = lower_bounds[cell]
            highs[index] = upper_bounds[cell]

        # Only the lower tail has precise probabilities, so a negative scale mirrors the upper one.
        for index in range(count):
            row = _unsigned(first + index)
            low = lows[index] - means[row]
            high = highs[index] - means[row]
            scale = np.sqrt(precisions[row])
            if low + high > 0:
                scale = -scale
                low, high = high, low
            scales[index] = scale
            lows[index] = low * scale
            highs[index] = high * scale

        for index in range(count):
            uniform = random_normal.uniform(counter + first + index)
            if scales[index] <= 0:
                uniform = np.float32(1) - uniform
            below = random_normal.cdf(lows[index])
            values[index] = below + uniform * (random_normal.cdf(highs[index]) - below)

        _to_quantiles(values, depths, count)
        for index in range(count):
            clipped = min(max(values[index], lows[index]), highs[index])
            draws[_unsigned(first + index)] = clipped / scales[index]


def moments(
    cells: np.ndarray, origins: np.ndarray, weights: np.ndarray, values: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return each cell's weighted sums of 1, x, x², y and x · y, in an array of cells × 5.

    A row's x is its value less its cell's origin.
    """
    sums = np.zeros((len(origins), 5))
    _add_moments(cells, origins, weights, values, y, sums)
    return sums


@_summing_loop
def _add_moments(cells: Any, origins: Any, weights: Any, values: Any, y: Any, sums: Any) -> None:
    # A pass for each cell can be vectorised. A piece is short enough for single precision.
    for first in range(0, len(cells), _VALUES_IN_CACHE):
        end = min(first + _VALUES_IN_CACHE, len(cells))
        for cell in range(len(origins)):
            origin = origins[cell]
            total = x_total = xx_total = y_total = xy_total = np.float32(0)
            for row in range(_unsigned(first), _unsigned(end)):
                weight = weights[row] * np.float32(cells[row] == np.uint8(cell))
                x = values[row] - origin
                total += weight
                x_total += weight * x
                xx_total += weight * x * x
                y_total += weight * y[row]
                xy_total += weight * x * y[row]
            sums[cell, 0] += total
            sums[cell, 1] += x_total
            sums[cell, 2] += xx_total
            sums[cell, 3] += y_total
            sums[cell, 4] += xy_total
