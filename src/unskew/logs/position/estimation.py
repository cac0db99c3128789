"""Estimate each slot's examination from a log (intervention harvesting; Agarwal et al., 2019).

Examination can be told from relevance only where like rows were shown in different slots. Within
such a group relevance cancels, which leaves a conditional Poisson likelihood for the slots alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from unskew.errors import DataError
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.splits import LogTraining
from unskew.logs.position.examination import Evidence, Examination
from unskew.logs.position.slots import in_slots_of_log
from unskew.stats.estimate import Estimate
from unskew.stats.few_clusters import Clusters

_MOST_SLOTS = 1_000
_MOST_WEIGHT = 100
"""Times the median inverse propensity."""
_PRECISE = 0.1
"""A standard error of log examination that leaves no need for weaker evidence."""
_USELESS = 0.7
"""One at which an interval spans a factor of 15."""
_DISAGREEMENT = 2.5


@dataclass(frozen=True)
class _Curve:
    logs: np.ndarray
    clustered: np.ndarray
    """The covariance of `logs`, by the jackknife over users."""
    independent: np.ndarray
    """Their covariance if clicks were independent, from the expected clicks."""
    components: np.ndarray
    """Slots with the same number are joined by clicked groups."""
    evidence: Evidence
    users: Clusters

    def against(self, slot: int) -> tuple[np.ndarray, np.ndarray]:
        """Log examination relative to a slot's, and its standard error."""
        return self.logs - self.logs[slot], self.errors[slot]

    @cached_property
    def errors(self) -> np.ndarray:
        """Slots × slots: the standard error of each difference.

        With few users or few clicks the clustered variance is often far too small by luck.
        """
        variances = np.maximum(_of_differences(self.clustered), _of_differences(self.independent))
        return np.asarray(np.sqrt(variances.clip(0)))


def _of_differences(covariance: np.ndarray) -> np.ndarray:
    own = np.diag(covariance)
    return np.asarray(own[:, None] + own - 2 * covariance)


def examination_of(rows: Observations | LogTraining) -> Examination | None:
    """From the soundest evidence that is precise enough, or that weaker evidence contradicts."""
    log = rows.log
    if "position" not in log.extras:
        return None
    slots, counts = np.unique(log.extras["position"], return_counts=True)
    if len(slots) > _MOST_SLOTS:
        raise DataError(
            f"The --position column has {len(slots):,} different values. Give the slot in a list, "
            f"and the same number to all slots past {_MOST_SLOTS:,}."
        )
    busiest, chosen, error = int(counts.argmax()), None, np.inf
    others = np.where(np.arange(len(slots)) == busiest, 0, counts)
    others = others / (others.sum() or 1)
    for curve in _curves(rows, slots) if len(slots) > 1 else ():
        logs, errors = curve.against(busiest)
        linked = curve.components == curve.components[busiest]
        typical = float(others @ np.where(linked, errors, _USELESS))
        if len(set(curve.components)) == len(slots) or errors[errors > 0].min() > _USELESS:
            continue
        if chosen:
            earlier, doubt = chosen.against(busiest)
            if abs(others @ (logs - earlier)) > _DISAGREEMENT * others @ np.hypot(doubt, errors):
                break
        if typical < 0.7 * error:
            chosen, error = curve, typical
        if error < _PRECISE:
            break
    names = slots.astype(int).tolist()
    if chosen is None:
        unknown = Estimate(1, float(len(slots) == 1), 1, "not identified", 0)
        return Examination(names, [unknown] * len(slots), "none", names[1:])
    return _relative_to_best(chosen, names, counts)


def _relative_to_best(curve: _Curve, slots: list[int], counts: np.ndarray) -> Examination:
    sizes = np.bincount(curve.components, counts) * (np.bincount(curve.components) > 1)
    linked = curve.components == sizes.argmax()
    logs, errors = curve.against(_best_slot(curve, counts * linked))
    values = np.exp(np.minimum(logs, 0))
    critical = curve.users.critical_value()
    # The best was chosen by its clicks, so a slot is below it only by a test of all pairs.
    pairs = math.comb(int(linked.sum()), 2)
    below = linked & (logs + curve.users.critical_value(pairs) * errors < 0)
    highs = np.exp(np.where(below, logs + critical * errors, 0))
    # Another slot may be the true best, so a lower end must hold against each of them.
    against_each = logs[:, None] - logs - critical * curve.errors
    lows = np.where(linked, np.exp(against_each[:, linked].min(1).clip(max=0)), 0)
    estimates = [
        Estimate(float(value), float(low), float(high), "jackknife over users", curve.users.count)
        for value, low, high in zip(values, lows, highs, strict=True)
    ]
    return Examination(slots, estimates, curve.evidence, np.array(slots)[~linked].tolist())


def _best_slot(curve: _Curve, counts: np.ndarray) -> int:
    """The highest lower bound against the average row, so that no rare slot wins by luck."""
    shares, variances = counts / counts.sum(), curve.errors**2
    errors = np.sqrt((variances @ shares - shares @ variances @ shares / 2).clip(0))
    return int(np.where(counts > 0, curve.logs - 2 * errors, -np.inf).argmax())


def _curves(data: Observations | LogTraining, slots: np.ndarray) -> Iterator[_Curve]:
    log, random = data.log, data.random
    if random and "position" in random.extras:
        rows = in_slots_of_log(random, slots)
        yield _fit(rows, np.zeros(len(rows), int), slots, "random rows")
    items = log.items.codes.astype(np.int64)
    if not data.context.anonymous:
        pairs = pd.factorize(items * len(log.users.categories) + log.users.codes)[0]
        yield _fit(log, pairs, slots, "repeats")
    if (chances := log.extras.get("propensity")) is not None:
        weights = 1 / chances.clip(np.median(chances) / _MOST_WEIGHT)
        yield _fit(log, items, slots, "propensities", weights)
    yield _fit(log, items, slots, "items")


def _fit(
    rows: Interactions,
    groups: np.ndarray,
    slots: np.ndarray,
    evidence: Evidence,
    weights: np.ndarray | None = None,
) -> _Curve:
    clicks = rows.targets
    kept = np.bincount(groups, clicks, 1)[groups] > 0
    groups, clicks, users = pd.factorize(groups[kept])[0], clicks[kept], rows.users.codes[kept]
    at, size = np.searchsorted(slots, rows.extras["position"][kept]), len(slots)
    weights = np.ones(len(at)) if weights is None else weights[kept]
    weights *= weights @ clicks / (weights**2 @ clicks or 1)  # so that a click is worth about one
    shown = sparse.csr_array((weights, (groups, at)), (groups.max(initial=0) + 1, size))
    by_group = np.bincount(groups, weights * clicks, shown.shape[0])
    by_slot = np.bincount(at, weights * clicks, size)
    # A weak random walk keeps slots with few clicks near their neighbours, the more so far down.
    steps = np.diff(np.eye(size), axis=0)
    prior = steps.T * (np.arange(1, size) / 2) @ steps
    pinned, logs = prior + 1 / size, np.zeros(size)
    for _ in range(50):
        totals = (shown @ np.exp(logs)).clip(1e-300)
        shares = sparse.csr_array(shown * np.exp(logs) / totals[:, None])
        expected = by_group @ shares
        curvature = np.diag(expected) - (shares.T @ (shares * by_group[:, None])).toarray() + pinned
        step = np.linalg.solve(curvature, by_slot - expected - pinned @ logs)
        logs += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-6:
            break
    means = (by_group / totals)[groups] * np.exp(logs)[at]
    inverse = np.linalg.inv(curvature)

    def covariance(meat: np.ndarray) -> np.ndarray:
        return np.asarray(inverse @ (meat + prior) @ inverse)

    # A group that stays in one slot says nothing about slots, so its rows count for nothing.
    leverage = 1 - (shares * shares).sum(1)[groups]
    information = weights * means * np.where(leverage > 1e-9, leverage, 0)
    clusters = Clusters(np.bincount(users, information, len(rows.users.categories)))
    residuals = weights * (clicks - means) * clusters.jackknife[users]
    shape = len(rows.users.categories), shown.shape[0]
    scores = sparse.csr_array((residuals, (users, at)), (shape[0], size))
    scores -= sparse.csr_array((residuals, (users, groups)), shape) @ shares
    clustered = covariance((scores.T @ scores).toarray())
    independent = covariance(_expected_meat(weights, means, groups, at, shares))
    components = connected_components(shown.T @ shown, directed=False)[1]
    return _Curve(logs, clustered, independent, components, evidence, clusters)


def _expected_meat(
    weights: np.ndarray,
    means: np.ndarray,
    groups: np.ndarray,
    at: np.ndarray,
    shares: sparse.csr_array,
) -> np.ndarray:
    """The variance of the score if rows were independent, given each group's clicks."""
    sizes = np.bincount(groups)[groups]
    hypergeometric = means * (1 - means).clip(0) * sizes / np.maximum(sizes - 1, 1)
    cells = sparse.csr_array((weights**2 * hypergeometric, (groups, at)), shares.shape)
    crossed = (cells.T @ shares).toarray()
    of_shares = (shares.T @ (shares * cells.sum(1)[:, None])).toarray()
    return np.asarray(np.diag(cells.sum(0)) - crossed - crossed.T + of_shares)
