"""Everything that may predict a column, as one standardised matrix that a chain keeps current."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from unskew.tables.data.study import Study
from unskew.tables.formulas.expressions import Cells, Expression


@dataclass(frozen=True, eq=False)
class Predictors:
    """In order: the features, their means in the row's group, the weight, and flags of gaps."""

    study: Study
    features: list[Expression]
    centres: np.ndarray
    units: np.ndarray
    peers: list[int]
    """The features whose mean over the other rows of a group is a predictor too."""
    flagged: list[int]
    """The shifted columns. Whether one is missing informs the others (Tompsett et al., 2018)."""

    @classmethod
    def of(
        cls, study: Study, features: list[Expression], peers: list[int], flagged: list[int]
    ) -> Self:
        centres, units = np.zeros(len(features)), np.ones(len(features))
        for at, feature in enumerate(features[1:], 1):
            values = feature(study.values)
            if len(values := values[np.isfinite(values)]):
                centres[at] = values.mean()
                # A 0/1 column keeps its unit, or a rare level would escape the prior.
                units[at] = 1 if np.isin(values, (0, 1)).all() else values.std() or 1
        return cls(study, features, centres, units, peers, flagged)

    @cached_property
    def needs(self) -> list[frozenset[int]]:
        """For each predictor, the columns of its own row that it is computed from."""
        others = len(self.peers) + len(self._fixed)
        return [feature.needs for feature in self.features] + [frozenset()] * others

    @cached_property
    def sources(self) -> list[frozenset[int]]:
        """The same, with those that it takes from other rows."""
        own = [feature.needs for feature in self.features]
        weight = [frozenset(range(len(self.study.names)))] * (self.study.weights is not None)
        flags = [frozenset([column]) for column in self.flagged]
        return own + [own[at] for at in self.peers] + weight + flags

    @cached_property
    def flags(self) -> dict[int, int]:
        """Where each flagged column's flag is."""
        first = len(self.needs) - len(self.flagged)
        return {column: at for at, column in enumerate(self.flagged, first)}

    def at(self, values: np.ndarray) -> np.ndarray:
        """Rows × predictors. What cannot be computed, as for a skipped question, is average."""
        z = np.empty((len(self.needs), values.shape[1]), np.float32)
        for at in range(len(self.features)):
            z[at] = self.standardised(at, values)
        for at, source in enumerate(self.peers, len(self.features)):
            z[at] = self.among_peers(z[source])
        for at, fixed in enumerate(self._fixed, len(self.features) + len(self.peers)):
            z[at] = fixed
        return np.ascontiguousarray(z.T)

    def standardised(self, at: int, cells: Cells) -> np.ndarray:
        values = (self.features[at](cells) - self.centres[at]) / self.units[at]
        return np.where(np.isfinite(values), values, 0)

    @cached_property
    def computed_from(self) -> list[list[int]]:
        """For each column, the predictors that change with it."""
        changing: list[list[int]] = [[] for _ in self.study.names]
        for at, own in enumerate(self.needs):
            for column in own:
                changing[column].append(at)
        return changing

    @cached_property
    def _fixed(self) -> list[np.ndarray]:
        weights = self.study.weights
        fixed = [] if weights is None else [(weights - weights.mean()) / (weights.std() or 1)]
        return fixed + [self.study.gaps[c] - self.study.gaps[c].mean() for c in self.flagged]

    def among_peers(self, values: np.ndarray) -> np.ndarray:
        """The mean of the others in each row's group, with one average row added to steady it."""
        groups = self.study.groups
        assert groups is not None
        return (np.bincount(groups, values)[groups] - values) / np.bincount(groups)[groups]
