"""The likelihood of a source's labels, given the rows' Gaussian latent values.

A Gaussian label is its own latent value. A grade says that the value lies between two cutpoints
(Albert and Chib, 1993), and a binary label is a grade with one cutpoint.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from unskew.logs.methods.bayes.response_scale import ResponseScale

_CUTPOINT_PRIOR_PRECISION = 0.25
_PROPOSAL_DEGREES_OF_FREEDOM = 12
_MAX_NEWTON_STEPS = 50
_RARE_POSITIVE_RATE = 0.1
_OPEN_END = 1e6
"""Stands for infinity as a grade's bound, so that the sum of two bounds is never NaN."""


class Gaussian:
    """Standardised labels with one noise precision."""

    changing = ("precision",)

    def __init__(self, scale: ResponseScale, counts: np.ndarray) -> None:
        self._n_rows = counts.item()
        self.precision = 1.0
        # Under a positive rule, the one cutpoint is where labels turn positive.
        self.cutpoints = (np.array(scale.edges) - scale.origin) / scale.unit

    def draw(self, moments: np.ndarray, rng: np.random.Generator) -> None:
        """Draw the precision, given `compiled.moments` whose x is the rows' residuals."""
        squared_error = moments[0, 2] / self.precision  # the rows' weights include the precision
        # The prior is one row's worth, and keeps constant labels from an infinite precision.
        prior_error = 0.1 + 1e-5 * self._n_rows
        self.precision = rng.gamma((1 + self._n_rows) / 2, 2 / (prior_error + squared_error))


class _CutpointConditional(NamedTuple):
    """log p(c) = linear · c − cᵀ quadratic c / 2 + powers · log(differences · c) + a constant"""

    linear: np.ndarray
    quadratic: np.ndarray
    powers: np.ndarray
    differences: np.ndarray
    """Maps the cutpoints to the widths of the inner grades."""

    def negative_log_posterior(self, cutpoints: np.ndarray) -> float:
        gaussian = self.linear @ cutpoints - cutpoints @ self.quadratic @ cutpoints / 2
        return -(gaussian + self.powers @ np.log(self.differences @ cutpoints))

    def find_mode(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run Newton's method. Returns the mode, and the Hessian of the negative log there."""
        linear, quadratic, powers, differences = self
        mode = start
        for _ in range(_MAX_NEWTON_STEPS):
            widths = differences @ mode
            hessian = quadratic + differences.T * (powers / widths**2) @ differences
            gradient = linear - quadratic @ mode + powers / widths @ differences
            step = np.linalg.solve(hessian, gradient)
            # Damped, so that no grade loses more than half of its width.
            largest_loss = np.max(-(differences @ step) / widths, initial=0)
            mode = mode + step / max(1, 2 * largest_loss)
            if gradient @ step < 1e-4:
                break
        return mode, hessian


class Ordinal:
    """An ordered probit, whose noise precision is fixed at 1."""

    changing = ("cutpoints",)
    precision = 1.0

    def __init__(self, counts: np.ndarray, n_examined: float) -> None:
        """`counts` has each grade's rows, of which `n_examined` are expected to have been seen."""
        self._counts = counts
        cumulative = (counts + 0.5).cumsum()
        # The latent scores will spread the values wider than the noise alone does.
        self._prior_mean = 1.25 * ndtri(cumulative[:-1] / cumulative[-1])

        is_binary = len(counts) == 2
        has_unexamined_rows = n_examined < counts.sum()
        if is_binary and (has_unexamined_rows or counts[1] < _RARE_POSITIVE_RATE * n_examined):
            # The chain would be slow to find the rate of rare clicks.
            positive_rate = min((counts[1] + 0.5) / (n_examined + 1), 0.99)
            self._prior_mean = -ndtri([positive_rate])
        self.cutpoints = self._prior_mean

    @property
    def grade_table(self) -> np.ndarray:
        """Four rows with a column for each grade: lower bound, upper bound, origin and unit.

        A latent value's position within its grade is (value − origin) / unit.
        """
        cutpoints = self.cutpoints
        lower = np.append(-_OPEN_END, cutpoints)
        upper = np.append(cutpoints, _OPEN_END)
        origins = np.append(cutpoints[0], cutpoints)
        units = np.concatenate([[1], np.diff(cutpoints), [1]])
        return np.stack([lower, upper, origins, units])

    def draw(self, moments: np.ndarray, rng: np.random.Generator) -> None:
        """Draw the cutpoints, given each grade's `compiled.moments` of position and latent score.

        Given the latent values, a cutpoint could barely move. So each value's position within its
        grade is held instead. This is a Metropolis-Hastings step, from a Student's t at the mode.
        """
        conditional = self._conditional(moments)
        mode, hessian = conditional.find_mode(self.cutpoints)
        degrees = _PROPOSAL_DEGREES_OF_FREEDOM

        def log_posterior_over_proposal(cutpoints: np.ndarray) -> float:
            distance = (cutpoints - mode) @ hessian @ (cutpoints - mode) / degrees
            negative_log_proposal = (degrees + len(mode)) / 2 * np.log1p(distance)
            return negative_log_proposal - conditional.negative_log_posterior(cutpoints)

        normal = np.linalg.solve(np.linalg.cholesky(hessian).T, rng.standard_normal(len(mode)))
        proposal = mode + normal * np.sqrt(degrees / rng.chisquare(degrees))
        if not (conditional.differences @ proposal > 0).all():
            return
        log_acceptance = log_posterior_over_proposal(proposal)
        log_acceptance -= log_posterior_over_proposal(self.cutpoints)
        if log_acceptance > -rng.exponential():  # the logarithm of a uniform draw
            self.cutpoints = proposal

    def _conditional(self, moments: np.ndarray) -> _CutpointConditional:
        weight, position, position_squared, score, position_score = moments.T
        n_cutpoints = len(self.cutpoints)
        diagonal = np.full(n_cutpoints, _CUTPOINT_PRIOR_PRECISION)
        linear = _CUTPOINT_PRIOR_PRECISION * self._prior_mean

        # In an outer grade, a latent value is its cutpoint plus its position.
        for end in (0, -1):
            diagonal[end] += weight[end]
            linear[end] += score[end] - position[end]

        # In an inner grade, it is (1 − position) · lower cutpoint + position · upper cutpoint.
        inner = slice(1, -1)
        diagonal[:-1] += (weight - 2 * position + position_squared)[inner]
        diagonal[1:] += position_squared[inner]
        linear[:-1] += (score - position_score)[inner]
        linear[1:] += position_score[inner]
        off_diagonal = np.diag((position - position_squared)[inner], 1)

        return _CutpointConditional(
            linear=linear,
            quadratic=np.diag(diagonal) + off_diagonal + off_diagonal.T,
            powers=self._counts[inner] + 1,  # the Jacobian, and one more from the prior
            differences=np.diff(np.eye(n_cutpoints), axis=0),
        )
