"""Refuse a regression with collinear terms or perfect separation, and name the term at fault."""

import numpy as np

from unskew.errors import DataError
from unskew.tables.data.study import Study
from unskew.tables.formulas.formula import Formula

# Under separation the optimiser stops with a wide linear predictor and a huge standard error.
_DIVERGENT_PREDICTOR_RANGE = 12
_DIVERGENT_STANDARD_ERROR = 50
"""Of a coefficient per standard deviation of its term."""


def require_full_rank(x: np.ndarray, names: list[str]) -> np.ndarray:
    """Refuse a design matrix with collinear columns. Return each column's root mean square."""
    n_rows, n_terms = x.shape
    if n_rows <= n_terms:
        raise DataError(f"{n_rows} rows are too few for {n_terms} terms. Use fewer terms.")
    is_finite = np.isfinite(x).all(0)
    if not is_finite.all():
        raise DataError(f"{names[is_finite.argmin()]} is undefined for some imputed values.")

    scales = np.sqrt(np.mean(x**2, 0))
    # The diagonal of R is the length of each column's residual on the columns before it.
    r = np.linalg.qr(x / np.where(scales, scales, 1), "r")
    is_aliased = np.abs(np.diag(r)) / np.sqrt(n_rows) < 1e-9
    if is_aliased.any():
        raise DataError(
            f"{names[is_aliased.argmax()]} is constant, or follows from the terms before it, in "
            "the rows analysed. Leave it out of the formula."
        )
    return scales


def require_finite(
    x: np.ndarray, beta: np.ndarray, covariance: np.ndarray, names: list[str], outcome: str
) -> None:
    """Refuse a fit whose likelihood has no maximum, and name the coefficient that diverges."""
    sd = x.std(0)
    standard_errors = np.sqrt(np.abs(covariance.diagonal())) * sd
    if np.ptp(x @ beta) < _DIVERGENT_PREDICTOR_RANGE:
        return
    if standard_errors.max() < _DIVERGENT_STANDARD_ERROR:
        return
    diverges = standard_errors >= _DIVERGENT_STANDARD_ERROR
    largest = np.nan_to_num(np.abs(beta) * sd * diverges).argmax()
    raise _separation_error(names[largest], outcome)


def require_overlap(formula: Formula, study: Study) -> None:
    """Refuse a term that separates the observed outcomes. Imputation would only hide that."""
    if formula.family != "logistic" or "Intercept" not in formula.names:
        return
    outcome = formula.outcome(study.values)
    for term in formula.columns[1:]:
        x = term(study.values)
        controls = x[(outcome == 0) & ~np.isnan(x)]
        cases = x[(outcome == 1) & ~np.isnan(x)]
        if not len(controls) or not len(cases) or not np.ptp(np.r_[controls, cases]):
            continue
        if controls.max() <= cases.min() or cases.max() <= controls.min():
            raise _separation_error(term.name, formula.outcome.name)


def _separation_error(term: str, outcome: str) -> DataError:
    return DataError(
        f"Perfect separation: {term} predicts {outcome} without error in some rows, so it has no "
        "finite estimate. Leave it out, or merge its categories."
    )
