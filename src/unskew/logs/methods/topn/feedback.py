"""A log as the list methods read it: histories, and a few numbers for each side's features."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from unskew.logs.data.features import Features
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.item_statistics import Catalogue
from unskew.logs.methods.topn.ridge import related_blocks
from unskew.logs.methods.topn.svd import leading

MOST_USERS = 40_000
"""That validate."""
_HORIZON = 10
"""How many of a user's next rows count."""
_DIRECTIONS = 48
"""How many numbers sum up a user's or an item's features."""
_READ: WeakKeyDictionary[LogProblem, "ImplicitFeedback"] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class EvaluationCases:
    """Histories, each with the held-out positives that its list should have."""

    histories: Histories
    wanted: Histories

    def __len__(self) -> int:
        return len(self.histories)

    def __getitem__(self, part: slice) -> Self:
        at = np.arange(*part.indices(len(self)))
        return type(self)(self.histories[at], self.wanted[at])

    def hits(self, lists: np.ndarray) -> np.ndarray:
        """Whether each place of each list holds a wanted item."""
        width, own = self.wanted.n_items + 1, np.arange(len(lists))[:, None]
        return np.isin(own * width + lists, self.wanted.users * np.int64(width) + self.wanted.items)


@dataclass(frozen=True, eq=False)
class ImplicitFeedback:
    users: Vocabulary
    items: Vocabulary
    """Each has the problem's ids, and then those that are known by their features alone."""
    catalogue: Catalogue
    seed: int

    @classmethod
    def of(cls, problem: LogProblem) -> "ImplicitFeedback":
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

    def queries(self, rows: Interactions, points: int = 1) -> EvaluationCases:
        """Of a sample of the users who have a history and, in `rows`, a positive to be listed.

        Where those rows come after the log, a user is asked at up to `points` on the way through
        them. That makes the most of a small log, and needs no further fit.
        """
        log, times = self.histories, rows.extras.get("time")
        users, items = self.users.encode(rows.users), self.items.encode(rows.items)
        logged = rows.targets == 1 if times is None else np.isfinite(times)  # no sampled negative
        kept = logged & (items != UNKNOWN) & (log.counts[users] > 0)
        kept &= ~log.has(users, items)  # a list never repeats an item
        later = self.catalogue.histories(users[kept], items[kept], rows[kept], len(log))
        present = np.random.default_rng(self.seed).permutation(np.unique(later.users[later.liked]))
        after = later.times >= log.times[log.starts[later.users + 1] - 1]
        in_order = log.usual_gap > 0 and 2 * after.sum() > len(after)
        points = min(math.ceil(MOST_USERS / max(len(present), 1)), points) if in_order else 1
        passed = later.counts[present[:MOST_USERS], None] * np.arange(points) // points
        distinct = np.diff(passed, prepend=-1) > 0
        whose = present[distinct.nonzero()[0]]
        ahead = later[whose]
        steps = ahead.places - passed[distinct][ahead.users]
        near = (steps >= 0) & (steps < (_HORIZON if in_order else np.inf))
        wanted = ahead.only(near & ahead.liked)
        histories = log[whose].joined(ahead.only(steps < 0)) if points > 1 else log[whose]
        asked = np.flatnonzero(wanted.counts)
        return EvaluationCases(histories[asked], wanted[asked])


def _described(
    logged: Vocabulary, features: Features | None, seed: int
) -> tuple[Vocabulary, np.ndarray]:
    if not features:
        return logged, np.zeros((len(logged), 0), np.float32)
    others = Vocabulary.of(features.ids).ids.difference(logged.ids)
    ids = Vocabulary(logged.ids.append(others))
    matrix = features.matrix(ids).astype(np.float32)
    return ids, matrix @ leading(matrix, _DIRECTIONS, seed)[1]
