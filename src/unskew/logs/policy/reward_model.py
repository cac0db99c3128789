"""The reward model of the doubly robust estimators, cross-fitted by user.

It reads the item, the slot, the context, and how much the new policy favours the item. The last
lets it see what a personal policy knows, although it knows nothing of the user.
"""

import numpy as np
from scipy.special import expit

from unskew.logs.context.basis import Basis
from unskew.logs.context.effects import Effects, Rows, at_most
from unskew.logs.data.context_columns import CONTEXT, Levels, roles_of
from unskew.logs.data.interactions import Interactions
from unskew.logs.policy.target_policy import Policy

_FOLDS = 3
_MOST_ROWS = 300_000
"""To learn from, in each fold. More would hardly narrow an interval."""
_ENTRIES = 4_000_000
"""A policy's mean is exact while its rows hold about this many items between them."""
_SLOT, _FAVOUR = " slot", " favour"
"""No header of a context column begins with a space."""


def predicted_rewards(
    rows: Interactions,
    items: np.ndarray,
    units: np.ndarray,
    levels: Levels,
    policy: Policy,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For each row: at the item that was shown, and on average under the policy."""
    rng, rewards, count = np.random.default_rng(seed), rows.targets, policy.chances.shape[1] - 1
    binary = bool(np.isin(rewards, (0, 1)).all())
    columns = {role: rows.extras[role] for role in roles_of(levels)}
    levels = {_FAVOUR: None, **levels}
    if "position" in rows.extras:
        columns[CONTEXT + _SLOT], levels = rows.extras["position"], {_SLOT: None, **levels}
    chances = policy.chance_of(items)

    def described(at: np.ndarray, chances: np.ndarray) -> dict[str, np.ndarray]:
        favour = np.log1p(count * chances).round(6)
        return {role: column[at] for role, column in columns.items()} | {CONTEXT + _FAVOUR: favour}

    def predict(
        effects: Effects, at: np.ndarray, items: np.ndarray, chances: np.ndarray
    ) -> np.ndarray:
        linear = effects(described(at, chances), items)
        return expit(linear) if binary else linear

    if units.max() + 1 < _FOLDS:  # a fold would be empty
        units = np.arange(len(rows))
    folds = (rng.permutation(units.max() + 1) % _FOLDS)[units]
    shown, expected = np.zeros(len(rows)), np.zeros(len(rows))
    for fold in range(_FOLDS):
        own, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        others = others[at_most(_MOST_ROWS, len(others), rng)]
        known = described(others, chances[others])
        given = Rows(known, items[others], rewards[others], binary, np.zeros(len(others)))
        effects = Effects.fitted(Basis.of(known, levels), given, np.zeros((count, 0)))
        shown[own] = predict(effects, own, items[own], chances[own])
        most, table = max(2, _ENTRIES // len(rows)), policy.chances
        for at, entries, weights in policy.choices(own[policy.covered[own]], most, rng):
            values = predict(effects, at, table.indices[entries], table.data[entries])
            np.add.at(expected, at, weights * values)
    return shown, np.where(policy.covered, expected, shown)
