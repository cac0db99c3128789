"""Robust covariances, for clusters, survey weights and counts (Liang and Zeger, 1986).

With few clusters the plain sandwich is too small, and varies much. So up to `FEW_CLUSTERS` it is
Bell and McCaffrey's (2002) CR2, with Satterthwaite's degrees of freedom for each contrast.

CR2 scales a cluster's residuals by (I - H_gg)^(-1/2). In coordinates where the information is the
identity, that equals scaling its score by (I - B_g)^(-1/2), where B_g is the cluster's share of
the information. So no matrix is larger than terms × terms.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from unskew.errors import DataError

FEW_CLUSTERS = 100


class Sandwich(NamedTuple):
    """The covariance of the summed scores."""

    meat: np.ndarray
    n_clusters: int
    contrast_df: Callable[[np.ndarray], np.ndarray] | None
    """Maps contrasts × coefficients to degrees of freedom. None with many clusters."""


def sandwich(
    scores: np.ndarray, root_information: np.ndarray, groups: np.ndarray | None, n_fitted: int
) -> Sandwich:
    """Estimate the scores' covariance. Without `groups`, every row is a cluster.

    Both arrays are rows × terms, and the information is the cross product of `root_information`.
    With many clusters, the correction is Stata's, for `n_fitted` coefficients.
    """
    n_rows = len(scores)
    if groups is None:
        groups = np.arange(n_rows)
    scores = np.stack([np.bincount(groups, column) for column in scores.T], 1)
    n_clusters = len(scores)
    if n_clusters < 2:
        raise DataError("All rows are in one group. Clustered errors need several.")
    if n_clusters > FEW_CLUSTERS:
        correction = n_clusters / (n_clusters - 1) * (n_rows - 1) / (n_rows - n_fitted)
        return Sandwich(correction * scores.T @ scores, n_clusters, None)

    whitened, root = np.linalg.qr(root_information)
    inverse_root = np.linalg.pinv(root)
    blocks = (whitened[groups == cluster] for cluster in range(n_clusters))
    shares = np.stack([block.T @ block for block in blocks])
    leverages, axes = np.linalg.eigh(shares)
    # Along an axis that one cluster alone decides, as its own dummy does, its score is zero.
    inflation = np.where(leverages < 1 - 1e-9, 1 - leverages, np.inf) ** -0.5
    adjustments = (axes * inflation[:, None]) @ axes.transpose(0, 2, 1)

    adjusted = np.einsum("gij,gj->gi", adjustments, scores @ inverse_root) @ root
    contrast_df = partial(_satterthwaite, inverse_root, shares, adjustments)
    return Sandwich(adjusted.T @ adjusted, n_clusters, contrast_df)


def _satterthwaite(
    inverse_root: np.ndarray, shares: np.ndarray, adjustments: np.ndarray, contrasts: np.ndarray
) -> np.ndarray:
    """Return tr(G)² / tr(G²), where G is the covariance of the clusters' adjusted scores."""
    df = []
    for contrast in contrasts @ inverse_root:
        adjusted = adjustments @ contrast
        fitted = np.einsum("gij,gj->gi", shares, adjusted)
        covariance = np.diag(np.sum(adjusted * fitted, 1)) - fitted @ fitted.T
        df.append(np.trace(covariance) ** 2 / max(np.sum(covariance**2), np.finfo(float).tiny))
    return np.clip(df, 1, len(shares) - 1)
