"""Substantive-model-compatible fully conditional specification (Bartlett et al., 2015).

If the analysis has `x:z`, or `x**2`, or a hazard, no regression of x on the outcome agrees with
it, and the pooled estimate shrinks. So x is imputed from

    f(x | y, z) ∝ f(y | x, z) f(x | z)

The chain proposes values from the covariate model f(x | z). This module weights them by the
substantive model f(y | x, z).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from unskew.stats.cox import RiskSets
from unskew.tables.imputation.chains import posteriors
from unskew.tables.imputation.chains.imputation_model import ImputationModel, OutcomeModel

_MAX_ETA_CHANGE = 60
"""Keeps exp() finite for a wild candidate."""


class _Data(NamedTuple):
    """The current completed data of the substantive model."""

    x: np.ndarray
    y: np.ndarray
    offset: np.ndarray
    predictors: np.ndarray
    """The positions of the columns of `x` among all predictors."""
    rows: np.ndarray
    """The rows that are being imputed."""


class _ParameterDraw(NamedTuple):
    """Drawn coefficients, and the likelihood under them."""

    beta: np.ndarray
    log_likelihood: Callable[[np.ndarray], np.ndarray]
    """Maps changes in the linear predictor, as rows × candidates, to log likelihoods."""


class SubstantiveModel:
    """The analysis model within one chain. Each fit starts from the previous one's mode."""

    def __init__(self, model: ImputationModel, outcome_model: OutcomeModel) -> None:
        self.model = model
        self.formula = outcome_model.formula
        self.predictors = outcome_model.predictors
        self.overdispersion = 0.0
        self.modes = np.zeros(len(model.predictors))

    def log_likelihood(
        self,
        design: np.ndarray,
        values: np.ndarray,
        column: int,
        candidates: np.ndarray,
        random: Generator,
    ) -> np.ndarray:
        """Return the outcome's log likelihood for each candidate, under newly drawn parameters.

        `candidates` and the result are the column's missing rows × candidate values.
        """
        predictors = self.model.predictors
        rows = np.flatnonzero(self.model.study.gaps[column])
        # The column's own missingness indicator would absorb its delta.
        used = self.predictors[self.predictors != predictors.indicator_index.get(column, -1)]
        offset = self.formula.offset
        read = {other for index in used for other in predictors.row_variables[index]}
        read.update(self.formula.variables)
        if column not in read:
            return np.zeros(candidates.shape)
        draw = self._draw_parameters(design, values, used, rows, random)

        current_values = {other: values[other, rows, None] for other in read}
        candidate_values = current_values | {column: candidates}
        eta_change = np.zeros(candidates.shape)
        if offset is not None and self.formula.family != "linear":
            change = offset(candidate_values) - offset(current_values)
            eta_change += np.nan_to_num(change, nan=-_MAX_ETA_CHANGE)
        for coefficient, index in zip(draw.beta, used, strict=True):
            if column in predictors.row_variables[index]:
                current = design[rows, index, None]
                eta_change += coefficient * (predictors.evaluate(index, candidate_values) - current)
        return draw.log_likelihood(eta_change.clip(-_MAX_ETA_CHANGE, _MAX_ETA_CHANGE))

    def _draw_parameters(
        self,
        design: np.ndarray,
        values: np.ndarray,
        used: np.ndarray,
        rows: np.ndarray,
        random: Generator,
    ) -> _ParameterDraw:
        formula = self.formula
        y = formula.outcome(values)
        data = _Data(
            x=design.take(used, 1),
            y=np.where(np.isfinite(y), y, 0),
            offset=np.nan_to_num(formula.offset_values(values)),
            predictors=used,
            rows=rows,
        )
        if formula.family == "linear":
            return self._draw_linear(data, random)
        if formula.family == "logistic":
            return self._draw_logistic(data, random)
        if formula.time is None:
            return self._draw_poisson(data, random)
        weights = np.ones(len(y))
        risk_sets = RiskSets(formula.time(values), data.y, weights, formula.strata_values(values))
        return self._draw_cox(data, risk_sets, random)

    def _draw_linear(self, data: _Data, random: Generator) -> _ParameterDraw:
        response = data.y - data.offset
        xy = np.c_[data.x, (response - np.mean(response)) / np.std(response)]
        _, beta, sigma = posteriors.draw_linear(xy.T @ xy, random)
        residuals = (xy[data.rows, -1] - data.x[data.rows] @ beta)[:, None]
        return _ParameterDraw(beta, lambda change: -(((residuals - change) / sigma) ** 2) / 2)

    def _draw_logistic(self, data: _Data, random: Generator) -> _ParameterDraw:
        likelihood = posteriors.logistic_likelihood(data.x, data.y, data.offset)
        beta = self._draw_laplace(likelihood, data.predictors, random)
        y = data.y[data.rows, None]
        eta = (data.x @ beta + data.offset)[data.rows, None]
        return _ParameterDraw(beta, lambda change: y * change - np.logaddexp(0, eta + change))

    def _draw_poisson(self, data: _Data, random: Generator) -> _ParameterDraw:
        # With the overall rate in the offset, the prior does not pull on the intercept.
        offset = data.offset + np.log(data.y.sum() / np.exp(data.offset).sum())
        likelihood = posteriors.count_likelihood(data.x, data.y, offset, self.overdispersion)
        beta = self._draw_laplace(likelihood, data.predictors, random)

        # Overdispersed counts say less about each row. Their alpha is estimated by moments.
        fitted = np.exp(data.x @ self.modes[data.predictors] + offset)
        excess = ((data.y - fitted) ** 2 - fitted) / (1 + self.overdispersion * fitted) ** 2
        scale = (fitted / (1 + self.overdispersion * fitted)) ** 2
        self.overdispersion = max(0.0, excess.sum() / scale.sum())
        return self._count_draw(beta, data, np.exp(data.x @ beta + offset))

    def _draw_cox(self, data: _Data, risk_sets: RiskSets, random: Generator) -> _ParameterDraw:
        def likelihood(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            return risk_sets.derivatives(data.x, data.x @ beta + data.offset)

        beta = self._draw_laplace(likelihood, data.predictors, random)
        # Given the baseline hazard, a row's likelihood is that of a Poisson count of 0 or 1.
        expected = risk_sets.cumulative_hazard(data.x @ beta + data.offset)
        return self._count_draw(beta, data, expected)

    def _count_draw(self, beta: np.ndarray, data: _Data, expected: np.ndarray) -> _ParameterDraw:
        """Pair `beta` with the likelihood of counts that have the means `expected`."""
        y = data.y[data.rows, None]
        eta = np.log(expected[data.rows, None].clip(1e-300))
        return _ParameterDraw(
            beta, lambda change: posteriors.count_log_density(y, eta + change, self.overdispersion)
        )

    def _draw_laplace(
        self,
        likelihood: posteriors.LogLikelihood,
        predictors: np.ndarray,
        random: Generator,
    ) -> np.ndarray:
        mode, beta = posteriors.draw_laplace(likelihood, self.modes[predictors], random)
        self.modes[predictors] = mode
        return beta
