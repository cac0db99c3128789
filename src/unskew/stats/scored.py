"""Scored rows, and each user's ranking of their own rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

CASE_WEIGHT = "case_weight"
"""The column of a table of predictions that has the rows' weights, if they have any."""


@dataclass(frozen=True, eq=False)
class Scored:
    """The input of every metric: each row's user, target and score."""

    users: np.ndarray
    """Each row's user, as an index below `n_users`."""
    n_users: int
    targets: np.ndarray
    scores: np.ndarray
    truth: np.ndarray | None = None
    """Each row's true probability, if it was simulated."""
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further columns that a task's metrics read, such as a row's `place` in the user's list."""
    weights: np.ndarray | None = None
    """How many cases each row of a table stands for. Metrics of a user's ranking take none."""

    @property
    def row_weights(self) -> np.ndarray:
        if self.weights is None:
            return np.ones(len(self.users))
        return self.weights

    def per_user(self, values: np.ndarray) -> np.ndarray:
        if self.weights is not None:
            values = values * self.weights
        return np.bincount(self.users, values, self.n_users)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.per_user(np.ones(len(self.users)))

    @cached_property
    def positives(self) -> np.ndarray:
        return self.per_user(self.targets)

    def sum_rank_gains(self, gain_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """For each user, sum `gain_at(rank)` over their positives. The best rank is 1.

        Tied rows share their ranks equally: the expected result of breaking ties at random.
        """
        order, ranks, ties = self._ranking
        shared = np.bincount(ties, gain_at(ranks)) / np.bincount(ties)
        return np.bincount(self.users[order], self.targets[order] * shared[ties], self.n_users)

    @cached_property
    def _ranking(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The order by user and falling score, then each sorted row's rank and tie group."""
        order = np.lexsort((-self.scores, self.users))
        users = self.users[order]
        scores = self.scores[order]
        first_row = (np.cumsum(self.counts) - self.counts).astype(np.int64)
        ranks = np.arange(1, len(order) + 1) - first_row[users]
        ties = np.cumsum((ranks == 1) | (scores != np.roll(scores, 1))) - 1
        return order, ranks, ties
