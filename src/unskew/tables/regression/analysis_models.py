"""The analysis model on one complete table. statsmodels fits all but Cox's."""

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
from unskew.tables.formulas.formula import Formula, matrix
from unskew.tables.imputation.chains.draws import Draws
from unskew.tables.imputation.imputer import Imputer
from unskew.tables.regression.pooling import Solution


@dataclass(frozen=True)
class _Optimum:
    values: np.ndarray
    inverse_information: np.ndarray
    scores: np.ndarray
    """Each row's part of the gradient."""
    df: float
    dispersion: float = 1.0


def regress_each(imputer: Imputer, draws: Draws) -> list[Solution]:
    """Fit the analysis model to every completed table."""
    assert imputer.formula is not None
    tables = map(draws.completed, range(draws.count))
    return [regress(imputer.formula, imputer.study, completed) for completed in tables]


def regress(formula: Formula, study: Study, values: np.ndarray) -> Solution:
    """Fit to the rows of `values` that have every column of the formula.

    Errors are sandwich estimates if the study has groups or weights.
    """
    rows = ~np.isnan(values[formula.needs]).any(0)
    if not rows.all():
        study, values = study[rows], values[:, rows]
    x = matrix(formula.columns, values)
    # A Cox model's baseline hazard takes up whatever is constant.
    is_cox = formula.family == "cox" and len(x)
    units = require_identified(x - x.mean(0) if is_cox else x, formula.names)
    x = x / units
    weights = np.ones(len(x)) if study.weights is None else study.weights / study.weights.mean()
    with quiet_statsmodels():
        optimum = _solve(formula, x, values, weights)
    if formula.family != "linear":
        require_finite(
            x, optimum.values, optimum.inverse_information, formula.names, formula.outcome.name
        )
    covariance, df, count = optimum.inverse_information, optimum.df, len(x)
    sandwich = study.groups is not None or study.weights is not None
    if sandwich:
        scores = optimum.scores
        if study.groups is not None:
            scores = np.stack([np.bincount(study.groups, column) for column in scores.T], 1)
        if (count := len(scores)) < 2:
            raise DataError("All rows are in one group. Clustered errors need several.")
        factor = count / (count - 1)
        if formula.family != "cox":
            factor *= (len(x) - 1) / (len(x) - x.shape[1])
        covariance, df = factor * covariance @ scores.T @ scores @ covariance, min(df, count - 1)
    elif formula.family == "linear":
        covariance = covariance * optimum.dispersion
    variances = covariance.diagonal() / units**2
    normal = formula.family != "linear" and not sandwich
    values = optimum.values / units
    return Solution(formula.names, values, variances, df, count, normal, optimum.dispersion)


def _solve(formula: Formula, x: np.ndarray, values: np.ndarray, weights: np.ndarray) -> _Optimum:
    y, df = formula.outcome(values), len(x) - x.shape[1]
    offset = formula.offset(values) if formula.offset else np.zeros(len(x))
    if not np.isfinite(y + offset).all() or not (y.any() if formula.time else np.ptp(y)):
        raise DataError(f"{formula.outcome.name} is constant or undefined in the rows analysed.")
    if formula.time is not None:
        strata = formula.strata(values) if formula.strata else np.zeros(len(x))
        sets = RiskSets(formula.time(values), y, weights, strata)
        beta = sets.fit(x, offset)
        eta = x @ beta + offset
        inverse = np.linalg.pinv(sets.derivatives(x, eta)[2], rcond=0, hermitian=True)
        return _Optimum(beta, inverse, sets.scores(x, eta), max(y.sum() - x.shape[1], 1))
    if formula.family == "linear":
        fit = WLS(y - offset, x, weights).fit()
        residuals, dispersion = fit.resid, fit.scale
    else:
        family = families.Binomial() if formula.family == "logistic" else families.Poisson()
        fit = GLM(y, x, family, offset=offset, var_weights=weights).fit(tol=1e-10)
        residuals, dispersion = fit.resid_response, fit.pearson_chi2 / df
    scores = x * (weights * residuals)[:, None]
    return _Optimum(fit.params, fit.normalized_cov_params, scores, df, dispersion)


@contextmanager
def quiet_statsmodels() -> Iterator[None]:
    """Its warnings name no term. `require_identified` and `require_finite` do."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def require_identified(x: np.ndarray, names: list[str]) -> np.ndarray:
    """Refuse terms that cannot be told apart, and give each one's root mean square."""
    if len(x) <= x.shape[1]:
        raise DataError(f"{len(x)} rows are too few for {x.shape[1]} terms. Use fewer terms.")
    if not (finite := np.isfinite(x).all(0)).all():
        raise DataError(f"{names[finite.argmin()]} is undefined for some imputed values.")
    units = np.sqrt(np.mean(x**2, 0))
    new = np.abs(np.diag(np.linalg.qr(x / np.where(units, units, 1), "r"))) / np.sqrt(len(x))
    if (repeats := new < 1e-9).any():
        raise DataError(
            f"{names[repeats.argmax()]} is constant, or follows from the terms before it, in the "
            "rows analysed. Leave it out of the formula."
        )
    return units


def require_finite(
    x: np.ndarray, beta: np.ndarray, covariance: np.ndarray, names: list[str], outcome: str
) -> None:
    """Refuse a likelihood that has no maximum, and name the term that runs away."""
    spread = x.std(0)
    looseness = np.sqrt(np.abs(covariance.diagonal())) * spread
    if np.ptp(x @ beta) < 12 or looseness.max() < 50:
        return
    culprit = np.nan_to_num(np.abs(beta) * spread * (looseness >= 50)).argmax()
    raise _separation(names[culprit], outcome)


def require_overlap(formula: Formula, study: Study) -> None:
    """Refuse a term that separates the observed outcomes. Imputation would only hide that."""
    if formula.family != "logistic" or "Intercept" not in formula.names:
        return
    outcome = formula.outcome(study.values)
    for term in formula.columns[1:]:
        x = term(study.values)
        no, yes = (x[(outcome == value) & ~np.isnan(x)] for value in (0, 1))
        varies = len(no) and len(yes) and np.ptp(np.r_[no, yes])
        if varies and (no.max() <= yes.min() or yes.max() <= no.min()):
            raise _separation(term.name, formula.outcome.name)


def _separation(term: str, outcome: str) -> DataError:
    return DataError(
        f"Perfect separation: {term} predicts {outcome} without error in some rows, so it has no "
        "finite estimate. Leave it out, or merge its categories."
    )
