"""Each source's likelihood, as Gaussian rows: a latent value with a weight and a residual.

A Gaussian label is its own latent value. A grade says that it lies between two cutpoints
(Albert and Chib, 1993), and a binary label is a grade with one cutpoint.
"""

from typing import Any

import numpy as np
from numba import prange
from scipy.special import ndtr, ndtri

from unskew.jit import kernel
from unskew.logs.bayes.normal import compiled, truncated, uniform
from unskew.logs.bayes.scale import ResponseScale

_BLOCKS = 64
"""Sums are made block by block, so that they do not depend on the number of threads."""
_CUTPOINT_PRECISION = 0.25
_PROPOSAL_FREEDOM = 12
_RARE = 0.1


class Gaussian:
    def __init__(self, scale: ResponseScale, labels: np.ndarray) -> None:
        self.latents, self.precision = labels, 1.0
        self.cutpoints = (np.array(scale.edges) - scale.origin) / scale.unit

    def draw(self, residuals: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        misfit = np.sum(weights * residuals**2, dtype=np.float64) / self.precision
        # The prior is one row's worth, and keeps constant labels from an infinite precision.
        old, floor = self.precision, 0.1 + 1e-5 * len(residuals)
        self.precision = rng.gamma((1 + len(residuals)) / 2, 2 / (floor + misfit))
        weights *= self.precision / old


class Ordinal:
    precision = 1.0

    def __init__(self, scale: ResponseScale, grades: np.ndarray) -> None:
        self._grades, self._counts = grades, np.bincount(grades, minlength=len(scale.values))
        shares = (self._counts + 0.5).cumsum()
        # Appeal will widen the latent values beyond the noise alone.
        self._start = self.cutpoints = 1.25 * ndtri(shares[:-1] / shares[-1])
        self.latents = np.zeros(len(grades), np.float32)

    def draw(self, residuals: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        """The latent values, and then the cutpoints.

        Given the latent values, a cutpoint could barely move. So each value's relative place in
        its grade is held instead, and the values move with the cutpoints.
        """
        old, sums = self.cutpoints, np.zeros((_BLOCKS, len(self._counts), 5))
        bounds = np.concatenate([[-np.inf], old, [np.inf]])
        _draw_all(self._grades, bounds, weights, self.latents, residuals, rng.integers(2**63), sums)
        new = self.cutpoints = self._next_cutpoints(sums.sum(0), rng)
        stretch = np.concatenate([[1], np.diff(new) / np.diff(old), [1]])
        shift = np.append(new[0], new) - stretch * np.append(old[0], old)
        _move(self._grades, shift, stretch, self.latents, residuals)

    def _next_cutpoints(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A Metropolis step, from a Student's t fitted at the mode of their density."""
        weight, place, square, mean, product = sums.T
        size, inner = len(self.cutpoints), slice(1, -1)
        own, linear = np.full(size, _CUTPOINT_PRECISION), _CUTPOINT_PRECISION * self._start
        for end in (0, -1):
            own[end] += weight[end]
            linear[end] += mean[end] - place[end]
        own[:-1] += (weight - 2 * place + square)[inner]
        own[1:] += square[inner]
        linear[:-1] += (mean - product)[inner]
        linear[1:] += product[inner]
        shared = np.diag((place - square)[inner], 1)
        quadratic, powers = np.diag(own) + shared + shared.T, self._counts[inner] + 1
        gaps = np.diff(np.eye(size), axis=0)

        mode = self.cutpoints
        for _ in range(50):
            widths = gaps @ mode
            curvature = quadratic + gaps.T * (powers / widths**2) @ gaps
            slope = linear - quadratic @ mode + powers / widths @ gaps
            step = np.linalg.solve(curvature, slope)
            mode = mode + step / max(1, 2 * np.max(-(gaps @ step) / widths, initial=0))
            if slope @ step < 1e-4:
                break

        def log_ratio(cuts: np.ndarray) -> float:
            density = linear @ cuts - cuts @ quadratic @ cuts / 2 + powers @ np.log(gaps @ cuts)
            distance = (cuts - mode) @ curvature @ (cuts - mode) / _PROPOSAL_FREEDOM
            return density + (_PROPOSAL_FREEDOM + size) / 2 * np.log1p(distance)

        normal = np.linalg.solve(np.linalg.cholesky(curvature).T, rng.standard_normal(size))
        proposed = mode + normal * np.sqrt(_PROPOSAL_FREEDOM / rng.chisquare(_PROPOSAL_FREEDOM))
        if (gaps @ proposed <= 0).any():
            return self.cutpoints
        accepted = log_ratio(proposed) - log_ratio(self.cutpoints) > -rng.exponential()
        return proposed if accepted else self.cutpoints


class Clicks(Ordinal):
    """Binary labels of rows that were looked at only by some chance.

    A row with no click was either looked at and disliked, or missed. Each sweep draws which, and
    a missed row weighs nothing in it. The chain starts at the clicks' own rate, since it is slow
    to find a rare one.
    """

    def __init__(self, scale: ResponseScale, grades: np.ndarray, examination: np.ndarray) -> None:
        super().__init__(scale, grades)
        rate = min((self._counts[1] + 0.5) / (examination.sum() + 1), 0.99)
        self._start = self.cutpoints = -ndtri([rate])
        self._doubtful = np.flatnonzero((grades == 0) & (examination < 1))
        chance = examination[self._doubtful]
        self._odds = (chance / (1 - chance)).astype(np.float32)

    def draw(self, residuals: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        rows = self._doubtful
        odds = self._odds * ndtr(np.float32(self.cutpoints[0]) - (self.latents - residuals)[rows])
        weights[rows] = rng.random(len(rows), np.float32) * (1 + odds) < odds
        super().draw(residuals, weights, rng)


def likelihood_of(
    scale: ResponseScale, labels: np.ndarray, examination: np.ndarray | None
) -> Gaussian | Ordinal:
    if examination is not None or (scale.name == "binary" and labels.mean() < _RARE):
        return Clicks(scale, labels, np.ones(len(labels)) if examination is None else examination)
    return (Gaussian if scale.gaussian else Ordinal)(scale, labels)


@kernel(parallel=True)
def _draw_all(
    grades: Any, bounds: Any, weights: Any, latents: Any, residuals: Any, key: Any, sums: Any
) -> None:
    for block in prange(_BLOCKS):
        rows = (
            np.int64(block) * len(grades) // _BLOCKS,
            np.int64(block + 1) * len(grades) // _BLOCKS,
        )
        _draw_some(rows, grades, bounds, weights, latents, residuals, key, sums[block])


@compiled
def _draw_some(rows, grades, bounds, weights, latents, residuals, key, sums):  # type: ignore[no-untyped-def]
    for row in range(np.uint64(rows[0]), np.uint64(rows[1])):
        grade, weight, mean = grades[row], weights[row], latents[row] - residuals[row]
        if weight == 0:
            continue
        low, high, root = bounds[grade], bounds[grade + 1], np.sqrt(weight)
        noise = truncated((low - mean) * root, (high - mean) * root, uniform(key, row)) / root
        latents[row], residuals[row] = mean + noise, noise
        place = mean + noise - (low if grade else high)
        if high - low < np.inf:
            place /= high - low
        sums[grade, 0] += weight
        sums[grade, 1] += weight * place
        sums[grade, 2] += weight * place * place
        sums[grade, 3] += weight * mean
        sums[grade, 4] += weight * mean * place


@compiled
def _move(grades: Any, shift: Any, stretch: Any, latents: Any, residuals: Any) -> None:
    for row in range(len(grades)):
        moved = np.float32(shift[grades[row]] + stretch[grades[row]] * latents[row])
        residuals[row] += moved - latents[row]
        latents[row] = moved
