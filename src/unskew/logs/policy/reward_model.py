"""The reward model of the doubly robust estimators, cross-fitted by user.

Its features are the item, the slot, the context, and the target policy's probability of the item.
The last lets it see what a personalised policy knows, although it knows nothing of the user.
"""

import numpy as np
from scipy.special import expit

from unskew.logs.context.basis import Basis
from unskew.logs.context.effects import EffectRows, Effects, subsample
from unskew.logs.data.context_columns import CONTEXT, Levels, roles_of
from unskew.logs.data.interactions import Interactions
from unskew.logs.policy.target_policy import Policy

_FOLDS = 3
_MOST_ROWS = 300_000
"""Training rows for each fold. More would hardly narrow an interval."""
_MOST_ENTRIES = 4_000_000
"""The mean over the policy is exact up to this many pairs of a row and an item, then sampled."""

# No header of a context column begins with a space, so these cannot collide with one.
_SLOT = " slot"
_TARGET_PROBABILITY = " target probability"


def predicted_rewards(
    rows: Interactions,
    items: np.ndarray,
    units: np.ndarray,
    levels: Levels,
    policy: Policy,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Predict each row's reward for the item that was shown, and on average under the policy."""
    rng = np.random.default_rng(seed)
    rewards = rows.targets
    binary = bool(np.isin(rewards, (0, 1)).all())
    policy_table = policy.probabilities
    n_items = policy_table.shape[1] - 1
    shown_probabilities = policy.probability_of(items)
    most_choices = max(2, _MOST_ENTRIES // len(rows))

    columns = {role: rows.extras[role] for role in roles_of(levels)}
    levels = {_TARGET_PROBABILITY: None, **levels}
    if "position" in rows.extras:
        columns[CONTEXT + _SLOT] = rows.extras["position"]
        levels = {_SLOT: None, **levels}

    def features_of(indices: np.ndarray, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        features = {role: column[indices] for role, column in columns.items()}
        # Rounded, so that probabilities which differ by float error share a level.
        features[CONTEXT + _TARGET_PROBABILITY] = np.log1p(n_items * probabilities).round(6)
        return features

    def predict(
        effects: Effects, indices: np.ndarray, items: np.ndarray, probabilities: np.ndarray
    ) -> np.ndarray:
        linear = effects(features_of(indices, probabilities), items)
        if binary:
            return expit(linear)
        return linear

    if units.max() + 1 < _FOLDS:  # a fold would be empty
        units = np.arange(len(rows))
    folds = (rng.permutation(units.max() + 1) % _FOLDS)[units]

    predicted = np.zeros(len(rows))
    expected = np.zeros(len(rows))
    for fold in range(_FOLDS):
        train = np.flatnonzero(folds != fold)
        train = train[subsample(_MOST_ROWS, len(train), rng)]
        features = features_of(train, shown_probabilities[train])
        train_rows = EffectRows(
            features, items[train], rewards[train], binary, np.zeros(len(train))
        )
        effects = Effects.fit(Basis.of(features, levels), train_rows, np.zeros((n_items, 0)))

        test = np.flatnonzero(folds == fold)
        predicted[test] = predict(effects, test, items[test], shown_probabilities[test])
        covered = test[policy.covered[test]]
        for indices, entries, weights in policy.choices(covered, most_choices, rng):
            choices = policy_table.indices[entries]
            values = predict(effects, indices, choices, policy_table.data[entries])
            np.add.at(expected, indices, weights * values)
    return predicted, np.where(policy.covered, expected, predicted)
