"""Share the budget of `auto` for lists among members, tuning and the re-ranker.

All seconds are estimates for one core, so the plan is the same on any machine.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from unskew.logs.fit.topn_members import shrunk_to, suitable_members, with_cheap_member
from unskew.logs.methods.learner import LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.base import Cost, estimate_cost
from unskew.logs.methods.topn.blend import Blend
from unskew.logs.methods.topn.retrieval import FEWEST_ITEMS_FOR_CELLS

MIN_TUNING_USERS = 100
"""With fewer users who have a validation row, the guesses are safer than any search."""
_MAX_TUNING_USERS = 6000
_LEAST_MEMBERS = 2
"""Whatever the budget, so that lists are personal."""
_ROOM_TO_VALIDATE = 0.5
"""In trainings of all members. With less, another member gains more than validation does."""
_TUNING_SHARE_OF_SPARE_TIME = 0.4
_MOST_TUNING = 4
"""In trainings of all members. Beyond that, more time buys nothing."""
_READING_SECONDS_PER_ROW = 1e-6
_INDEXING_SECONDS_PER_ITEM = 1e-5
_CLUSTERING_SECONDS_PER_ITEM = 3e-5
_SECONDS_PER_SHORTLIST = 3e-4
_SECONDS_PER_SCORE = 3e-8


@dataclass(eq=False)
class Allowance:
    """The estimated seconds that are left for some work."""

    seconds: float

    def spend(self, seconds: float) -> bool:
        """Take this many, if they are left."""
        if seconds > self.seconds:
            return False
        self.seconds -= seconds
        return True

    def split_off(self, seconds: float) -> "Allowance":
        """Set some aside. `take_back` returns what is left of them."""
        self.seconds -= seconds
        return Allowance(seconds)

    def take_back(self, part: "Allowance") -> None:
        self.seconds += part.seconds


@dataclass(frozen=True, eq=False)
class ListBudget:
    members: list[tuple[LogCandidate, float]]
    """Each with all the seconds that it takes."""
    validates: bool
    """If not, each member is trained once, on all rows, and keeps its guesses."""
    spare: Allowance
    notes: list[str] = field(default_factory=list)

    @classmethod
    def plan(cls, budget: float, problem: LogProblem, n_fits: int, must_validate: bool) -> Self:
        """`n_fits` is how often a member is trained if some rows are held out."""
        candidates = suitable_members(problem)
        n_items = problem.shape[1]
        overhead = _READING_SECONDS_PER_ROW * len(problem.log)
        overhead += _INDEXING_SECONDS_PER_ITEM * n_items
        if n_items >= FEWEST_ITEMS_FOR_CELLS:
            overhead += _CLUSTERING_SECONDS_PER_ITEM * n_items
        training = sum(estimate_cost(each, problem).training for each in candidates)
        validating = 2 * overhead + n_fits * training + _ROOM_TO_VALIDATE * (overhead + training)
        validates = must_validate or budget > validating
        if validates:
            overhead *= 2
        else:
            n_fits = 1
        for_all = overhead + n_fits * training
        overhead = min(overhead, budget / 2)

        spare = Allowance(budget - overhead)
        members: list[tuple[LogCandidate, float]] = []
        for candidate in with_cheap_member(candidates, problem, spare.seconds / n_fits):
            candidate = shrunk_to(candidate, problem, spare.seconds / n_fits)
            seconds = n_fits * estimate_cost(candidate, problem).training
            if len(members) < _LEAST_MEMBERS:
                seconds = min(seconds, 0.99 * spare.seconds)
            if spare.spend(seconds):
                members.append((candidate, seconds + overhead))
                overhead = 0  # the first member carries it

        kept = [candidate.label for candidate, _ in members]
        notes = []
        if left_out := [each.label for each in candidates if each.label not in kept]:
            notes.append(
                f"The budget of {budget:g} s leaves out {', '.join(left_out)}. All members need "
                f"{math.ceil(for_all):,} s."
            )
        return cls(members, validates, spare, notes)

    def for_tuning(self, blend: Blend, costs: list[Cost], n_cases: int) -> tuple[int, Allowance]:
        """Return how many validation users to tune on, and the time for trials on them."""
        seconds = _TUNING_SHARE_OF_SPARE_TIME * self.spare.seconds
        per_user = shortlist_seconds(blend, costs)
        affordable = np.clip(seconds / 3 / per_user, MIN_TUNING_USERS, _MAX_TUNING_USERS)
        n_users = min(int(affordable), n_cases)
        finding = self.spare.split_off(n_users * per_user).seconds
        one_round = finding + sum(cost.training for cost in costs)
        return n_users, self.spare.split_off(min(seconds - finding, _MOST_TUNING * one_round))


def shortlist_seconds(blend: Blend, costs: Iterable[Cost]) -> float:
    """Estimate the time to make one user's shortlist."""
    n_scores = blend.catalogue.log.n_items
    if blend.layout is not None:
        n_scores = blend.layout.width
    by_member = sum(cost.per_user for cost in costs)
    return _SECONDS_PER_SHORTLIST + _SECONDS_PER_SCORE * n_scores + by_member
