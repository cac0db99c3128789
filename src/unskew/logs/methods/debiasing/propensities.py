"""Propensities that need no training: from popularity, from the label, or as logged."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from unskew.errors import ConfigError
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.problem import LogProblem

PropensitySource: TypeAlias = Literal[
    "auto", "factorised", "logistic", "popularity", "naive-bayes", "logged"
]

_POPULARITY_POWER = 0.5
# In rescaling, a logged propensity counts as at most this many times below the median.
_OUTLIER_RATIO = 100


def resolve_source(source: PropensitySource, problem: LogProblem) -> PropensitySource:
    """Replace `auto` by the source that suits the log, and refuse `logged` if none were."""
    was_logged = "propensity" in problem.log.extras
    if source == "logged" and not was_logged:
        raise ConfigError("propensity is 'logged', but the log has none. Give --propensity COLUMN.")
    if source != "auto":
        return source
    if was_logged:
        return "logged"
    if problem.context.kind is Feedback.POSITIVES:
        return "popularity"
    return "factorised"


def smoothed_rate(targets: np.ndarray) -> float:
    """Return the share of positives under Jeffreys' prior, which is never 0 or 1."""
    return (targets.sum() + 0.5) / (len(targets) + 1)


def _is_observed(problem: LogProblem, rows: Interactions) -> np.ndarray:
    """Return a mask of the rows that were logged, as sampled negatives were not."""
    return (rows.targets == 1) | (problem.context.kind is not Feedback.POSITIVES)


def popularity(problem: LogProblem, rows: Interactions) -> np.ndarray:
    """Return p̂ ∝ √count, with a mean of |B| / |D| over the items (Saito et al., WSDM 2020)."""
    logged_items = problem.items.encode(problem.log.items)[_is_observed(problem, problem.log)]
    damped_counts = np.bincount(logged_items, minlength=len(problem.items)) ** _POPULARITY_POWER
    # The appended 1 is for unknown items, whose position is −1.
    by_item = np.append(damped_counts / damped_counts.mean(), 1)
    relative = by_item[problem.items.encode(rows.items)]
    return problem.density * np.where(_is_observed(problem, rows), relative, 1)


def naive_bayes(problem: LogProblem, rows: Interactions) -> np.ndarray:
    """Return p̂(r) = P(r | o) · P(o) / P(r), with P(r) from U (Schnabel et al., ICML 2016)."""
    assert problem.random
    log_rate = smoothed_rate(problem.log.targets)
    random_rate = smoothed_rate(problem.random.targets)
    negative_weight = (1 - random_rate) / (1 - log_rate)
    positive_weight = random_rate / log_rate
    # Interpolation, since labels may be soft.
    weights = np.interp(rows.targets, (0, 1), (negative_weight, positive_weight))
    return problem.density / weights


def logged(problem: LogProblem, rows: Interactions) -> np.ndarray:
    """Return the logged propensities, rescaled to a mean weight of |D| / |B|.

    Many systems log a probability per slot, whose scale is not that of a pair's being logged.
    """
    propensities = rows.extras["propensity"]
    floor = np.nanmedian(propensities) / _OUTLIER_RATIO
    mean_weight = np.nanmean(1 / propensities.clip(min=floor))
    return problem.density * np.nan_to_num(propensities * mean_weight, nan=1)


FORMULAS: dict[PropensitySource, Callable[[LogProblem, Interactions], np.ndarray]] = {
    "popularity": popularity,
    "naive-bayes": naive_bayes,
    "logged": logged,
}
