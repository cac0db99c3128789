"""Values beyond a limit of detection, drawn from a censored normal regression (Tobin, 1958).

No donor has such a value, so matching cannot find one. The regression is of a Box-Cox power of the
column, and is fitted in Olsen's (1978) parameters, beta / sigma and 1 / sigma, where its log
likelihood is concave.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import boxcox, inv_boxcox, log_ndtr, ndtr
from scipy.stats import truncnorm

from unskew.tables.data.study import Study
from unskew.tables.imputation.chains import posteriors

_POWERS = (1.0, 0.5, 0.0)
_PREFERENCE = 2
"""The log likelihood by which another power must beat that of the column's scale in the formula."""
_NEGLIGIBLE_BELOW_ZERO = 0.02
_ROOM_ABOVE_A_LIMIT = 3
"""In standard deviations of the known values."""
_FLAT_PRIOR = 1e-4
_TIGHT_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False, kw_only=True)
class Tobit:
    """The model of one censored column. Methods take `x` as all rows × its predictors."""

    values: np.ndarray
    """By row, the exact value or the limit. NaN for an ordinary gap."""
    sides: np.ndarray
    """By row: -1 below the limit, 1 above it, and 0 for an exact value."""
    missing_rows: np.ndarray
    ends: np.ndarray
    """Missing rows × the lowest and the highest possible value."""
    power: float = 1

    @classmethod
    def choose(cls, study: Study, column: int, is_logged: bool, x: np.ndarray) -> Self:
        """Set up the model, with the power under which the column's cells are likeliest."""
        low, high = study.limits[column].T
        sides = np.isfinite(low).astype(int) - np.isfinite(high)
        values = np.select([sides < 0, sides > 0], [high, low], study.values[column])
        missing_rows = np.flatnonzero(study.gaps[column])
        ends = study.limits[column][missing_rows].clip(*study.bounds.get(column, (-np.inf, np.inf)))
        model = cls(values=values, sides=sides, missing_rows=missing_rows, ends=ends)
        is_positive = np.nanmin(values) > 0

        if is_positive:
            candidates = [replace(model, power=power) for power in _POWERS]
            if is_logged:
                candidates = candidates[1:]  # a logarithm needs values above zero
            preferred = float(not is_logged)
            model = max(
                candidates, key=lambda m: m._best_fit(x)[1] + _PREFERENCE * (m.power == preferred)
            )
        if np.nanmin(values) >= 0 and model.power == 1 and column not in study.bounds:
            # An amount is never negative. A column whose fit clearly passes zero is no amount.
            parameters, _ = model._best_fit(x)
            below_zero = ndtr(
                parameters[-1] * model._standardised(np.zeros(1)) - x @ parameters[:-1]
            )
            if below_zero.mean() < _NEGLIGIBLE_BELOW_ZERO:
                model = replace(model, ends=ends.clip(0))
        return model

    def draw(self, x: np.ndarray, n_values: int, random: Generator) -> np.ndarray:
        """Draw the parameters, and then missing rows × `n_values` values within their ends."""
        uniform = random.random((len(self.missing_rows), n_values))
        _, parameters = self._draw_parameters(x, random)
        precision = abs(parameters[-1])
        means = (x[self.missing_rows] @ parameters[:-1])[:, None]
        ends = self.ends
        if self.power < 1:
            ends = ends.clip(0)
            means = means.clip(max=precision * self._highest_mean)
        low, high = np.hsplit(precision * self._standardised(ends) - means, 2)
        drawn = (means + truncnorm.ppf(uniform, low, high)) / precision

        exact = self._transformed(self.values[~np.isnan(self.values)])
        drawn = exact.mean() + exact.std() * drawn
        if self.power < 1:
            drawn = inv_boxcox(drawn, self.power)
        return drawn.clip(ends[:, :1], ends[:, 1:])

    @property
    def _highest_mean(self) -> float:
        """The standardised mean that no row may exceed.

        Undoing the power magnifies an extrapolated mean. Two such columns that predict each other,
        as visits do, would otherwise drive each other to infinity.
        """
        highest = self._standardised(np.nanmax(self.values, keepdims=True)).item()
        if (self.sides > 0).any():
            return highest + _ROOM_ABOVE_A_LIMIT
        return highest

    def _transformed(self, values: np.ndarray) -> np.ndarray:
        if self.power == 1:
            return values
        return boxcox(values, self.power)

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        known = self._transformed(self.values[~np.isnan(self.values)])
        return (self._transformed(values) - known.mean()) / known.std()

    def _draw_parameters(self, x: np.ndarray, random: Generator) -> tuple[np.ndarray, np.ndarray]:
        start = np.r_[np.zeros(x.shape[1]), 1]
        return posteriors.draw_laplace(
            self._likelihood(x), start, random, precision=_FLAT_PRIOR, tolerance=_TIGHT_TOLERANCE
        )

    def _best_fit(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the mode, and its log likelihood in the column's own units."""
        mode, _ = self._draw_parameters(x, np.random.default_rng(0))
        is_known = ~np.isnan(self.values)
        exact = self.values[is_known & (self.sides == 0)]
        log_jacobian = -len(exact) * np.log(self._transformed(self.values[is_known]).std())
        if self.power < 1:
            log_jacobian += (self.power - 1) * np.log(exact).sum()
        return mode, self._likelihood(x)(mode)[0] + log_jacobian

    def _likelihood(self, x: np.ndarray) -> posteriors.LogLikelihood:
        is_known = ~np.isnan(self.values)
        # A row of this, times the parameters, is its residual in standard deviations.
        rows = np.c_[-x[is_known], self._standardised(self.values[is_known])]
        sides = self.sides[is_known]
        exact = rows[sides == 0]
        exact_gram = exact.T @ exact
        censored = rows[sides != 0] * -sides[sides != 0, None]

        def log_likelihood(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            precision = parameters[-1]
            if precision <= 0:
                return -np.inf, parameters, exact_gram
            z = censored @ parameters
            log_tails = log_ndtr(z)
            mills = np.exp(-(z**2) / 2 - log_tails) / np.sqrt(2 * np.pi)
            squares = parameters @ exact_gram @ parameters
            value = (
                log_tails.sum() + len(exact) * np.log(precision / np.sqrt(2 * np.pi)) - squares / 2
            )
            gradient = mills @ censored - exact_gram @ parameters
            gradient[-1] += len(exact) / precision
            information = exact_gram + (censored.T * (mills * (mills + z))) @ censored
            information[-1, -1] += len(exact) / precision**2
            return value, gradient, information

        return log_likelihood
