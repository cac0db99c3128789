"""Fit the analysis model to a complete table: linear, logistic, Poisson or Cox regression."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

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


@dataclass(frozen=True, kw_only=True)
class _MaximumLikelihood:
    """A maximum of the likelihood, with what either kind of covariance is computed from."""

    coefficients: np.ndarray
    inverse_information: np.ndarray
    scores: np.ndarray
    """Rows × terms: each row's part of the gradient."""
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

    The variances are sandwich estimates if the study has clusters or weights.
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

    is_robust = study.groups is not None or study.weights is not None
    covariance = mle.inverse_information
    df = mle.df
    n_units = len(x)
    if is_robust:
        covariance, n_units = _sandwich_covariance(mle, formula, study.groups)
        df = min(df, n_units - 1)
    elif formula.family == "linear":
        covariance = covariance * mle.dispersion
    return ModelFit(
        names=formula.names,
        coefficients=mle.coefficients / scales,
        variances=covariance.diagonal() / scales**2,
        df=df,
        n_units=n_units,
        normal_intervals=formula.family != "linear" and not is_robust,
        dispersion=mle.dispersion,
    )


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
        return _MaximumLikelihood(
            coefficients=beta,
            inverse_information=np.linalg.pinv(information, rcond=0, hermitian=True),
            scores=risk_sets.score_residuals(x, eta),
            df=max(y.sum() - x.shape[1], 1),  # events, and not rows, carry the information
        )

    df = len(x) - x.shape[1]
    if formula.family == "linear":
        fit = WLS(y - offset, x, weights).fit()
        residuals = fit.resid
        dispersion = fit.scale
    else:
        family = {"logistic": families.Binomial, "poisson": families.Poisson}[formula.family]
        fit = GLM(y, x, family(), offset=offset, var_weights=weights).fit(tol=1e-10)
        residuals = fit.resid_response
        dispersion = fit.pearson_chi2 / df
    return _MaximumLikelihood(
        coefficients=fit.params,
        inverse_information=fit.normalized_cov_params,
        scores=x * (weights * residuals)[:, None],
        df=df,
        dispersion=dispersion,
    )


def _sandwich_covariance(
    mle: _MaximumLikelihood, formula: Formula, groups: np.ndarray | None
) -> tuple[np.ndarray, int]:
    """Return the cluster-robust covariance (Liang and Zeger, 1986), and the number of clusters.

    Without `groups`, every row is a cluster.
    """
    scores = mle.scores
    n_rows, n_terms = scores.shape
    if groups is not None:
        scores = np.stack([np.bincount(groups, column) for column in scores.T], 1)
    n_clusters = len(scores)
    if n_clusters < 2:
        raise DataError("All rows are in one group. Clustered errors need several.")

    correction = n_clusters / (n_clusters - 1)  # for small samples
    if formula.family != "cox":
        correction *= (n_rows - 1) / (n_rows - n_terms)
    bread = mle.inverse_information
    return correction * bread @ scores.T @ scores @ bread, n_clusters
