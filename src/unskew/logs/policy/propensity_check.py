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
from unskew.logs.data.observations import LogMetadata
from unskew.logs.policy.target_policy import joint_codes

_LOG_THRESHOLD = np.log(1e5)
"""By Markov's inequality, sound propensities give so large an e-value once in 100,000 logs."""
_TOLERANCE = 1.1
"""Propensities are often estimates, such as Thompson sampling's from simulated draws."""
_LEAST_EXCESS = 0.01
"""The share of the rows that must be in excess."""
_LEAST_REPEAT_EXCESS = 0.1
"""The same for a user's repeats, of which reloaded pages explain some."""
_BETS = 0.05, 0.2, 0.5, 0.9
"""Each is a guess at the share of an item's rows that are in excess."""
_BINS = 4
_MOST_CODES = 50
"""A column of numbers that has more values is cut into bins."""
_MOST_ROWS = 500_000
_USERS_SAMPLED = 1_000
"""The fewest users to keep when a log is too large to test in full."""


@dataclass(frozen=True, eq=False)
class _Stratifier:
    """A division of the rows into strata."""

    codes: np.ndarray
    names: list[str]
    """For each code, the words that place its stratum in a message."""


def refute_propensities(rows: Interactions, context: LogMetadata, withheld: int = 0) -> str | None:
    """Return a description of what refutes the propensities, or None if nothing does.

    `withheld` counts rows that the same policy drew but that were set apart, as random ones are.
    """
    rng = np.random.default_rng(0)
    allowance = _TOLERANCE * (1 + withheld / len(rows))
    rounding = _rounding_error(rows.extras["propensity"])
    rows = _sample_users(rows, rng)
    by_user = not context.anonymous
    if by_user and _reuses_draws(rows, rng):
        # Keep one row at random for each user and slot, since the others are not new draws.
        shuffled = rng.permutation(len(rows))
        is_repeat = pd.Series(_user_slots(rows)[shuffled]).duplicated().to_numpy()
        rows = rows[shuffled[~is_repeat]]
        by_user = False
    limits = (rows.extras["propensity"] + rounding) * allowance

    sample = rng.choice(len(rows), min(len(rows), _MOST_ROWS), replace=False)
    sampled = rows[sample]
    for stratifier in _stratifiers(sampled, context):
        reason = _item_in_excess(sampled, limits[sample], stratifier)
        if reason:
            return reason
    if by_user:
        return _repeats_in_excess(rows, limits, rng)
    return None


def _sample_users(rows: Interactions, rng: np.random.Generator) -> Interactions:
    users = len(np.unique(rows.users.codes))
    share = max(_MOST_ROWS / len(rows), _USERS_SAMPLED / users)
    return rows[(rng.random(len(rows.users.categories)) < share)[rows.users.codes]]


def _rounding_error(propensities: np.ndarray) -> float:
    """Return half a unit of the last decimal written, assuming at least two decimals."""
    for decimals in range(2, 7):
        if np.allclose(propensities, propensities.round(decimals), rtol=1e-6, atol=0):
            return 0.5 / 10.0**decimals
    return 0.0


def _slots(rows: Interactions) -> np.ndarray:
    return rows.extras.get("position", np.zeros(len(rows)))


def _user_slots(rows: Interactions) -> np.ndarray:
    return joint_codes([rows.users.codes, _slots(rows)], len(rows))


def _consecutive_pairs(groups: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each row with the next one of its group, when the rows are taken in `order`."""
    order = order[np.argsort(groups[order], kind="stable")]
    together = groups[order[:-1]] == groups[order[1:]]
    return order[:-1][together], order[1:][together]


def _reuses_draws(rows: Interactions, rng: np.random.Generator) -> bool:
    """Return whether a user keeps an item for a session or for good, as in an A/B test.

    The propensities may then be right although a user's rows are not separate draws.
    """

    def count_item_changes(groups: np.ndarray, order: np.ndarray) -> int:
        first, second = _consecutive_pairs(groups, order)
        return int(np.sum(rows.items.codes[first] != rows.items.codes[second]))

    # For good: in any order, a user's item almost never changes.
    user_slots = _user_slots(rows)
    shuffled_changes = count_item_changes(user_slots, rng.permutation(len(rows)))
    later_rows = len(rows) - (user_slots.max() + 1)
    if shuffled_changes < 0.05 * later_rows:
        return True

    # For a session: it changes less often in the file's order, unless that is sorted by item.
    file_order = np.arange(len(rows))
    n_cells = joint_codes([_slots(rows), rows.items.codes], len(rows)).max() + 1
    if count_item_changes(_slots(rows), file_order) < n_cells:
        return False
    return count_item_changes(user_slots, file_order) < 0.9 * shuffled_changes


def _stratifiers(rows: Interactions, context: LogMetadata) -> Iterator[_Stratifier]:
    """Yield the ways to stratify: not at all, by each context column, and by quarter of the log."""
    yield _Stratifier(np.zeros(len(rows), int), [""])
    for role, header in roles_of(context.levels).items():
        column = rows.extras[role]
        words = context.levels[header]
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        if words is None and len(distinct) > _MOST_CODES:
            bins = pd.qcut(column, _BINS, duplicates="drop")
            codes, distinct = pd.factorize(bins, use_na_sentinel=False)
            yield _Stratifier(codes, [f" where {header} is in {span}" for span in distinct])
        else:
            names = [f" where {header} is {_describe_value(value, words)}" for value in distinct]
            yield _Stratifier(codes, names)
    if "time" in rows.extras:
        # Rows of equal time stay together, since their order may follow the item.
        earlier = np.searchsorted(np.sort(rows.extras["time"]), rows.extras["time"])
        names = [f" in the log's {nth} quarter" for nth in ("first", "second", "third", "last")]
        yield _Stratifier(earlier * len(names) // len(rows), names)


def _describe_value(value: float, words: Sequence[str] | None) -> str:
    if np.isnan(value):
        return "blank or rare"
    if words is None:
        return f"{value:g}"
    return repr(words[int(value)])


def _item_in_excess(rows: Interactions, limits: np.ndarray, by: _Stratifier) -> str | None:
    """Describe an item that a slot shows more often than its propensities allow, if any."""
    strata = joint_codes([_slots(rows), by.codes], len(rows))
    cells = joint_codes([strata, rows.items.codes], len(rows))
    # A cell is tested because it occurred, so its least likely row is no evidence.
    least_likely = pd.Series(limits).groupby(cells).idxmin().to_numpy()
    weights = 1 / limits
    weights[least_likely] = 0
    shown = np.bincount(cells)
    trials = np.bincount(strata)[strata[least_likely]]

    evidence = _log_evidence(weights, cells, trials)
    refuted = evidence > _LOG_THRESHOLD + np.log(len(shown))  # Bonferroni over the cells
    allowed = shown / np.bincount(cells, 1 / rows.extras["propensity"])
    excess = np.where(refuted, shown - allowed * trials, 0)
    if excess.sum() < _LEAST_EXCESS * len(rows):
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
    """Describe it if users get the same item again more often than the propensities allow.

    A user has too few rows for a test of each item, so pairs of rows are pooled over users.
    """
    first, second = _consecutive_pairs(_user_slots(rows), rng.permutation(len(rows)))
    # Take every other pair, so that no row is in two.
    first = first[::2]
    second = second[::2]
    same = rows.items.codes[first] == rows.items.codes[second]
    if not same.any():
        return None
    pairs = len(same)
    first = first[same]
    second = second[same]
    # The later row's propensity is the chance of the repeat. The larger one is safe in any order.
    weights = 1 / np.maximum(limits[first], limits[second])
    evidence = _log_evidence(weights, np.zeros(len(weights), int), np.array([pairs]))[0]
    propensities = rows.extras["propensity"]
    allowed = 1 / np.mean(1 / np.maximum(propensities[first], propensities[second]))
    if evidence < _LOG_THRESHOLD or same.mean() - allowed < _LEAST_REPEAT_EXCESS:
        return None
    return (
        f"two requests of one user get the same item {_percent(same.mean())} of the time, but the "
        f"propensities allow {_percent(allowed)}"
    )


def _log_evidence(weights: np.ndarray, cells: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Return each cell's log e-value against a mean weight of at most 1, at the best of the bets.

    The e-value is Π (1 + stake · (weight − 1)) over the cell's trials. A trial in which another
    item was shown has the weight 0.
    """
    counts = np.bincount(cells)
    evidence = np.zeros(len(counts))
    for bet in _BETS:
        stakes = bet * counts / trials
        won = np.bincount(cells, np.log1p(stakes[cells] * (weights - 1)))
        evidence = np.maximum(evidence, won + (trials - counts) * np.log1p(-stakes))
    return evidence


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
