"""Refuse propensities that the log's own frequencies refute.

Whatever the logging policy, the weight 1(item = a) / propensity has a mean of at most 1 in any
stratum that is fixed before the draw. It is less where the item is not always a candidate, so only
an excess is evidence. The tests are likelihood ratios (e-values), which hold under heavy weights
and under policies that learn as they log.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unskew.logs.data.context_columns import roles_of
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Context
from unskew.logs.policy.target_policy import joint_codes

_LOG_THRESHOLD = np.log(1e5)
_TOLERANCE = 1.1
"""Propensities are often estimates, such as Thompson sampling's from simulated draws."""
_MATERIAL = 0.01
"""The share of the rows that must be in excess."""
_MATERIAL_FOR_USERS = 0.1
"""The same for a user's repeats, of which reloaded pages explain some."""
_BETS = 0.05, 0.2, 0.5, 0.9
"""Each is a guess at the share of an item's rows that are in excess."""
_BINS = 4
_MOST_CODES = 50
"""A column of numbers that has more values is cut into bins."""
_MOST_ROWS = 500_000
_USERS_SAMPLED = 1_000
"""At least, where a log is too large to test whole."""


@dataclass(frozen=True, eq=False)
class _Stratifier:
    codes: np.ndarray
    names: list[str]
    """For each code, the words that place its stratum in a message."""


def contradiction(rows: Interactions, context: Context, withheld: int = 0) -> str | None:
    """What refutes the propensities, in words, if anything does.

    `withheld` counts rows that the same policy drew but that were set apart, as random ones are.
    """
    rng = np.random.default_rng(0)
    allowance = _TOLERANCE * (1 + withheld / len(rows))
    rounding = _rounding_of(rows.extras["propensity"])
    rows = _of_some_users(rows, rng)
    by_user = not context.anonymous
    if by_user and _reuses_draws(rows, rng):
        shuffled = rng.permutation(len(rows))
        rows = rows[shuffled[~pd.Series(_user_slots(rows)[shuffled]).duplicated().to_numpy()]]
        by_user = False
    limits = (rows.extras["propensity"] + rounding) * allowance

    sample = rng.choice(len(rows), min(len(rows), _MOST_ROWS), replace=False)
    sampled = rows[sample]
    for stratifier in _stratifiers(sampled, context):
        if found := _item_in_excess(sampled, limits[sample], stratifier):
            return found
    if by_user:
        return _repeats_in_excess(rows, limits, rng)
    return None


def _of_some_users(rows: Interactions, rng: np.random.Generator) -> Interactions:
    users = len(np.unique(rows.users.codes))
    share = max(_MOST_ROWS / len(rows), _USERS_SAMPLED / users)
    return rows[(rng.random(len(rows.users.categories)) < share)[rows.users.codes]]


def _rounding_of(propensities: np.ndarray) -> float:
    """Half a unit of the last decimal written. Values such as 0.1 and 0.5 are taken as meant."""
    for decimals in range(2, 7):
        if np.allclose(propensities, propensities.round(decimals), rtol=1e-6, atol=0):
            return 0.5 / 10.0**decimals
    return 0.0


def _slots(rows: Interactions) -> np.ndarray:
    return rows.extras.get("position", np.zeros(len(rows)))


def _user_slots(rows: Interactions) -> np.ndarray:
    return joint_codes([rows.users.codes, _slots(rows)], len(rows))


def _neighbours(groups: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row and the next of its group, when the rows are taken in this order."""
    order = order[np.argsort(groups[order], kind="stable")]
    together = groups[order[:-1]] == groups[order[1:]]
    return order[:-1][together], order[1:][together]


def _reuses_draws(rows: Interactions, rng: np.random.Generator) -> bool:
    """Whether a user keeps an item for a session or for good, as in an A/B test.

    The propensities may then be right although a user's rows are not separate draws.
    """
    groups, in_order = _user_slots(rows), np.arange(len(rows))

    def changes(groups: np.ndarray, order: np.ndarray) -> int:
        first, second = _neighbours(groups, order)
        return int(np.sum(rows.items.codes[first] != rows.items.codes[second]))

    by_chance = changes(groups, rng.permutation(len(rows)))
    later_rows = len(rows) - (groups.max() + 1)
    if by_chance < 0.05 * later_rows:
        return True
    cells = joint_codes([_slots(rows), rows.items.codes], len(rows)).max() + 1
    sorted_by_item = changes(_slots(rows), in_order) < cells
    return not sorted_by_item and changes(groups, in_order) < 0.9 * by_chance


def _stratifiers(rows: Interactions, context: Context) -> Iterator[_Stratifier]:
    yield _Stratifier(np.zeros(len(rows), int), [""])
    for role, header in roles_of(context.levels).items():
        column, words = rows.extras[role], context.levels[header]
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        if words is None and len(distinct) > _MOST_CODES:
            bins = pd.qcut(column, _BINS, duplicates="drop")
            codes, distinct = pd.factorize(bins, use_na_sentinel=False)
            yield _Stratifier(codes, [f" where {header} is in {span}" for span in distinct])
        else:
            names = [f" where {header} is {_word(value, words)}" for value in distinct]
            yield _Stratifier(codes, names)
    if "time" in rows.extras:
        # Rows of equal time stay together, since their order may follow the item.
        earlier = np.searchsorted(np.sort(rows.extras["time"]), rows.extras["time"])
        names = [f" in the log's {nth} quarter" for nth in ("first", "second", "third", "last")]
        yield _Stratifier(earlier * len(names) // len(rows), names)


def _word(value: float, words: Sequence[str] | None) -> str:
    if np.isnan(value):
        return "blank or rare"
    if words is None:
        return f"{value:g}"
    return repr(words[int(value)])


def _item_in_excess(rows: Interactions, limits: np.ndarray, by: _Stratifier) -> str | None:
    """An item that a slot shows more often than its propensities allow."""
    strata = joint_codes([_slots(rows), by.codes], len(rows))
    cells = joint_codes([strata, rows.items.codes], len(rows))
    # A cell is tested because it occurred, so its least likely row is no evidence.
    least_likely = pd.Series(limits).groupby(cells).idxmin().to_numpy()
    weights = 1 / limits
    weights[least_likely] = 0
    shown, trials = np.bincount(cells), np.bincount(strata)[strata[least_likely]]

    evidence = _log_evidence(weights, cells, trials)
    refuted = evidence > _LOG_THRESHOLD + np.log(len(shown))
    allowed = shown / np.bincount(cells, 1 / rows.extras["propensity"])
    excess = np.where(refuted, shown - allowed * trials, 0)
    if excess.sum() < _MATERIAL * len(rows):
        return None

    worst = int(excess.argmax())
    row = least_likely[worst]
    where = by.names[by.codes[row]]
    if "position" in rows.extras:
        where = f" in slot {_slots(rows)[row]:.0f}{where}"
    return (
        f"item {rows.items[row]!r} fills {_percent(shown[worst] / trials[worst])} of the "
        f"rows{where}, but its propensities allow {_percent(allowed[worst])}"
    )


def _repeats_in_excess(
    rows: Interactions, limits: np.ndarray, rng: np.random.Generator
) -> str | None:
    """A user has too few rows for a test of each item, so pairs of rows are pooled over users."""
    first, second = _neighbours(_user_slots(rows), rng.permutation(len(rows)))
    first, second = first[::2], second[::2]  # so that no row is in two pairs
    same = rows.items.codes[first] == rows.items.codes[second]
    if not same.any():
        return None
    pairs = len(same)
    first, second = first[same], second[same]
    # The later row's propensity is the chance of the repeat. The larger one is safe in any order.
    weights = 1 / np.maximum(limits[first], limits[second])
    evidence = _log_evidence(weights, np.zeros(len(weights), int), np.array([pairs]))[0]
    propensities = rows.extras["propensity"]
    allowed = 1 / np.mean(1 / np.maximum(propensities[first], propensities[second]))
    if evidence < _LOG_THRESHOLD or same.mean() - allowed < _MATERIAL_FOR_USERS:
        return None
    return (
        f"two requests of one user get the same item {_percent(same.mean())} of the time, but the "
        f"propensities allow {_percent(allowed)}"
    )


def _log_evidence(weights: np.ndarray, cells: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """For each cell, against a mean weight of at most 1. Its other trials have a weight of 0."""
    counts = np.bincount(cells)
    evidence = np.zeros(len(counts))
    for bet in _BETS:
        stakes = bet * counts / trials
        won = np.bincount(cells, np.log1p(stakes[cells] * (weights - 1)))
        evidence = np.maximum(evidence, won + (trials - counts) * np.log1p(-stakes))
    return evidence


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
