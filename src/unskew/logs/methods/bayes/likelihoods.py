"""Each source's likelihood, as Gaussian rows: a latent value with a weight and a residual.

A Gaussian label is its own latent value. A grade says that it lies between two cutpoints
(Albert and Chib, 1993), and a binary label is a grade with one cutpoint.
"""

import numpy as np
from scipy.special import ndtri

from unskew.logs.methods.bayes.response_scale import ResponseScale

_CUTPOINT_PRECISION = 0.25
_PROPOSAL_FREEDOM = 12
_RARE = 0.1


class Gaussian:
    changing = ("precision",)

    def __init__(self, scale: ResponseScale, counts: np.ndarray) -> None:
        self.counts, self.precision = counts, 1.0
        self.cutpoints = (np.array(scale.edges) - scale.origin) / scale.unit

    def draw(self, sums: np.ndarray, rng: np.random.Generator) -> None:
        """From the `moments` of the residuals."""
        (rows,), misfit = self.counts.tolist(), sums[0, 2] / self.precision
        # The prior is one row's worth, and keeps constant labels from an infinite precision.
        self.precision = rng.gamma((1 + rows) / 2, 2 / (0.1 + 1e-5 * rows + misfit))


class Ordinal:
    changing = ("cutpoints",)
    precision = 1.0

    def __init__(self, counts: np.ndarray, examined: float) -> None:
        """Of the rows, `examined` are expected to have been looked at."""
        self.counts, shares = counts, (counts + 0.5).cumsum()
        # Appeal will widen the latent values beyond the noise alone.
        self._start = 1.25 * ndtri(shares[:-1] / shares[-1])
        if len(counts) == 2 and (examined < counts.sum() or counts[1] < _RARE * examined):
            # The chain would be slow to find the rate of rare clicks.
            self._start = -ndtri([min((counts[1] + 0.5) / (examined + 1), 0.99)])
        self.cutpoints = self._start

    @property
    def grades(self) -> np.ndarray:
        """Four rows: each grade's bounds, and the origin and the unit of a place within it."""
        cuts = self.cutpoints
        ends = np.append(-1e6, cuts), np.append(cuts, 1e6)
        return np.stack(
            [*ends, np.append(cuts[0], cuts), np.concatenate([[1], np.diff(cuts), [1]])]
        )

    def draw(self, sums: np.ndarray, rng: np.random.Generator) -> None:
        """The cutpoints, from each grade's `moments` of place and appeal.

        Given the latent values, a cutpoint could barely move. So each value's relative place in
        its grade is held instead. This is a Metropolis step, from a Student's t at the mode.
        """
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
        quadratic, powers = np.diag(own) + shared + shared.T, self.counts[inner] + 1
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
        ordered = (gaps @ proposed > 0).all()
        if ordered and log_ratio(proposed) - log_ratio(self.cutpoints) > -rng.exponential():
            self.cutpoints = proposed
