"""Fit the analysis model to a complete table: linear, logistic, Poisson or Cox regression."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import WLS

from unskew.errors import DataError
from unskew.stats.cox import RiskSets
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import design_matrix
from unskew.tables.formulas.formula import Formula
from unskew.tables.regression.identifiability import require_finite, require_full_rank
from unskew.tables.regression.pooling import ModelFit
from unskew.tables.regression.sandwich import sandwich


@dataclass(frozen=True, kw_only=True)
class _MaximumLikelihood:
    """A maximum of the likelihood, with what either kind of covariance is computed from."""

    coefficients: np.ndarray
    inverse_information: np.ndarray
    scores: np.ndarray
    """Rows × terms: each row's part of the gradient."""
    root_information: np.ndarray
    """Rows × terms, whose cross product is the information. It gives the rows' leverages."""
    df: float
    dispersion: float = 1.0


@dataclass(frozen=True)
class Solution:
    """A fit on terms that were scaled, for the conditioning of the solvers."""

    mle: _MaximumLikelihood
    scales: np.ndarray
    is_analysed: np.ndarray

    @property
    def coefficients(self) -> np.ndarray:
        return np.asarray(self.mle.coefficients / self.scales)

    @property
    def influence(self) -> np.ndarray:
        """All rows × terms: how far each row moves the coefficients, to first order."""
        influence = np.zeros((len(self.is_analysed), len(self.scales)))
        influence[self.is_analysed] = self.mle.scores @ (self.mle.inverse_information / self.scales)
        return influence

    @property
    def leverages(self) -> np.ndarray:
        root = self.mle.root_information
        leverages = np.zeros(len(self.is_analysed))
        leverages[self.is_analysed] = np.sum((root @ self.mle.inverse_information) * root, 1)
        return leverages


def fit_model(formula: Formula, study: Study, values: np.ndarray) -> ModelFit:
    """Fit to the rows of `values` (columns × rows) that have every variable of the formula.

    The covariance is a sandwich estimate if `has_robust_errors`.
    """
    solution = solve(formula, values, study.weights)
    mle = solution.mle
    covariance = mle.inverse_information
    fit = ModelFit(
        names=formula.names,
        coefficients=mle.coefficients,
        covariance=covariance * mle.dispersion,
        df=mle.df,
        n_units=len(mle.scores),
        normal_intervals=formula.family != "linear",
    )
    if study.strata is not None:
        # The rows that are left out stay in the design, as for any subpopulation.
        design = study.survey_design
        return replace(
            fit,
            coefficients=solution.coefficients,
            covariance=design.covariance(solution.influence),
            df=min(mle.df, design.df),
            n_units=design.n_clusters,
            normal_intervals=False,
        )
    if has_robust_errors(formula, study):
        if not solution.is_analysed.all():
            study = study[solution.is_analysed]
        n_fitted = len(formula.names)
        if formula.family == "cox":
            n_fitted = 1
        robust = sandwich(mle.scores, mle.root_information, study.groups, n_fitted)
        fit = replace(
            fit,
            covariance=covariance @ robust.meat @ covariance,
            df=min(mle.df, robust.n_clusters - 1),
            n_units=robust.n_clusters,
            normal_intervals=False,
            contrast_df=robust.contrast_df,
        )
    return fit.transformed(formula.names, solution.coefficients, np.diag(1 / solution.scales))


def solve(formula: Formula, values: np.ndarray, weights: np.ndarray | None) -> Solution:
    """Maximise the weighted likelihood of the rows that have every variable of the formula."""
    is_analysed = ~np.isnan(values[formula.variables]).any(0)
    if weights is None:
        weights = np.ones(len(is_analysed))
    if not is_analysed.all():
        values = values[:, is_analysed]
        weights = weights[is_analysed]

    x = design_matrix(formula.columns, values)
    if formula.family == "cox" and len(x):
        # The baseline hazard absorbs whatever is constant.
        scales = require_full_rank(x - x.mean(0), formula.names)
    else:
        scales = require_full_rank(x, formula.names)
    x /= scales

    with quiet_statsmodels():
        mle = _maximise_likelihood(formula, x, values, weights / weights.mean())
    if formula.family != "linear":
        require_finite(
            x, mle.coefficients, mle.inverse_information, formula.names, formula.outcome.name
        )
    return Solution(mle, scales, is_analysed)


def has_robust_errors(formula: Formula, study: Study) -> bool:
    """Counts always have them, since few vary as little as Poisson counts do."""
    is_survey = any(part is not None for part in (study.groups, study.weights, study.strata))
    return is_survey or formula.family == "poisson"


@contextmanager
def quiet_statsmodels() -> Iterator[None]:
    """Silence statsmodels' warnings, which name no term. The `require_` checks replace them."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def _maximise_likelihood(
    formula: Formula, x: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> _MaximumLikelihood:
    y = formula.outcome(values)
    offset = formula.offset_values(values)
    if formula.time is None:
        is_informative = bool(np.ptp(y))
    else:
        is_informative = bool(y.any())  # every row of a Cox model may have the event
    if not np.isfinite(y + offset).all() or not is_informative:
        raise DataError(f"{formula.outcome.name} is constant or undefined in the rows analysed.")

    if formula.time is not None:
        risk_sets = RiskSets(formula.time(values), y, weights, formula.strata_values(values))
        beta = risk_sets.fit(x, offset)
        eta = x @ beta + offset
        _, _, information = risk_sets.derivatives(x, eta)
        # As in the equivalent Poisson model, a row informs by its expected number of events.
        expected = weights * risk_sets.cumulative_hazard(eta).clip(0)
        centred = x - np.average(x, 0, expected)
        return _MaximumLikelihood(
            coefficients=beta,
            inverse_information=np.linalg.pinv(information, rcond=0, hermitian=True),
            scores=risk_sets.score_residuals(x, eta),
            root_information=centred * np.sqrt(expected)[:, None],
            df=max(y.sum() - x.shape[1], 1),  # events, and not rows, carry the information
        )

    df = len(x) - x.shape[1]
    if formula.family == "linear":
        fit = WLS(y - offset, x, weights).fit()
        residuals = fit.resid
        dispersion = fit.scale
        working_weights = weights
    else:
        family = {"logistic": families.Binomial, "poisson": families.Poisson}[formula.family]
        fit = GLM(y, x, family(), offset=offset, var_weights=weights).fit(tol=1e-10)
        residuals = fit.resid_response
        dispersion = 1.0
        working_weights = weights * fit.family.variance(fit.mu)
    return _MaximumLikelihood(
        coefficients=fit.params,
        inverse_information=fit.normalized_cov_params,
        scores=x * (weights * residuals)[:, None],
        root_information=x * np.sqrt(working_weights)[:, None],
        df=df,
        dispersion=dispersion,
    )
