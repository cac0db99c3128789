"""The predictors of all imputation models, as the columns of one standardised design matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from unskew.tables.data.study import ColumnValues, Study
from unskew.tables.formulas.expressions import Expression


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictors:
    """Every predictor that any column's imputation model may use.

    In order: the features, their cluster means, and missingness indicators.
    """

    study: Study
    features: list[Expression]
    """Functions of a row's values, with the intercept first."""
    means: np.ndarray
    sds: np.ndarray
    """With `means`, what each feature is standardised by."""
    cluster_mean_features: list[int]
    """The features whose mean over the other rows of a cluster is a predictor too."""
    indicator_columns: list[int]
    """The shifted columns. Their missingness predicts the others (Tompsett et al., 2018)."""

    @classmethod
    def build(
        cls,
        study: Study,
        features: list[Expression],
        cluster_mean_features: list[int],
        indicator_columns: list[int],
    ) -> Self:
        """Standardise each feature but the intercept by its observed values."""
        means = np.zeros(len(features))
        sds = np.ones(len(features))
        for index in range(1, len(features)):
            values = features[index](study.values)
            values = values[np.isfinite(values)]
            if not len(values):
                continue
            means[index] = values.mean()
            # A dummy variable is not scaled, or a rare level would escape the prior.
            if not np.isin(values, (0, 1)).all():
                sds[index] = _nonzero_sd(values)
        return cls(
            study=study,
            features=features,
            means=means,
            sds=sds,
            cluster_mean_features=cluster_mean_features,
            indicator_columns=indicator_columns,
        )

    def __len__(self) -> int:
        return len(self.row_variables)

    @cached_property
    def row_variables(self) -> list[frozenset[int]]:
        """For each predictor, the columns of the same row that it is computed from."""
        n_others = len(self.cluster_mean_features) + len(self._fixed_predictors)
        return [feature.variables for feature in self.features] + [frozenset()] * n_others

    @cached_property
    def source_variables(self) -> list[frozenset[int]]:
        """For each predictor, the columns that it carries information about, from any row."""
        sources = [feature.variables for feature in self.features]
        sources += [self.features[index].variables for index in self.cluster_mean_features]
        sources += [frozenset([column]) for column in self.indicator_columns]
        return sources

    @cached_property
    def indicator_index(self) -> dict[int, int]:
        """For each of `indicator_columns`, the position of its missingness indicator."""
        first = len(self) - len(self.indicator_columns)
        return {column: index for index, column in enumerate(self.indicator_columns, first)}

    @cached_property
    def derived_from(self) -> list[list[int]]:
        """For each column, the predictors to recompute when it is imputed."""
        derived: list[list[int]] = [[] for _ in self.study.names]
        for index, variables in enumerate(self.row_variables):
            for column in variables:
                derived[column].append(index)
        return derived

    def design_matrix(self, values: np.ndarray) -> np.ndarray:
        """Evaluate all predictors on `values`, as rows × predictors in single precision."""
        design = np.empty((len(self), values.shape[1]), np.float32)
        for index in range(len(self.features)):
            design[index] = self.evaluate(index, values)
        for index, feature in enumerate(self.cluster_mean_features, len(self.features)):
            design[index] = self.cluster_mean(design[feature])
        first_fixed = len(self.features) + len(self.cluster_mean_features)
        for index, predictor in enumerate(self._fixed_predictors, first_fixed):
            design[index] = predictor
        return np.ascontiguousarray(design.T)

    def evaluate(self, index: int, values: ColumnValues) -> np.ndarray:
        """Return a standardised feature. Where it is undefined, as after a skip, it is zero."""
        standardised = (self.features[index](values) - self.means[index]) / self.sds[index]
        return np.where(np.isfinite(standardised), standardised, 0)

    def excluding(self, indices: np.ndarray, columns: set[int] | frozenset[int]) -> np.ndarray:
        """Return those of the predictors that are computed from none of `columns`."""
        return indices[[columns.isdisjoint(self.row_variables[index]) for index in indices]]

    def cluster_mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of the other rows in each row's cluster, shrunk by one row of zero."""
        groups = self.study.groups
        assert groups is not None
        return (np.bincount(groups, values)[groups] - values) / np.bincount(groups)[groups]

    @cached_property
    def _fixed_predictors(self) -> list[np.ndarray]:
        """The missingness indicators, which imputation never changes."""
        fixed = []
        for column in self.indicator_columns:
            is_missing = self.study.gaps[column]
            fixed.append(is_missing - is_missing.mean())
        return fixed


def _nonzero_sd(values: np.ndarray) -> float:
    sd = values.std()
    if sd == 0:
        return 1
    return sd
