"""A term of `glmm` whose effects follow covariates, with every penalty inferred.

    effect[k] = covariates[k] · β + ε[k],    β_j ~ N(0, v[group of j]),    ε[k] ~ N(0, σ²)

Given a quadratic likelihood, ε is integrated out, so β and ε are solved together, and a key with
many rows counts as one noisy case of the regression. Each variance follows MacKay's (1992) fixed
point, under a weak prior that holds it near its start while the rows are few.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from unskew.stats.glmm import Term

V = TypeVar("V", float, np.ndarray)

_PRIOR_PARAMETERS = 3.0
"""A variance's starting value counts as this many well-measured parameters."""
_VARIANCE_UPDATES = 5


class Block(NamedTuple):
    """Covariates whose coefficients share one variance."""

    values: np.ndarray
    """Of shape keys × covariates."""
    deviation: float
    """The first guess at the standard deviation of the block's part of the effects."""


class MultilevelTerm(Term):
    """An effect for each key: a regression on its covariates, and optionally a part of its own."""

    def __init__(self, keys: np.ndarray, blocks: Sequence[Block], own_deviation: float) -> None:
        """With an `own_deviation` of 0, the effects are the regression alone."""
        covariates = np.hstack([block.values for block in blocks], dtype=np.float64)
        super().__init__(keys, len(covariates))
        self._groups = np.repeat(np.arange(len(blocks)), [b.values.shape[1] for b in blocks])

        # Centred over the rows, the regression leaves the level to the intercept.
        shares = np.bincount(keys, minlength=len(covariates)) / len(keys)
        self._centre = shares @ covariates
        covariates -= self._centre
        self._covariates = covariates
        spreads = np.bincount(self._groups, shares @ np.square(covariates), len(blocks))
        spreads[spreads < 1e-12] = 1  # a constant block has nothing to scale

        self._first_variances = np.square([block.deviation for block in blocks]) / spreads
        self._first_own_variance = own_deviation**2
        self._variances = self._first_variances
        self.variance = self._first_own_variance
        self.coefficients = np.zeros(len(self._groups))

    @property
    def intercept(self) -> float:
        """What to add to a regression on the covariates as they were given."""
        return -float(self._centre @ self.coefficients)

    def coefficients_by_block(self) -> list[np.ndarray]:
        return [self.coefficients[self._groups == group] for group in range(len(self._variances))]

    def _posterior_mode(self, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        information = gradient + curvature * self.effects
        shrinkage = 1 / (1 + self.variance * curvature)
        self._solve_regression(information * shrinkage, curvature * shrinkage)
        explained = self._covariates @ self.coefficients
        if not self._first_own_variance:
            return explained
        return explained + self._solve_own_effects(information - curvature * explained, curvature)

    def _solve_regression(self, information: np.ndarray, curvature: np.ndarray) -> None:
        informed = np.flatnonzero(curvature)
        scaled = self._covariates[informed] * np.sqrt(curvature[informed])[:, None]
        gram = scaled.T @ scaled
        moments = information @ self._covariates
        n_groups = len(self._variances)
        for _ in range(_VARIANCE_UPDATES):
            # In units of the prior's deviations, the system is well conditioned.
            units = np.sqrt(self._variances)[self._groups]
            covariance = np.linalg.inv(gram * np.outer(units, units) + np.eye(len(units)))
            self.coefficients = units * (covariance @ (units * moments))
            self._variances = _updated_variance(
                np.bincount(self._groups, np.square(self.coefficients), n_groups),
                np.bincount(self._groups, 1 - np.diag(covariance), n_groups),
                self._first_variances,
            )

    def _solve_own_effects(self, information: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        for _ in range(_VARIANCE_UPDATES):
            posterior_variances = self.variance / (1 + self.variance * curvature)
            self.variance = _updated_variance(
                float(np.square(information * posterior_variances).sum()),
                float(curvature @ posterior_variances),
                self._first_own_variance,
            )
        return information * self.variance / (1 + self.variance * curvature)


def _updated_variance(squares: V, parameters: V, first: V) -> V:
    """MacKay's update: the sum of squares over the effective number of parameters."""
    return (squares + _PRIOR_PARAMETERS * first) / (parameters + _PRIOR_PARAMETERS)
