"""Choose the predictors of each column's imputation model."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from unskew.tables.imputation.chains.predictors import Predictors
from unskew.tables.imputation.chains.targets import Target

_MAX_COEFFICIENTS = 150
_DONORS_PER_PREDICTOR = 8
_MIN_DONORS_FOR_INDICATOR = 20
"""The donors that must lack another column before its missingness indicator is a predictor."""
NEARBY_VISITS = 3
"""This many visits each way always predict a visit. Further ones do if there are donors enough."""


class Occasion(NamedTuple):
    """Where a column of a table with a row for each person comes from."""

    source: int
    """The column of the table with a row for each visit."""
    visit: int | None
    """The visit's rank. None for a column that is the same at all of a person's visits."""


class PredictorSelector:
    """Chooses the predictors of a column that has too few donors for all of them.

    Like `quickpred` in mice, it ranks them by correlation with the column or its missingness.
    """

    def __init__(
        self, predictors: Predictors, required: np.ndarray, occasions: list[Occasion]
    ) -> None:
        self.predictors = predictors
        self.required = required
        self.occasions = dict(enumerate(occasions))
        self.design = predictors.design_matrix(predictors.study.values)
        gram = self.design.T @ self.design
        self.norms = np.sqrt(gram.diagonal()) + 1e-12
        self.correlations = np.abs(gram) / np.outer(self.norms, self.norms)

    def select_for(self, target: Target, ignored: Collection[int]) -> np.ndarray:
        """Return the positions of a target's predictors, which read no `ignored` column."""
        # A question's answers are no evidence about the gate that let it be asked.
        skips = self.predictors.study.skips
        excluded = {target.column} | {skip.column for skip in skips if skip.gate == target.column}
        n_equations = 1
        if target.scale == "categorical":
            n_equations = len(target.support) - 1
        return self.select(excluded, target.donors, ignored, n_equations)

    def select(
        self,
        responses: set[int],
        donors: np.ndarray,
        ignored: Collection[int],
        n_equations: int = 1,
    ) -> np.ndarray:
        """Return the positions of the best predictors of `responses` that do not read them."""
        predictors = self.predictors
        x = self.design[donors]
        unread = responses.union(ignored)
        usable = np.array([not variables & unread for variables in predictors.row_variables])
        usable[1:] &= (x != x[0]).any(0)[1:]  # only the intercept may be constant
        for column, index in predictors.indicator_index.items():
            n_lacking = predictors.study.gaps[column, donors].sum()
            usable[index] &= n_lacking >= _MIN_DONORS_FOR_INDICATOR

        is_response = np.array(
            [bool(variables) and variables <= responses for variables in predictors.row_variables]
        )
        with_response = self.correlations[is_response].max(0, initial=0)
        indicator_norm = np.sqrt(len(donors) * (1 - len(donors) / len(self.design)))
        if indicator_norm == 0:  # every row is a donor
            indicator_norm = np.inf
        with_missingness = np.abs(x.sum(0)) / self.norms / indicator_norm
        correlation = np.maximum(with_response, with_missingness).clip(0, 1)
        required = self._required_for(responses)
        # Required predictors rank above any correlation, and unusable ones below.
        priority = np.where(usable, correlation + 2 * required, -1)

        limit = min(
            len(donors) // _DONORS_PER_PREDICTOR, 2 * _MAX_COEFFICIENTS // (n_equations + 1)
        )
        n_selected = min(max(limit, np.sum(usable & required)), usable.sum())
        return np.sort(np.argsort(-priority, kind="stable")[:n_selected])

    def _required_for(self, responses: set[int]) -> np.ndarray:
        """With visits, require the responses' own nearby visits, and nothing from distant ones."""
        own = [self.occasions[column] for column in responses if column in self.occasions]
        visits = [occasion.visit for occasion in own if occasion.visit is not None]
        if not visits:
            return self.required
        sources = {occasion.source for occasion in own}
        related = set()
        distant = set()
        for column, (source, visit) in self.occasions.items():
            if visit is not None and abs(visit - visits[0]) > NEARBY_VISITS:
                distant.add(column)
            elif source in sources:
                related.add(column)
        variables = self.predictors.source_variables
        is_related = np.array([len(read) == 1 and read <= related for read in variables])
        return (self.required | is_related) & [distant.isdisjoint(read) for read in variables]
