"""Tests of whether a batch of rows is like earlier ones, allowing for clusters."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import rel_entr

SIGNIFICANT_Z = 4.0
"""A batch faces dozens of tests a day, and chance should fail none of them in years."""


def binomial_z(rate: float, expected: float, size: float) -> float:
    """Return the root of the likelihood ratio statistic, which holds even at a rate of 0."""
    expected = float(np.clip(expected, 1e-6, 1 - 1e-6))
    divergence = rel_entr(rate, expected) + rel_entr(1 - rate, 1 - expected)
    return float(np.sqrt(2 * size * max(divergence, 0)))


def robust_deviation(values: np.ndarray) -> float:
    """Estimate a standard deviation from the median absolute deviation, ignoring outliers."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))))


def intraclass_correlation(values: np.ndarray, clusters: np.ndarray) -> float:
    """The correlation between two rows of one cluster, by the method of moments."""
    codes = pd.factorize(clusters)[0]
    sizes = np.bincount(codes).astype(float)
    pairs = sizes @ (sizes - 1)
    if pairs == 0 or values.var() == 0:
        return 0.0
    residuals = values - values.mean()
    cross_products = np.square(np.bincount(codes, residuals)).sum() - residuals @ residuals
    return float(np.clip(cross_products / (pairs * values.var()), 0, 1))


def effective_size(clusters: np.ndarray, correlation: float) -> float:
    """The number of independent rows that would give as precise a mean (Kish's design effect)."""
    sizes = np.bincount(pd.factorize(clusters)[0]).astype(float)
    size_of_a_rows_cluster = sizes @ sizes / sizes.sum()
    return float(sizes.sum() / (1 + (size_of_a_rows_cluster - 1) * correlation))


@dataclass(frozen=True)
class Correlation:
    """A correlation coefficient with its standard error."""

    value: float
    standard_error: float

    def pooled_with(self, earlier: "Correlation") -> "Correlation":
        """Return the precision-weighted mean. `earlier` counts half, so that old batches fade."""
        precisions = np.array([self.standard_error**-2, 0.5 * earlier.standard_error**-2])
        value = precisions @ [self.value, earlier.value] / precisions.sum()
        return Correlation(float(value), float(precisions.sum() ** -0.5))


def rank_correlation(x: np.ndarray, y: np.ndarray, clusters: np.ndarray) -> Correlation | None:
    """Return Spearman's correlation with a cluster-robust error, or None if it is undefined."""
    codes, distinct = pd.factorize(clusters)
    ranks = pd.DataFrame({"x": x, "y": y}).rank().to_numpy()
    if len(distinct) < 2 or not ranks.std(0).all():
        return None
    a, b = ((ranks - ranks.mean(0)) / ranks.std(0)).T
    value = float(np.mean(a * b))
    influence = np.bincount(codes, a * b - value * (a**2 + b**2) / 2)
    error = max(np.linalg.norm(influence) / len(a), len(a) ** -0.5)
    # A sandwich estimate is too small when the clusters are few, or when a few hold most rows.
    degrees_of_freedom = effective_size(codes, correlation=1) - 1
    return Correlation(value, float(error * np.sqrt(1 + SIGNIFICANT_Z**2 / degrees_of_freedom)))
