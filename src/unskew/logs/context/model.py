"""The part of a recommender that adjusts its scores to a request's context."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from unskew.core.model import Stored
from unskew.io import Table, read_table
from unskew.logs.context.effects import Effects, apply_link
from unskew.logs.data import context_columns
from unskew.logs.data.context_columns import Levels
from unskew.logs.scorers.base import CalibratableScorer, Ranker, Scorer

if TYPE_CHECKING:
    from torch import Tensor

ContextColumns: TypeAlias = Mapping[str, np.ndarray]
"""Encoded context, by role, with one value for each request."""


@dataclass(frozen=True, eq=False)
class ContextModel:
    """Additive effects of context, on the logit of a probability or on a rating."""

    levels: Levels
    effects: Effects
    rating_bounds: tuple[float, float] | None
    """The lowest and highest rating. None means that scores are probabilities."""

    @property
    def roles(self) -> list[str]:
        """The names of the context's columns among a log's extras."""
        return list(context_columns.roles_of(self.levels))

    def read(self, table: Table) -> ContextColumns:
        """Encode the context columns of a table of requests."""
        return context_columns.read_context(table, self.levels)

    def recode(
        self, columns: ContextColumns | pd.DataFrame, levels: Levels, n_rows: int
    ) -> ContextColumns:
        """Translate context that another data set encoded, with `levels`, to this model's codes."""
        if levels == self.levels:
            return {role: np.asarray(columns[role]) for role in context_columns.roles_of(levels)}
        cells = context_columns.as_written(columns, levels)
        roles = context_columns.roles_of(self.levels)
        if not cells.columns.isin(self.levels).any():
            return dict.fromkeys(roles, np.full(n_rows, np.nan))
        return self.read(read_table(cells, roles, optional=roles))

    def adjust(self, scores: np.ndarray, columns: ContextColumns, items: np.ndarray) -> np.ndarray:
        """Move context-free scores to their rows' contexts."""
        linear = self.link(scores) + self.effects(columns, items)
        if self.rating_bounds:
            return linear.clip(*self.rating_bounds)
        return expit(linear)

    def link(self, scores: np.ndarray) -> np.ndarray:
        """Put scores on the scale on which the effects add."""
        return apply_link(scores, not self.rating_bounds)


@dataclass(frozen=True, eq=False)
class RequestScorer(Scorer):
    """A scorer whose rows are requests: each is a user of `base`, with a context."""

    base: Scorer
    context: ContextModel
    users: np.ndarray
    """Each request's user, as a position in `base`."""
    columns: ContextColumns

    def __call__(self, requests: np.ndarray, items: np.ndarray) -> np.ndarray:
        columns = {role: column[requests] for role, column in self.columns.items()}
        return self.context.adjust(self.base(self.users[requests], items), columns, items)

    def ranker(self, items: np.ndarray) -> Ranker:
        if isinstance(self.base, CalibratableScorer):
            grid = self.base.grid_scorer(items)
        else:  # the rankers of the other scorers give the scores themselves
            grid = self.base.ranker(items)

        def rank(requests: np.ndarray, buffer: "Tensor") -> "Tensor":
            scores = self.context.link(grid(self.users[requests], buffer).numpy())
            buffer.numpy()[:] = scores + self.context.effects.grid(self.columns, requests, items)
            return buffer

        return rank

    def stored(self) -> Stored:
        raise NotImplementedError("A RequestScorer lasts for one call. The model stores its parts.")
