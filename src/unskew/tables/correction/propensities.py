"""Weights that make a table's columns match a random sample's (Bickel et al., 2007).

A logistic regression tells the two apart, and its odds are each row's inverse propensity.
"""

import numpy as np

from unskew.stats.shrinkage import Block, shrunken_regression
from unskew.tables.correction.correcting import principal_axes
from unskew.tables.data.panel import Panel
from unskew.tables.data.profile import PanelProfile
from unskew.tables.methods.logistic import linear_features

_SHIFT = {0.0: 0.3, 0.25: 0.2, 0.6: 0.2, 1.5: 0.2, 4.0: 0.1}
"""The chance of each standard deviation of the log weights."""
_MAX_TABLE_ROWS = 20_000
_MAX_WEIGHT = 10
"""As a multiple of the mean."""


def inverse_propensities(table: Panel, sample: Panel, profile: PanelProfile) -> np.ndarray:
    """Return a factor for each of the table's rows, to multiply any weight that it has."""
    some = table[np.arange(0, len(table), 1 + len(table) // _MAX_TABLE_ROWS)]
    features = linear_features(profile, (some + sample).values)
    axes = principal_axes(features)
    weights = np.concatenate([part.weights / np.mean(part.weights**2) for part in (some, sample)])
    is_random = np.repeat([0.0, 1.0], [len(some), len(sample)])
    log_odds = np.log(weights @ is_random / (weights @ (1 - is_random)))

    blocks = [
        Block(np.ones((len(features), 1)), {3.0: 1.0}),
        Block((features - features.mean(0)) @ axes, _SHIFT),
    ]
    offsets = np.full(len(features), log_odds)
    _, of_axes = shrunken_regression(blocks, is_random, offsets, weights, binary=True)
    logs = linear_features(profile, table.values) @ (axes @ of_axes)
    factors = np.exp((logs - logs.mean()).clip(-10, 10))
    return np.minimum(factors / factors.mean(), _MAX_WEIGHT)
