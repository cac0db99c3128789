"""Measure the associations among variables, and between variables and missingness."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from unskew.tables.data.study import Study

_MAX_DUMMIES = 8
_MAX_ROWS = 20_000


class NumericFeatures(NamedTuple):
    """A study's numeric variables, and dummy variables for the commonest levels of the others."""

    values: np.ndarray
    """Features × rows, with NaN where missing."""
    columns: np.ndarray
    """The study's column that each feature comes from."""
    names: list[str]


def select_auxiliaries(study: Study, variables: Collection[int], limit: int) -> list[int]:
    """Return the other columns that best predict `variables` or their missingness.

    Like `quickpred` in mice, it goes by the largest absolute correlation.
    """
    candidates = [column for column in range(len(study.names)) if column not in variables]
    if len(candidates) <= limit:
        return candidates

    incomplete = [column for column in variables if study.gaps[column].any()]
    sample = subsample(study)
    features = numeric_features(sample)
    targets = np.r_[features.values[np.isin(features.columns, incomplete)], sample.gaps[incomplete]]
    correlations = np.abs(_normalise(features.values) @ _normalise(targets).T)

    strength = np.zeros(len(study.names))
    np.maximum.at(strength, features.columns, correlations.max(1, initial=0))
    return sorted(candidates, key=lambda column: -strength[column])[:limit]


def numeric_features(study: Study) -> NumericFeatures:
    """Encode every variable as numbers that can be averaged and correlated."""
    features = []
    columns = []
    names = []
    for column, (name, values) in enumerate(zip(study.names, study.values, strict=True)):
        encoded = {}
        if study.levels[column] is None:
            encoded[name] = values
        else:
            levels = levels_by_frequency(values)[:_MAX_DUMMIES]
            if len(levels) == 2:
                levels = levels[1:]  # the rarer level says everything
            for level in levels:
                dummy = np.where(np.isnan(values), np.nan, values == level)
                encoded[f"{name}={study.format_value(column, level)}"] = dummy

        for feature_name, feature in encoded.items():
            features.append(feature)
            columns.append(column)
            names.append(feature_name)
    return NumericFeatures(
        values=np.reshape(features, (len(features), len(study))),
        columns=np.array(columns, int),
        names=names,
    )


def levels_by_frequency(values: np.ndarray) -> np.ndarray:
    """Return the distinct observed values, with the commonest first."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return levels[np.argsort(-counts, kind="stable")]


def subsample(study: Study) -> Study:
    """Return a fixed random sample of the rows, large enough to rank associations by."""
    if len(study) <= _MAX_ROWS:
        return study
    return study[np.random.default_rng(0).choice(len(study), _MAX_ROWS, replace=False)]


def centre(features: np.ndarray) -> np.ndarray:
    """Subtract each feature's observed mean, and put zeros where it is missing."""
    observed = ~np.isnan(features)
    means = np.nansum(features, 1, keepdims=True) / observed.sum(1, keepdims=True).clip(1)
    return np.where(observed, features - means, 0)


def _normalise(features: np.ndarray) -> np.ndarray:
    """Centre each feature and scale it to length one, so that dot products are correlations."""
    features = centre(features)
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-300)
