"""Pool estimates over imputations by Rubin's (1987) rules.

With m imputations, a mean variance U within them, and a variance B between them:

    total variance   T = U + (1 + 1/m) B
    lambda             = (1 + 1/m) B / T
    1 / df             = lambda² / (m - 1) + 1 / df_observed

df_observed is the small-sample correction of Barnard and Rubin (1999). It takes gaps to cost whole
units, but gaps within a few clusters cost no cluster. There Satterthwaite's rule for the sum T
stands in, up to the complete data's degrees of freedom.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from unskew.results.coefficient import Coefficient
from unskew.results.regression import JointTest


@dataclass(frozen=True, eq=False)
class ModelFit:
    """The estimates of one regression on one complete table."""

    names: list[str]
    coefficients: np.ndarray
    covariance: np.ndarray
    df: float
    """The complete-data degrees of freedom."""
    n_units: int
    """The number of rows, or of clusters if there are any."""
    normal_intervals: bool = False
    """Whether its intervals, unpooled, use the normal distribution in place of Student's t."""
    contrast_df: Callable[[np.ndarray], np.ndarray] | None = None
    """With few clusters, the degrees of freedom of each row of contrasts × coefficients."""

    @property
    def term_df(self) -> np.ndarray:
        """Each coefficient's complete-data degrees of freedom."""
        if self.contrast_df is None:
            return np.full(len(self.names), self.df)
        return self.contrast_df(np.eye(len(self.names)))

    def transformed(self, names: list[str], values: np.ndarray, jacobian: np.ndarray) -> "ModelFit":
        """Return the fit of functions of the coefficients, by the delta method."""
        covariance = jacobian @ self.covariance @ jacobian.T
        fit = replace(self, names=names, coefficients=values, covariance=covariance)
        contrast_df = self.contrast_df
        if contrast_df is None:
            return fit
        return replace(fit, contrast_df=lambda contrasts: contrast_df(contrasts @ jacobian))


def pool(fits: Sequence[ModelFit]) -> dict[str, Coefficient]:
    """Return each term's pooled estimate and 95% interval. A single fit gets its Wald interval."""
    first = fits[0]
    m = len(fits)
    coefficients = np.array([fit.coefficients for fit in fits])
    estimate = coefficients.mean(0)
    within = np.mean([fit.covariance.diagonal() for fit in fits], 0)
    df_complete = np.min([fit.term_df for fit in fits], 0)

    if m == 1:
        method = "Wald"
        total = within
        missing_information = np.zeros(len(estimate))
        if first.normal_intervals:
            df = np.full(len(estimate), np.inf)
        else:
            df = df_complete
    else:
        method = f"Rubin's rules over {m} imputations"
        between = (1 + 1 / m) * coefficients.var(0, ddof=1)
        total = within + between
        # The bounds keep the degrees of freedom positive where either variance is zero.
        lambda_ = np.minimum(between / np.maximum(total, np.finfo(float).tiny), 1 - 1e-9)
        df_observed = (df_complete + 1) / (df_complete + 3) * df_complete * (1 - lambda_)
        df = 1 / (lambda_**2 / (m - 1) + 1 / df_observed)
        if first.contrast_df is not None:
            df = 1 / (lambda_**2 / (m - 1) + (1 - lambda_) ** 2 / df_complete)
            df = np.minimum(df, df_complete)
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


def pooled_covariance(fits: Sequence[ModelFit]) -> np.ndarray:
    """Return the total covariance T of the pooled coefficients."""
    within, between = _covariances(fits)
    return within + between


def joint_test(fits: Sequence[ModelFit], columns: list[int]) -> JointTest | None:
    """Test that k coefficients Q are all zero, by D1 (Li, Raghunathan and Rubin, 1991).

        r = (1 + 1/m) tr(B U⁻¹) / k        F = Q' U⁻¹ Q / (k (1 + r))

    A single fit gets its Wald test. Return None if there are too few clusters for any test.
    """
    k = len(columns)
    block = np.ix_(columns, columns)
    within, between = (covariance[block] for covariance in _covariances(fits))
    sd = np.sqrt(within.diagonal())
    if not sd.all() or np.linalg.matrix_rank(within / np.outer(sd, sd), 1e-10) < k:
        return None
    estimate = np.mean([fit.coefficients[columns] for fit in fits], 0)
    r = float(np.trace(np.linalg.solve(within, between))) / k
    statistic = float(estimate @ np.linalg.solve(within, estimate)) / (k * (1 + r))

    df = float(min(fit.term_df[columns].mean() for fit in fits))
    if fits[0].contrast_df is not None:
        # A covariance from few clusters makes it Hotelling's T² (Tipton and Pustejovsky, 2015).
        statistic *= (df - k + 1) / df
        df -= k - 1
        if df <= 0:
            return None
    if len(fits) > 1:
        df = _d1_df(k, len(fits), r, df)
    elif fits[0].normal_intervals:
        return JointTest(statistic=statistic, df1=k, df2=None, p=float(chdtrc(k, k * statistic)))
    return JointTest(statistic=statistic, df1=k, df2=df, p=float(fdtrc(k, df, statistic)))


def _covariances(fits: Sequence[ModelFit]) -> tuple[np.ndarray, np.ndarray]:
    """Return U, and (1 + 1/m) B."""
    m = len(fits)
    within = np.mean([fit.covariance for fit in fits], 0)
    coefficients = np.array([fit.coefficients for fit in fits])
    deviations = coefficients - coefficients.mean(0)
    return within, (1 + 1 / m) * deviations.T @ deviations / max(m - 1, 1)


def _d1_df(k: int, m: int, r: float, df_complete: float) -> float:
    """Return the denominator's degrees of freedom by Reiter (2007), as mice does."""
    t = k * (m - 1)
    df_star = df_complete * (df_complete + 1) / (df_complete + 3)
    if t > 4:
        a = r * t / (t - 2)
        c1 = df_star - 2 * (1 + a)
        c2 = df_star - 4 * (1 + a)
        if c2 > 0:
            parts = (
                c1 / ((1 + a) ** 2 * c2)
                + 8 * c1 / ((1 + a) * c2**2)
                + 4 / ((1 + a) * c2)
                + 4 / (c2 * c1)
                + 16 * c1 / c2**3
                + 8 / c2**2
            )
            return 4 + 1 / (1 / c2 + a**2 * parts / (t - 4))
    # His expansion fails with few draws or few clusters. Barnard and Rubin's rule stands in.
    lambda_ = r / (1 + r)
    return 1 / (lambda_**2 / t + 1 / (df_star * (1 - lambda_)))
