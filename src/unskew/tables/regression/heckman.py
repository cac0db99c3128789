"""Heckman's (1979) two-step selection model, for an outcome that is missing not at random.

A probit with covariates w models whether y is observed. In the rows where it is,

    E[y | x, observed] = x beta + rho sigma lambda(w gamma)

where lambda = pdf / cdf is the inverse Mills ratio, and rho correlates the two equations' errors.
"""

import re
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr
from statsmodels.discrete.discrete_model import Probit
from statsmodels.regression.linear_model import OLS

from unskew.errors import ConfigError
from unskew.results.regression import Regression
from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import design_matrix
from unskew.tables.formulas.formula import Formula, build_formula
from unskew.tables.regression.analysis_models import fit_model, quiet_statsmodels
from unskew.tables.regression.identifiability import require_finite, require_full_rank
from unskew.tables.regression.pooling import ModelFit, pool, pooled_covariance
from unskew.tables.regression.reporting import joint_tests

_MILLS_TERM = "inverse_mills_ratio"
_MIN_WALD_PER_INSTRUMENT = 10
"""Below this, the instruments count as weak (Staiger and Stock, 1997)."""


class _Equation(NamedTuple):
    """One fitted equation, in terms of design columns that were divided by `scales`."""

    names: list[str]
    design: np.ndarray
    scales: np.ndarray
    coefficients: np.ndarray
    covariance: np.ndarray

    def unscaled(self, n_rows: int) -> ModelFit:
        return ModelFit(
            names=self.names,
            coefficients=self.coefficients / self.scales,
            covariance=self.covariance / np.outer(self.scales, self.scales),
            df=np.inf,
            n_units=n_rows,
        )


def fit_heckman(study: Study, formula: Formula, selection: str) -> Regression:
    """Fit the model. The probit has the formula's terms, and the instruments in `selection`."""
    if formula.family != "linear" or formula.offset or study.groups is not None:
        raise ConfigError(
            "--selection is for a linear model of independent rows, with no offset and no --group."
        )
    if censored := study.limits.keys() & formula.variables:
        raise ConfigError(
            f"--selection cannot use the cells such as <5 in {study.format_columns(censored)}. "
            "Leave it out, and they are imputed beyond their limit."
        )
    # Commas outside brackets separate terms, as they do in other flags.
    added_terms = re.sub(r",(?![^(]*\))", " + ", selection.rpartition("~")[2])
    selection_formula = build_formula(f"{formula.text} + {added_terms}", study, "linear")
    instruments = [name for name in selection_formula.names if name not in formula.names]
    if not instruments:
        raise ConfigError(
            "--selection needs a column that affects being observed, and is not in the formula."
        )

    covariates = sorted(set(selection_formula.variables) - formula.outcome_variables)
    has_covariates = ~np.isnan(study.values[covariates]).any(0)
    study = study[has_covariates]
    outcome = formula.outcome.name
    observed = ~np.isnan(formula.outcome(study.values))
    if observed.all():
        raise ConfigError(
            f"{outcome} has no gaps, so there is no selection. If a value such as 0 stands for "
            "one, say so with --missing."
        )

    probit = _fit_selection_equation(selection_formula, study, observed)
    corrected, rho = _fit_outcome_equation(formula, study, observed, probit)

    fits = [corrected.unscaled(len(study))]
    warnings = []
    n_dropped = np.sum(~has_covariates)
    if n_dropped:
        warnings.append(f"{n_dropped:,} rows that lack a column besides {outcome} are left out.")
    if _are_weak(instruments, probit):
        warnings.append(
            f"The columns of --selection say little about whether {outcome} is observed, so the "
            "correction rests on the errors' being normal. Trust it little, and try --tipping."
        )
    method = (
        f"{outcome} is observed in {observed.sum():,} rows. Heckman's two-step model corrects for "
        f"their selection. It assumes normal errors, and that {', '.join(instruments)} affect only "
        f"whether {outcome} is observed. The errors of the two equations correlate by "
        f"{rho:.2f}; the term {_MILLS_TERM} tests whether they do at all."
    )
    return Regression(
        formula=formula.text,
        family="linear",
        outcome=outcome,
        rows=len(study),
        complete_rows=int(observed.sum()),
        draws=0,
        terms=pool(fits),
        covariance_rows=pooled_covariance(fits).tolist(),
        tests=joint_tests(formula, fits),
        complete_cases=pool([fit_model(formula, study, study.values)]),
        selection=pool([probit.unscaled(len(study))]),
        warnings=warnings,
        method=[method],
    )


def _fit_selection_equation(formula: Formula, study: Study, observed: np.ndarray) -> _Equation:
    """Step one: fit a probit for whether the outcome is observed."""
    w = design_matrix(formula.columns, study.values)
    scales = require_full_rank(w, formula.names)
    w = w / scales
    with quiet_statsmodels():
        fit = Probit(observed, w).fit(method="newton", disp=False, skip_hessian=True)
        covariance = np.linalg.pinv(-fit.model.hessian(fit.params), rcond=0, hermitian=True)
    response = f"whether {formula.outcome.name} is observed"
    require_finite(w, fit.params, covariance, formula.names, response)
    return _Equation(
        names=formula.names, design=w, scales=scales, coefficients=fit.params, covariance=covariance
    )


def _fit_outcome_equation(
    formula: Formula, study: Study, observed: np.ndarray, probit: _Equation
) -> tuple[_Equation, float]:
    """Step two: fit least squares with the inverse Mills ratio as a term. Also return rho."""
    w = probit.design[observed]
    index = w @ probit.coefficients
    # In logarithms, since the density and the distribution function both vanish in the tail.
    mills = np.exp(-(index**2) / 2 - log_ndtr(index)) / np.sqrt(2 * np.pi)

    names = [*formula.names, _MILLS_TERM]
    x = np.c_[design_matrix(formula.columns, study.values[:, observed]), mills]
    scales = require_full_rank(x, names)
    x = x / scales
    fit = OLS(formula.outcome(study.values)[observed], x).fit()

    # Selection multiplies a row's error variance by 1 - rho² delta.
    delta = mills * (mills + index)
    rho_sigma = fit.params[-1] / scales[-1]
    error_variance = np.mean(fit.resid**2) + rho_sigma**2 * delta.mean()
    rho = float(np.clip(rho_sigma / np.sqrt(error_variance), -1, 1))

    # Greene's (1981) covariance allows for that, and for the ratio's being an estimate.
    cross = (x.T * delta) @ w
    meat = (x.T * (1 - rho**2 * delta)) @ x + rho**2 * cross @ probit.covariance @ cross.T
    bread = fit.normalized_cov_params
    covariance = error_variance * bread @ meat @ bread
    equation = _Equation(
        names=names, design=x, scales=scales, coefficients=fit.params, covariance=covariance
    )
    return equation, rho


def _are_weak(instruments: list[str], probit: _Equation) -> bool:
    """Test the instruments' coefficients in the probit jointly, by a Wald statistic."""
    is_instrument = [name in instruments for name in probit.names]
    gamma = probit.coefficients[is_instrument]
    covariance = probit.covariance[is_instrument][:, is_instrument]
    wald = gamma @ np.linalg.solve(covariance, gamma)
    return bool(wald < _MIN_WALD_PER_INSTRUMENT * len(gamma))
