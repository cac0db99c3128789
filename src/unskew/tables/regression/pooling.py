"""Rubin's rules, with the small-sample degrees of freedom of Barnard and Rubin (1999)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from unskew.results.regression import Coefficient


@dataclass(frozen=True, eq=False)
class Solution:
    """One regression on one complete table."""

    names: list[str]
    values: np.ndarray
    variances: np.ndarray
    df: float
    units: int
    """The rows, or the clusters if there are any."""
    normal: bool = False
    """Whether its own intervals go by the normal distribution, as a likelihood's do."""
    dispersion: float = 1.0


def pool(fits: Sequence[Solution]) -> dict[str, Coefficient]:
    """One estimate for each term. A single fit gets its ordinary interval."""
    first, draws, complete_df = fits[0], len(fits), min(fit.df for fit in fits)
    values = np.array([fit.values for fit in fits])
    mean, total = values.mean(0), np.mean([fit.variances for fit in fits], 0)
    df = np.full(len(mean), np.inf if first.normal else complete_df)
    information, how = np.zeros(len(mean)), "Wald"
    if draws > 1:
        added = (1 + 1 / draws) * values.var(0, ddof=1)
        total = total + added
        share = np.minimum(added / np.maximum(total, np.finfo(float).tiny), 1 - 1e-9)
        observed_df = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
        df = 1 / (share**2 / (draws - 1) + 1 / observed_df)
        information = share + (1 - share) * 2 / (df + 3)
        how = f"Rubin's rules over {draws} imputations"
    errors = np.sqrt(total)
    reach = stdtrit(df, 0.975) * errors
    p = 2 * stdtr(df, -np.abs(mean) / np.maximum(errors, 1e-150))
    rows = np.c_[mean, mean - reach, mean + reach, errors, df, p, information].tolist()
    return {
        name: Coefficient(
            value, low, high, how, first.units, error, own if own < np.inf else None, own_p, lost
        )
        for name, (value, low, high, error, own, own_p, lost) in zip(first.names, rows, strict=True)
    }
