"""Propensities that need no training: from popularity, from the label, or as logged."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from unskew.errors import ConfigError
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Feedback
from unskew.logs.methods.problem import LogProblem

Choice: TypeAlias = Literal["auto", "factorised", "logistic", "popularity", "naive-bayes", "logged"]

_POPULARITY_POWER = 0.5
_OUTLIER = 100
"""In rescaling, a logged propensity counts as at most this many times below the median."""


def resolve(choice: Choice, problem: LogProblem) -> Choice:
    was_logged = "propensity" in problem.log.extras
    if choice == "logged" and not was_logged:
        raise ConfigError("propensity is 'logged', but the log has none. Give --propensity COLUMN.")
    if choice != "auto":
        return choice
    if was_logged:
        return "logged"
    return "popularity" if problem.context.kind is Feedback.POSITIVES else "factorised"


def smoothed_rate(targets: np.ndarray) -> float:
    return (targets.sum() + 0.5) / (len(targets) + 1)


def _observed(problem: LogProblem, rows: Interactions) -> np.ndarray:
    """Which rows were logged, as sampled negatives were not."""
    return (rows.targets == 1) | (problem.context.kind is not Feedback.POSITIVES)


def popularity(problem: LogProblem, rows: Interactions) -> np.ndarray:
    """p̂ ∝ √count, with a mean of |B| / |D| over the items."""
    logged = problem.items.encode(problem.log.items)[_observed(problem, problem.log)]
    power = np.bincount(logged, minlength=len(problem.items)) ** _POPULARITY_POWER
    relative = np.append(power / power.mean(), 1)[problem.items.encode(rows.items)]
    return problem.density * np.where(_observed(problem, rows), relative, 1)


def naive_bayes(problem: LogProblem, rows: Interactions) -> np.ndarray:
    """p̂(r) = P(r | o) · P(o) / P(r), with P(r) from the random training rows."""
    assert problem.random
    in_log, overall = smoothed_rate(problem.log.targets), smoothed_rate(problem.random.targets)
    weights = np.interp(rows.targets, (0, 1), ((1 - overall) / (1 - in_log), overall / in_log))
    return problem.density / weights


def logged(problem: LogProblem, rows: Interactions) -> np.ndarray:
    """Rescaled to an average weight of |D| / |B|, since many systems log a chance per slot."""
    given = rows.extras["propensity"]
    typical = np.nanmean(1 / given.clip(min=np.nanmedian(given) / _OUTLIER))
    return problem.density * np.nan_to_num(given * typical, nan=1)


GIVEN: dict[Choice, Callable[[LogProblem, Interactions], np.ndarray]] = {
    "popularity": popularity,
    "naive-bayes": naive_bayes,
    "logged": logged,
}
