"""A log as the top-N methods read it, and the held-out cases on which they are validated."""

import math
from dataclasses import dataclass, field
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from unskew.logs.data.features import Features
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.histories import Histories
from unskew.logs.methods.topn.item_statistics import Catalogue, hashes_of
from unskew.logs.methods.topn.ridge import related_blocks
from unskew.logs.methods.topn.svd import truncated_svd

MAX_VALIDATION_USERS = 40_000

_HORIZON = 10
"""In a log with times, only this many of a user's next rows count as relevant."""
_FEATURE_COMPONENTS = 48
_FEEDBACK_BY_PROBLEM: WeakKeyDictionary[LogProblem, "ImplicitFeedback"] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class EvaluationCases:
    """Histories, each with the held-out positives that its list should contain."""

    histories: Histories
    relevant: Histories

    def __len__(self) -> int:
        return len(self.histories)

    def __getitem__(self, block: slice) -> Self:
        cases = np.arange(*block.indices(len(self)))
        return type(self)(self.histories[cases], self.relevant[cases])

    def hits(self, lists: np.ndarray) -> np.ndarray:
        """Tell whether each item is relevant, for lists of shape cases × ranks."""
        return self.relevant.contains(np.arange(len(lists))[:, None], lists)


@dataclass(frozen=True, eq=False)
class ImplicitFeedback:
    """A problem's histories and features, by position.

    Each vocabulary has the problem's ids, followed by those that are known only by their features.
    """

    users: Vocabulary
    items: Vocabulary
    catalogue: Catalogue
    seed: int
    _blocks: dict[int, list[np.ndarray]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, problem: LogProblem) -> "ImplicitFeedback":
        """Read a problem, once for all the methods that share it."""
        if problem not in _FEEDBACK_BY_PROBLEM:
            _FEEDBACK_BY_PROBLEM[problem] = cls._read(problem)
        return _FEEDBACK_BY_PROBLEM[problem]

    @classmethod
    def _read(cls, problem: LogProblem) -> Self:
        log = problem.log
        context = problem.context
        users, user_components = _embed_features(problem.users, context.user_features, problem.seed)
        items, item_components = _embed_features(problem.items, context.item_features, problem.seed)

        median_weight = 1.0
        weights = log.extras.get("weight")
        if weights is not None:
            if weights.any():
                median_weight = float(np.median(weights[weights > 0]))
            weights = weights / median_weight

        # One more user, with no rows and no features, stands for any unknown user.
        histories = Histories.of(
            users=users.encode(log.users),
            items=items.encode(log.items),
            shape=(len(users) + 1, len(items)),
            times=log.extras.get("time"),
            weights=weights,
            liked=log.targets == 1,
            traits=np.pad(user_components, ((0, 1), (0, 0))),
        )
        catalogue = Catalogue(histories, item_components, hashes_of(items), median_weight)
        return cls(users, items, catalogue, problem.seed)

    @property
    def histories(self) -> Histories:
        return self.catalogue.log

    def item_blocks(self, n_inputs: int) -> list[np.ndarray]:
        """Group related items, for `ridge.regress`."""
        if n_inputs not in self._blocks:
            picks = self.histories.matrix(np.ones(len(self.histories.items)))
            self._blocks[n_inputs] = related_blocks(picks, n_inputs, self.seed)
        return self._blocks[n_inputs]

    def evaluation_cases(self, rows: Interactions, cases_per_user: int = 1) -> EvaluationCases:
        """Make cases of a sample of the users who have both a history and a positive in `rows`.

        If the rows come after the log, a user gives up to `cases_per_user` cases, each of which
        moves more of those rows into the history. That makes the most of a small log.
        """
        log = self.histories
        held_out = self._held_out_histories(rows)
        users = np.unique(held_out.users[held_out.liked])
        users = np.random.default_rng(self.seed).permutation(users)

        is_after_log = held_out.times >= log.times[log.starts[held_out.users + 1] - 1]
        is_temporal_split = log.median_gap > 0 and 2 * is_after_log.sum() > len(is_after_log)
        if is_temporal_split:
            horizon: float = _HORIZON
            cases_needed = math.ceil(MAX_VALIDATION_USERS / max(len(users), 1))
            cases_per_user = min(cases_needed, cases_per_user)
        else:
            horizon = np.inf
            cases_per_user = 1

        # Each case cuts a user's held-out rows in two, at evenly spaced and distinct points.
        lengths = held_out.counts[users[:MAX_VALIDATION_USERS], None]
        cuts = lengths * np.arange(cases_per_user) // cases_per_user
        is_distinct = np.diff(cuts, prepend=-1) > 0
        case_users = users[is_distinct.nonzero()[0]]
        case_rows = held_out[case_users]
        steps_past_cut = case_rows.positions - cuts[is_distinct][case_rows.users]

        is_within_horizon = (steps_past_cut >= 0) & (steps_past_cut < horizon)
        relevant = case_rows.filter_rows(is_within_horizon & case_rows.liked)
        histories = log[case_users]
        if cases_per_user > 1:
            histories = histories.followed_by(case_rows.filter_rows(steps_past_cut < 0))
        answerable = np.flatnonzero(relevant.counts)
        return EvaluationCases(histories[answerable], relevant[answerable])

    def _held_out_histories(self, rows: Interactions) -> Histories:
        """Keep the rows that a list could hold: a known item that is new to a known user."""
        log = self.histories
        users = self.users.encode(rows.users)
        items = self.items.encode(rows.items)
        # Leave sampled negatives out. In a log with times, they are the rows that have none.
        if "time" in rows.extras:
            is_logged = np.isfinite(rows.extras["time"])
        else:
            is_logged = rows.targets == 1
        is_usable = is_logged & (items != UNKNOWN) & (log.counts[users] > 0)
        distinct_users, user_index = np.unique(users, return_inverse=True)
        is_usable &= ~log[distinct_users].contains(user_index, items)
        return self.catalogue.new_histories(
            users[is_usable], items[is_usable], rows[is_usable], len(log)
        )


def _embed_features(
    logged_ids: Vocabulary, features: Features | None, seed: int
) -> tuple[Vocabulary, np.ndarray]:
    """Append the ids that have only features, and give every id its features' components."""
    if not features:
        return logged_ids, np.zeros((len(logged_ids), 0), np.float32)
    cold_ids = Vocabulary.of(features.ids).ids.difference(logged_ids.ids)
    ids = Vocabulary(logged_ids.ids.append(cold_ids))
    matrix = features.matrix(ids).astype(np.float32)
    _, singular_vectors = truncated_svd(matrix, _FEATURE_COMPONENTS, seed)
    return ids, matrix @ singular_vectors
