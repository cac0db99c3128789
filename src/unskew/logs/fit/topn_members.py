"""The members of `auto` for lists, in the order in which the budget goes to them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unskew.logs.data.baskets import mean_basket_size
from unskew.logs.data.interactions import Interactions
from unskew.logs.methods.learner import LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.als import ALS
from unskew.logs.methods.topn.audience import AUDIENCE
from unskew.logs.methods.topn.base import ListMethod, estimate_cost
from unskew.logs.methods.topn.content import CONTENT
from unskew.logs.methods.topn.ease import EASE
from unskew.logs.methods.topn.graph import LOW_PASS, NEIGHBOURS
from unskew.logs.methods.topn.next_item import NEXT_ITEM
from unskew.logs.methods.topn.text import TEXT

_MIN_ROWS_FOR_FACTORS = 5000
_INITIAL_WEIGHTS = {AUDIENCE.name: 0.1, CONTENT.name: 0.3, TEXT.name: 0.3}
_TRIAL_SIZES: dict[str, dict[str, Any]] = {
    EASE.name: {"inputs": 512},
    NEXT_ITEM.name: {"inputs": 512},
    ALS.name: {"sweeps": 4},
}
"""These rank almost as well as the methods' own defaults, which cost twice as much."""
_SMALLER_RANKS = 192, 96, 48


def initial_weight(candidate: LogCandidate, n_items: int) -> float:
    """A factorisation that the budget has shrunk says little about a large catalogue."""
    if rank := getattr(candidate.settings, "rank", None):
        return float(min(1, rank / (4 * np.sqrt(n_items))))
    return _INITIAL_WEIGHTS.get(candidate.label, 1)


def suitable_members(problem: LogProblem) -> list[LogCandidate]:
    """List the methods that this log can inform."""
    supports_factors = len(problem.log) >= _MIN_ROWS_FOR_FACTORS
    methods = [AUDIENCE]
    # Rows of one basket have no order, from which a next item could be learnt.
    has_large_baskets = problem.context.comes_back and mean_basket_size(problem.log) > 2
    if _has_order(problem.log) and not has_large_baskets:
        methods.append(NEXT_ITEM)
    methods.append(EASE)
    if supports_factors:
        methods.append(LOW_PASS)
    if problem.context.item_features:
        methods.append(CONTENT)
        if problem.context.item_features.words():
            methods.append(TEXT)
    if supports_factors:
        methods.append(ALS)
    return [_candidate(method) for method in methods]


def with_cheap_member(
    candidates: list[LogCandidate], problem: LogProblem, seconds: float
) -> list[LogCandidate]:
    """If the first personal member takes longer than this, put a cheaper one before it.

    Beside the regressions, that one adds nothing.
    """
    first, *others = candidates
    if estimate_cost(others[0], problem).training <= seconds:
        return candidates
    return [first, _candidate(NEIGHBOURS), *others]


def shrunk_to(candidate: LogCandidate, problem: LogProblem, seconds: float) -> LogCandidate:
    """Lower a factorisation's rank if that brings one training within the seconds."""
    if "rank" not in type(candidate.settings).model_fields:
        return candidate
    options = [candidate, *(candidate.with_settings({"rank": rank}) for rank in _SMALLER_RANKS)]
    fitting = (option for option in options if estimate_cost(option, problem).training <= seconds)
    return next(fitting, candidate)


def at_full_size(candidate: LogCandidate) -> LogCandidate:
    fields = type(candidate.settings).model_fields
    sizes = _TRIAL_SIZES.get(candidate.label, {})
    return candidate.with_settings({name: fields[name].default for name in sizes})


def _candidate(method: ListMethod) -> LogCandidate:
    if method is AUDIENCE:
        return method.candidate({"emphasis": 1})
    # Without its defaults, a baseline has all its settings open.
    return replace(method, defaults={}).candidate(_TRIAL_SIZES.get(method.name, {}))


def _has_order(log: Interactions) -> bool:
    """Whether any user has rows at two times."""
    if "time" not in log.extras:
        return False
    times = pd.Series(log.extras["time"]).groupby(log.users.codes)
    return bool(np.any(times.max() > times.min()))
