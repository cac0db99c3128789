"""Heckman's (1979) two-step model, for an outcome that is seen only in rows that select in."""

import re

import numpy as np
from scipy.special import log_ndtr
from statsmodels.discrete.discrete_model import Probit
from statsmodels.regression.linear_model import OLS

from unskew.errors import ConfigError
from unskew.results.regression import Regression
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula, formula_of, matrix
from unskew.tables.regression.analysis_models import (
    quiet_statsmodels,
    regress,
    require_finite,
    require_identified,
)
from unskew.tables.regression.pooling import Solution, pool

_MILLS = "inverse_mills_ratio"
_WEAK = 10
"""The usual bound on the Wald statistic of each excluded column, below which it is weak."""


def heckman(study: Study, formula: Formula, selection: str) -> Regression:
    """The probit for being observed has the formula's terms, and those of `selection`."""
    if formula.family != "linear" or formula.offset or study.groups is not None:
        raise ConfigError(
            "--selection is for a linear model of independent rows, with no offset and no --group."
        )
    added = re.sub(r",(?![^(]*\))", " + ", selection.rpartition("~")[2])  # A,B as other flags take
    wider = formula_of(f"{formula.text} + {added}", study, "linear")
    excluded = [name not in formula.names for name in wider.names]
    if not any(excluded):
        raise ConfigError(
            "--selection needs a column that affects being observed, and is not in the formula."
        )
    inputs = sorted(set(wider.needs) - formula.outcome_needs)
    usable = ~np.isnan(study.values[inputs]).any(0)
    study, outcome = study[usable], formula.outcome.name
    seen = ~np.isnan(formula.outcome(study.values))
    if seen.all():
        raise ConfigError(
            f"{outcome} has no gaps, so there is no selection. If a value such as 0 stands for "
            "one, say so with --missing."
        )

    w = matrix(wider.columns, study.values)
    w_units = require_identified(w, wider.names)
    with quiet_statsmodels():
        probit = Probit(seen, w := w / w_units).fit(method="newton", disp=False, skip_hessian=True)
        uncertainty = np.linalg.pinv(-probit.model.hessian(probit.params), rcond=0, hermitian=True)
    require_finite(w, probit.params, uncertainty, wider.names, f"whether {outcome} is observed")
    index = w[seen] @ probit.params
    mills = np.exp(-(index**2) / 2 - log_ndtr(index)) / np.sqrt(2 * np.pi)

    names, x = (
        [*formula.names, _MILLS],
        np.c_[matrix(formula.columns, study.values[:, seen]), mills],
    )
    units = require_identified(x, names)
    fit = OLS(formula.outcome(study.values)[seen], x := x / units).fit()
    # Selection narrows each row's errors by its own amount, and the ratio is itself an estimate.
    slope, narrowing = fit.params[-1] / units[-1], mills * (mills + index)
    variance = np.mean(fit.resid**2) + slope**2 * narrowing.mean()
    rho = float(np.clip(slope / np.sqrt(variance), -1, 1))
    link = (x.T * narrowing) @ w[seen]
    middle = (x.T * (1 - rho**2 * narrowing)) @ x + rho**2 * link @ uncertainty @ link.T
    covariance = variance * fit.normalized_cov_params @ middle @ fit.normalized_cov_params

    def terms(names: list[str], values: np.ndarray, of: np.ndarray, units: np.ndarray) -> Solution:
        return Solution(names, values / units, of.diagonal() / units**2, np.inf, len(study))

    warnings = []
    if left_out := np.sum(~usable):
        warnings.append(f"{left_out:,} rows that lack a column besides {outcome} are left out.")
    theirs = probit.params[excluded]
    if theirs @ np.linalg.solve(uncertainty[excluded][:, excluded], theirs) < _WEAK * len(theirs):
        warnings.append(
            f"The columns of --selection say little about whether {outcome} is observed, so the "
            "correction rests on the errors' being normal. Trust it little, and try --tipping."
        )
    instruments = ", ".join(name for name in wider.names if name not in formula.names)
    return Regression(
        formula=formula.text,
        family="linear",
        outcome=outcome,
        rows=len(study),
        complete_rows=int(seen.sum()),
        draws=0,
        terms=pool([terms(names, fit.params, covariance, units)]),
        complete_cases=pool([regress(formula, study, study.values)]),
        selection=pool([terms(wider.names, probit.params, uncertainty, w_units)]),
        warnings=warnings,
        method=[
            f"{outcome} is observed in {seen.sum():,} rows. Heckman's two-step model corrects for "
            f"their selection. It assumes normal errors, and that {instruments} affect only "
            f"whether {outcome} is observed. The errors of the two equations correlate by "
            f"{rho:.2f}; the term {_MILLS} tests whether they do at all."
        ],
    )
