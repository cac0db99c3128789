"""A log as the list methods read it: histories, and a few numbers for each side's features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.logs.data.features import Features
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.lists.ridge import related_blocks
from unskew.logs.lists.spectrum import leading
from unskew.logs.problem import LogProblem
from unskew.logs.scorers.lists.catalogue import Catalogue
from unskew.logs.scorers.lists.histories import Histories

_DIRECTIONS = 48
"""How many numbers sum up a user's or an item's features."""
_READ: WeakKeyDictionary[LogProblem, "Picks"] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Picks:
    users: Vocabulary
    items: Vocabulary
    """Each has the problem's ids, and then those that are known by their features alone."""
    catalogue: Catalogue
    seed: int

    @classmethod
    def of(cls, problem: LogProblem) -> "Picks":
        """Read once for all the methods that share a problem."""
        if problem not in _READ:
            _READ[problem] = cls._read(problem)
        return _READ[problem]

    @classmethod
    def _read(cls, problem: LogProblem) -> Self:
        rows, context, seed = problem.log, problem.context, problem.seed
        users, traits = _described(problem.users, context.user_features, seed)
        items, attributes = _described(problem.items, context.item_features, seed)
        weights = rows.extras.get("weight", np.ones(1))
        usual = float(np.median(weights[weights > 0])) if weights.any() else 1.0
        traits = np.pad(traits, ((0, 1), (0, 0)))
        histories = Histories.of(
            users.encode(rows.users),
            items.encode(rows.items),
            (len(users) + 1, len(items)),  # the last stands for any unknown user
            rows.extras.get("time"),
            weights / usual if "weight" in rows.extras else None,
            rows.targets == 1,
            traits,
        )
        lots = pd.util.hash_array(items.ids.to_numpy()) / 2.0**64
        return cls(users, items, Catalogue(histories, attributes, lots, usual), seed)

    @property
    def histories(self) -> Histories:
        return self.catalogue.log

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        return related_blocks(self.histories.matrix(np.ones(len(self.histories.items))), self.seed)

    def wanted(self, rows: Interactions) -> tuple[np.ndarray, sparse.csr_array]:
        """The users who have a history and, in `rows`, a positive that could be listed for them.
        And those users × items, true for such positives.
        """
        users, items = self.users.encode(rows.users), self.items.encode(rows.items)
        kept = (rows.targets == 1) & (items != UNKNOWN) & (self.histories.counts[users] > 0)
        present, row = np.unique(users[kept], return_inverse=True)
        entries = np.ones(len(row), np.bool_), (row, items[kept])
        return present, sparse.coo_array(entries, (len(present), len(self.items))).tocsr()


def _described(
    logged: Vocabulary, features: Features | None, seed: int
) -> tuple[Vocabulary, np.ndarray]:
    if not features:
        return logged, np.zeros((len(logged), 0), np.float32)
    others = Vocabulary.of(features.ids).ids.difference(logged.ids)
    ids = Vocabulary(logged.ids.append(others))
    matrix = features.matrix(ids).astype(np.float32)
    return ids, matrix @ leading(matrix, _DIRECTIONS, seed)[1]
