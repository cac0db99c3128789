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
from unskew.tables.imputation.chains.imputations import Imputations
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


def fit_imputations(formula: Formula, imputations: Imputations) -> list[ModelFit]:
    """Fit the analysis model to every completed table."""
    return [
        fit_model(formula, imputations.study, imputations.completed(index))
        for index in range(imputations.n_imputations)
    ]


def fit_model(formula: Formula, study: Study, values: np.ndarray) -> ModelFit:
    """Fit to the rows of `values` (columns × rows) that have every variable of the formula.

    The covariance is a sandwich estimate if `has_robust_errors`.
    """
    is_complete = ~np.isnan(values[formula.variables]).any(0)
    if not is_complete.all():
        study = study[is_complete]
        values = values[:, is_complete]

    x = design_matrix(formula.columns, values)
    if formula.family == "cox" and len(x):
        # The baseline hazard absorbs whatever is constant.
        scales = require_full_rank(x - x.mean(0), formula.names)
    else:
        scales = require_full_rank(x, formula.names)
    x = x / scales  # for the conditioning of the solvers

    if study.weights is None:
        weights = np.ones(len(x))
    else:
        weights = study.weights / study.weights.mean()
    with quiet_statsmodels():
        mle = _maximise_likelihood(formula, x, values, weights)
    if formula.family != "linear":
        require_finite(
            x, mle.coefficients, mle.inverse_information, formula.names, formula.outcome.name
        )

    covariance = mle.inverse_information
    unscale = np.diag(1 / scales)
    fit = ModelFit(
        names=formula.names,
        coefficients=mle.coefficients,
        covariance=covariance * mle.dispersion,
        df=mle.df,
        n_units=len(x),
        normal_intervals=formula.family != "linear",
    )
    if has_robust_errors(formula, study):
        n_fitted = x.shape[1]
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
    return fit.transformed(formula.names, mle.coefficients / scales, unscale)


def has_robust_errors(formula: Formula, study: Study) -> bool:
    """Counts always have them, since few vary as little as Poisson counts do."""
    return study.groups is not None or study.weights is not None or formula.family == "poisson"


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
