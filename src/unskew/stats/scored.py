"""Scored rows, and each user's ranking of their own rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Scored:
    users: np.ndarray
    """Positions among `n_users`."""
    n_users: int
    targets: np.ndarray
    scores: np.ndarray
    truth: np.ndarray | None = None
    details: Mapping[str, np.ndarray] = field(default_factory=dict)
    """What else a task knows of each row, such as its `place` in the user's list."""

    def per_user(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.users, values, self.n_users)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.per_user(np.ones(len(self.users)))

    @cached_property
    def positives(self) -> np.ndarray:
        return self.per_user(self.targets)

    def credit(self, worth: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """For each user, the total worth of the ranks (1 is best) that their positives take.

        Tied rows share their ranks equally: the expected result of breaking ties at random.
        """
        order, ranks, ties = self._ranking
        shared = np.bincount(ties, worth(ranks)) / np.bincount(ties)
        return np.bincount(self.users[order], self.targets[order] * shared[ties], self.n_users)

    @cached_property
    def _ranking(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The order by user and falling score, then each sorted row's rank and tie group."""
        order = np.lexsort((-self.scores, self.users))
        users, scores = self.users[order], self.scores[order]
        first_row = (np.cumsum(self.counts) - self.counts).astype(np.int64)
        ranks = np.arange(1, len(order) + 1) - first_row[users]
        ties = np.cumsum((ranks == 1) | (scores != np.roll(scores, 1))) - 1
        return order, ranks, ties
