"""Fit log examination by a conditional Poisson likelihood, with sandwich covariances.

Rows of one group are taken to be equally relevant. Given a group's clicks, relevance cancels:

    P(a click of group g is in slot s) = shown[g, s] · exp(θ[s]) / Σₜ shown[g, t] · exp(θ[t])
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from unskew.logs.data.interactions import Interactions
from unskew.logs.position.examination import Evidence
from unskew.stats.few_clusters import Clusters

_MOST_NEWTON_STEPS = 50
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ExaminationFit:
    """Each slot's log examination θ, up to a constant, and its uncertainty."""

    log_examination: np.ndarray
    clustered_covariance: np.ndarray
    """By the jackknife over users."""
    independent_covariance: np.ndarray
    """From the expected clicks, as if clicks were independent."""
    components: np.ndarray
    """Slots with the same number are joined by clicked groups, and so can be compared."""
    evidence: Evidence
    users: Clusters

    def relative_to(self, slot: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each slot's log examination less that of `slot`, and its standard error."""
        return self.log_examination - self.log_examination[slot], self.errors[slot]

    @cached_property
    def errors(self) -> np.ndarray:
        """The (slots, slots) standard errors of the differences, by the larger covariance.

        With few users or few clicks the clustered variance is often far too small by luck.
        """
        variances = np.maximum(
            _variance_of_differences(self.clustered_covariance),
            _variance_of_differences(self.independent_covariance),
        )
        return np.asarray(np.sqrt(variances.clip(0)))


class _Optimum(NamedTuple):
    log_examination: np.ndarray
    hessian: np.ndarray
    """Of the negative log posterior."""
    shares: sparse.csr_array
    """(groups, slots): how a group's clicks are expected to fall among the slots."""
    relevance: np.ndarray
    """Each group's clicks per examined row."""


def fit_examination(
    rows: Interactions,
    groups: np.ndarray,
    slots: np.ndarray,
    evidence: Evidence,
    weights: np.ndarray | None = None,
) -> ExaminationFit:
    """Fit θ for the sorted `slots`. `groups` and `weights` have a value for each row."""
    n_slots = len(slots)
    n_users = len(rows.users.categories)

    # A group without clicks has no conditional likelihood.
    clicks = rows.targets
    is_used = np.bincount(groups, clicks, 1)[groups] > 0
    groups = pd.factorize(groups[is_used])[0]
    clicks = clicks[is_used]
    users = rows.users.codes[is_used]
    slot_of_row = np.searchsorted(slots, rows.extras["position"][is_used])
    if weights is None:
        weights = np.ones(len(clicks))
    else:
        weights = weights[is_used]
    weights *= weights @ clicks / (weights**2 @ clicks or 1)  # so that a click is worth about one

    n_groups = groups.max(initial=0) + 1
    shown = sparse.csr_array((weights, (groups, slot_of_row)), (n_groups, n_slots))
    group_clicks = np.bincount(groups, weights * clicks, n_groups)
    slot_clicks = np.bincount(slot_of_row, weights * clicks, n_slots)
    prior = _random_walk_precision(n_slots)
    log_examination, hessian, shares, relevance = _maximise(shown, group_clicks, slot_clicks, prior)
    means = relevance[groups] * np.exp(log_examination)[slot_of_row]

    # A group that stays in one slot says nothing about slots, so its rows count for nothing.
    leverage = 1 - (shares * shares).sum(1)[groups]
    information = weights * means * np.where(leverage > 1e-9, leverage, 0)
    clusters = Clusters(np.bincount(users, information, n_users))

    residuals = weights * (clicks - means) * clusters.jackknife[users]
    user_scores = sparse.csr_array((residuals, (users, slot_of_row)), (n_users, n_slots))
    user_scores -= sparse.csr_array((residuals, (users, groups)), (n_users, n_groups)) @ shares
    clustered_meat = (user_scores.T @ user_scores).toarray()
    independent_meat = _expected_meat(weights, means, groups, slot_of_row, shares)
    bread = np.linalg.inv(hessian)
    return ExaminationFit(
        log_examination=log_examination,
        clustered_covariance=bread @ (clustered_meat + prior) @ bread,
        independent_covariance=bread @ (independent_meat + prior) @ bread,
        components=connected_components(shown.T @ shown, directed=False)[1],
        evidence=evidence,
        users=clusters,
    )


def _random_walk_precision(n_slots: int) -> np.ndarray:
    """Return a weak prior that keeps a slot near its neighbours, the more so far down the list."""
    differences = np.diff(np.eye(n_slots), axis=0)
    return differences.T * (np.arange(1, n_slots) / 2) @ differences


def _maximise(
    shown: sparse.csr_array, group_clicks: np.ndarray, slot_clicks: np.ndarray, prior: np.ndarray
) -> _Optimum:
    """Run Newton's method, with no coordinate of a step larger than 1."""
    n_slots = len(slot_clicks)
    penalty = prior + 1 / n_slots  # θ is only identified up to a constant, so pin its mean to 0
    theta = np.zeros(n_slots)
    for _ in range(_MOST_NEWTON_STEPS):
        examined = (shown @ np.exp(theta)).clip(1e-300)
        shares = sparse.csr_array(shown * np.exp(theta) / examined[:, None])
        expected_clicks = group_clicks @ shares
        outer = (shares.T @ (shares * group_clicks[:, None])).toarray()
        hessian = np.diag(expected_clicks) - outer + penalty
        step = np.linalg.solve(hessian, slot_clicks - expected_clicks - penalty @ theta)
        theta += step / max(1, np.abs(step).max())
        if np.abs(step).max() < _TOLERANCE:
            break
    return _Optimum(theta, hessian, shares, group_clicks / examined)


def _expected_meat(
    weights: np.ndarray,
    means: np.ndarray,
    groups: np.ndarray,
    slot_of_row: np.ndarray,
    shares: sparse.csr_array,
) -> np.ndarray:
    """Return the variance of the score if rows were independent, given each group's clicks."""
    sizes = np.bincount(groups)[groups]
    hypergeometric = means * (1 - means).clip(0) * sizes / np.maximum(sizes - 1, 1)
    cells = sparse.csr_array((weights**2 * hypergeometric, (groups, slot_of_row)), shares.shape)
    crossed = (cells.T @ shares).toarray()
    outer = (shares.T @ (shares * cells.sum(1)[:, None])).toarray()
    return np.asarray(np.diag(cells.sum(0)) - crossed - crossed.T + outer)


def _variance_of_differences(covariance: np.ndarray) -> np.ndarray:
    variances = np.diag(covariance)
    return np.asarray(variances[:, None] + variances - 2 * covariance)
