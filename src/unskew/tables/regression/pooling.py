"""Pool estimates over imputations by Rubin's (1987) rules.

With m imputations, a mean variance U within them, and a variance B between them:

    total variance   T = U + (1 + 1/m) B
    lambda             = (1 + 1/m) B / T
    1 / df             = lambda² / (m - 1) + 1 / df_observed

df_observed is the small-sample correction of Barnard and Rubin (1999).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from unskew.results.regression import Coefficient


@dataclass(frozen=True, eq=False)
class ModelFit:
    """The estimates of one regression on one complete table."""

    names: list[str]
    coefficients: np.ndarray
    variances: np.ndarray
    df: float
    """The complete-data degrees of freedom."""
    n_units: int
    """The number of rows, or of clusters if there are any."""
    normal_intervals: bool = False
    """Whether its intervals, unpooled, use the normal distribution in place of Student's t."""
    dispersion: float = 1.0


def pool(fits: Sequence[ModelFit]) -> dict[str, Coefficient]:
    """Return each term's pooled estimate and 95% interval. A single fit gets its Wald interval."""
    first = fits[0]
    m = len(fits)
    coefficients = np.array([fit.coefficients for fit in fits])
    estimate = coefficients.mean(0)
    within = np.mean([fit.variances for fit in fits], 0)
    df_complete = min(fit.df for fit in fits)

    if m == 1:
        method = "Wald"
        total = within
        missing_information = np.zeros(len(estimate))
        if first.normal_intervals:
            df = np.full(len(estimate), np.inf)
        else:
            df = np.full(len(estimate), df_complete)
    else:
        method = f"Rubin's rules over {m} imputations"
        between = (1 + 1 / m) * coefficients.var(0, ddof=1)
        total = within + between
        # The bounds keep the degrees of freedom positive where either variance is zero.
        lambda_ = np.minimum(between / np.maximum(total, np.finfo(float).tiny), 1 - 1e-9)
        df_observed = (df_complete + 1) / (df_complete + 3) * df_complete * (1 - lambda_)
        df = 1 / (lambda_**2 / (m - 1) + 1 / df_observed)
        missing_information = lambda_ + (1 - lambda_) * 2 / (df + 3)

    standard_error = np.sqrt(total)
    half_width = stdtrit(df, 0.975) * standard_error
    p = 2 * stdtr(df, -np.abs(estimate) / np.maximum(standard_error, 1e-150))
    return {
        name: Coefficient(
            float(estimate[term]),
            float(estimate[term] - half_width[term]),
            float(estimate[term] + half_width[term]),
            method,
            first.n_units,
            standard_error=float(standard_error[term]),
            df=float(df[term]) if df[term] < np.inf else None,
            p=float(p[term]),
            missing_information=float(missing_information[term]),
        )
        for term, name in enumerate(first.names)
    }
