"""The heart of a sweep: draw every user's, or every item's, whole vector at once.

For an id whose rows have designs x, weights w and residuals e, with prior N(centre, Λ⁻¹):

    A = Λ + Σ w x xᵀ,    vector ~ N(old + A⁻¹ (Σ w e x + Λ (centre − old)), A⁻¹)

Matrices are cut into panels of 16 columns, so one compiled loop serves every width.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import prange

from unskew.jit import kernel
from unskew.kernels.simd import add_scaled, dot, load, prefetch, store, zeros
from unskew.logs.bayes.normal import compiled, quantile, uniform

LANES = 16
_GATHERED = 64
"""How many designs are held in the level-1 cache at a time."""
_SHARES = 64
_ROWS_PER_SOLVE = 40
"""Solving for an id costs about as much as this many of its rows."""
_AHEAD = 16


@dataclass(frozen=True, eq=False)
class Grouping:
    """Rows by the id that they belong to."""

    starts: np.ndarray
    rows: np.ndarray
    designs: np.ndarray
    """For each of `rows`, its place in a table of designs."""
    shares: np.ndarray
    """Runs of ids with equal work, for threads."""

    @classmethod
    def of(cls, ids: np.ndarray, designs: np.ndarray, count: int) -> Self:
        rows = np.argsort(ids, kind="stable").astype(np.uint32)
        starts = np.append(0, np.bincount(ids, minlength=count).cumsum())
        work = starts + _ROWS_PER_SOLVE * np.arange(count + 1)
        shares = np.searchsorted(work, np.linspace(0, work[-1], _SHARES + 1))
        return cls(starts, rows, designs[rows].astype(np.uint32), shares)


def draw_vectors(
    grouping: Grouping,
    table: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    vectors: np.ndarray,
    centres: np.ndarray,
    precision: np.ndarray,
    keys: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """New vectors, and the means that they were drawn around. `residuals` follows the draw."""
    drawn, means = (np.array(array, np.float32, order="C") for array in (vectors, centres))
    size = len(precision)
    prior = np.eye(-(-size // LANES) * LANES, dtype=np.float32)
    prior[:size, :size] = precision
    padded = np.zeros((len(table), len(prior)), np.float32)
    padded[:, :size] = table
    order = grouping.starts, grouping.rows, grouping.designs
    _draw_all(grouping.shares, *order, padded, weights, residuals, prior, keys, drawn, means)
    return drawn, means


@kernel(parallel=True)
def _draw_all(  # type: ignore[no-untyped-def]
    shares, starts, rows, designs, table, weights, residuals, prior, keys, vectors, centres
):
    for share in prange(len(shares) - 1):
        ids, order = (shares[share], shares[share + 1]), (starts, rows, designs)
        _draw_some(ids, order, table, weights, residuals, prior, keys, vectors, centres)


@compiled
def _draw_some(  # type: ignore[no-untyped-def]
    ids, order, table, weights, residuals, prior, keys, vectors, centres
):
    (starts, rows, designs), size, width = order, vectors.shape[1], len(prior)
    panels, last = width // LANES, len(rows) - 1
    gathered = np.empty((_GATHERED, width), np.float32)
    gram = np.empty((width, width), np.float32)
    pull, step = np.empty(width, np.float32), np.zeros(width, np.float32)
    for one in range(ids[0], ids[1]):
        for panel in range(width * panels):
            store(gram, panel, load(prior, panel, LANES))
        for panel in range(panels):
            total = zeros(LANES)
            for k in range(size):
                gap = centres[one, k] - vectors[one, k]
                total = add_scaled(total, gap, load(prior, k * panels + panel, LANES))
            store(pull, panel, total)

        for first in range(starts[one], starts[one + 1], _GATHERED):
            count = min(_GATHERED, starts[one + 1] - first)
            for n in range(count):
                row, at = rows[np.uint64(first + n)], designs[np.uint64(first + n)] * panels
                later = np.uint64(min(first + n + _AHEAD, last))
                ahead = designs[later] * panels
                prefetch(weights, rows[later], 1)
                prefetch(residuals, rows[later], 1)
                root, force = np.sqrt(weights[row]), weights[row] * residuals[row]
                for panel in range(panels):
                    prefetch(table, ahead + panel, LANES)
                    design = load(table, at + panel, LANES)
                    store(gathered, n * panels + panel, add_scaled(zeros(LANES), root, design))
                    store(pull, panel, add_scaled(load(pull, panel, LANES), force, design))
            _add_outer_products(gram, gathered, count, size)

        _factorise(gram, pull, size)
        for k in range(size):
            step[k] = pull[k] + quantile(uniform(keys[one], k))
        _solve_back(gram, pull, step, size)
        for k in range(size):
            centres[one, k] = vectors[one, k] + pull[k]
            vectors[one, k] += step[k]

        for entry in range(starts[one], starts[one + 1]):
            at, change = designs[np.uint64(entry)] * panels, np.float32(0)
            for panel in range(panels):
                change += dot(load(step, panel, LANES), load(table, at + panel, LANES))
            residuals[rows[np.uint64(entry)]] -= change


@compiled
def _add_outer_products(gram: Any, gathered: Any, count: int, size: int) -> None:
    """To the upper triangle, four rows of one panel at a time."""
    panels = len(gram) // LANES
    for quarter in range((size + 3) // 4):
        j = 4 * quarter
        for panel in range(j // LANES, panels):
            at = j * panels + panel
            a, b = load(gram, at, LANES), load(gram, at + panels, LANES)
            c, d = load(gram, at + 2 * panels, LANES), load(gram, at + 3 * panels, LANES)
            for n in range(count):
                design = load(gathered, n * panels + panel, LANES)
                a = add_scaled(a, gathered[n, np.uint64(j)], design)
                b = add_scaled(b, gathered[n, np.uint64(j + 1)], design)
                c = add_scaled(c, gathered[n, np.uint64(j + 2)], design)
                d = add_scaled(d, gathered[n, np.uint64(j + 3)], design)
            store(gram, at, a)
            store(gram, at + panels, b)
            store(gram, at + 2 * panels, c)
            store(gram, at + 3 * panels, d)


@compiled
def _factorise(gram: Any, pull: Any, size: int) -> None:
    """In place: the upper triangle becomes R, where RᵀR = gram, and `pull` becomes R⁻ᵀ pull."""
    panels = len(gram) // LANES
    for j in range(size):
        # Rounding must not leave a pivot at zero or below.
        pivot, rest, least = gram[j, j], pull[j], np.float32(1e-6) * gram[j, j]
        for k in range(j):
            pivot -= gram[k, j] * gram[k, j]
            rest -= gram[k, j] * pull[k]
        root = np.float32(math.sqrt(max(pivot, least)))
        for panel in range(panels - 1, j // LANES - 1, -1):
            total = load(gram, j * panels + panel, LANES)
            for k in range(j):
                total = add_scaled(total, -gram[k, j], load(gram, k * panels + panel, LANES))
            store(gram, j * panels + panel, add_scaled(zeros(LANES), np.float32(1) / root, total))
        gram[j, j], pull[j] = root, rest / root


@compiled
def _solve_back(root: Any, one: Any, other: Any, size: int) -> None:
    """In place, each vector becomes R⁻¹ times itself."""
    for done in range(size):
        j = np.uint64(size - 1 - done)
        x, y = one[j] / root[j, j], other[j] / root[j, j]
        one[j], other[j] = x, y
        for k in range(j):
            one[k] -= root[k, j] * x
            other[k] -= root[k, j] * y
