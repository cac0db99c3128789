"""ALS on a log in shards. A sample of the users comes to this process, to judge any search."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from unskew.core.search import Job
from unskew.io.threshold import Threshold
from unskew.logs.data.sharded_log import ShardedLog
from unskew.logs.data.shards import Shard, Shards
from unskew.logs.data.tally import Tally, tally_of
from unskew.logs.fit.sharded import FitterInShards, ProblemInShards
from unskew.logs.fit.topn import ListFitter, held_back
from unskew.logs.methods.learner import LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.als_sweeps import WORTH, sides_of
from unskew.logs.methods.topn.feedback import MOST_USERS, ImplicitFeedback
from unskew.logs.methods.topn.histories import Histories, HistoryWeighting
from unskew.logs.methods.topn.item_statistics import Catalogue
from unskew.logs.methods.topn.learners import Als
from unskew.logs.readers.shard_eligibility import MANY_ROWS
from unskew.training.coordinate_search import Guess


class AlsFitter(FitterInShards, ListFitter):
    def __init__(self, whole: ShardedLog) -> None:
        super().__init__(whole)
        self._problems = {}

    def settled(self, candidate: LogCandidate) -> LogCandidate:
        method = replace(candidate.method, learner=_AlsInShards)
        return replace(super().settled(candidate), method=method)

    @cached_property
    def _rows_are_equal(self) -> bool:
        weighted = "weight" in self.whole.rest.log.extras
        return not (weighted or any(self.whole.shards.map(Shard.has_repeats)))

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        if final:
            self._problems = {}
            return super().problem(candidate, job)
        whole, counts = self.whole, self.whole.shards.counts()
        order = np.lexsort((pd.util.hash_array(whole.users.ids.to_numpy()), counts < 2))
        count = np.clip(np.searchsorted(counts[order].cumsum(), MANY_ROWS), 1, 2 * MOST_USERS)
        validation_users = whole.of_users(np.isin(np.arange(len(order)), order[:count]))
        self.training = held_back(replace(whole.rest, log=validation_users), job.seed)
        rest = whole.without(self.training.validation)
        self._problems = {False: ProblemInShards.of(rest, job, self.training.log)}
        return self._problems[False]


class _AlsInShards(Als):
    """Its `rows` are the judges' histories, or else all of them in a file, which it never scans."""

    usual_gap = 0

    def read(self, problem: LogProblem) -> ImplicitFeedback:
        assert isinstance(problem, ProblemInShards)
        assert problem.positive
        whole, usual = problem.whole, 1.0
        if "weight" in whole.rest.log.extras:
            weights = tally_of(whole.shards, "weight", Threshold(">", 0))
            if (given := weights.labels > 0).any():
                usual = Tally(weights.labels[given], weights.counts[given]).median()
        (*runs, last), (users, items) = whole.shards.runs, (len(whole.users) + 1, len(whole.items))
        shards = whole.shards.changed(partial(_histories, users, items, problem.positive, usual))
        self._shards = replace(shards, runs=[*runs, slice(last.start, users)])
        self._sizes = users, items, int(self._shards.counts().sum())
        self._sides: dict[HistoryWeighting, tuple[Shards, Shards]] = {}
        if problem.log:
            return ImplicitFeedback.of(problem)
        timed = "time" in whole.rest.log.extras
        starts, picked, strengths, liked, *times = self._shards.spooled(
            "strengths", "liked", *["times"] * timed
        )
        columns = picked, strengths, liked, times[0] if timed else np.zeros(len(picked))
        histories = Histories(starts, *columns, np.zeros((users, 0), np.float32), items)
        lots = pd.util.hash_array(whole.items.ids.to_numpy()) / 2.0**64
        catalogue = Catalogue(histories, np.zeros((items, 0), np.float32), lots, usual)
        return ImplicitFeedback(whole.users, whole.items, catalogue, problem.seed)

    def guesses(self) -> dict[str, Guess]:
        usual = super().guesses() if self.problem.log else {}
        return {name: usual[name] for name in usual if name in ("emphasis", *self.starts())}

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self._sizes

    def worth_by_item(self, weighting: HistoryWeighting) -> np.ndarray:
        shards = self._shards.changed(partial(_worth, weighting))
        return sum(shards.map(partial(_by_item, shards.width)), np.zeros(shards.width))

    def sides(self, weighting: HistoryWeighting) -> tuple[Shards, Shards]:
        if weighting not in self._sides:
            self._sides.clear()
            self._sides[weighting] = sides_of(self._shards.changed(partial(_worth, weighting)))
        return self._sides[weighting]


def _histories(users: int, items: int, rule: Threshold, usual: float, shard: Shard) -> Shard:
    """The last user, who stands for any unknown one, joins the last shard."""
    (ids, picked, columns), count = (
        shard.rows(),
        len(shard.starts) - 1 + (shard.ids.stop == users - 1),
    )
    weights = columns["weight"] / usual if "weight" in columns else None
    own = Histories.of(
        ids - shard.first,
        picked,
        (count, items),
        columns.get("time"),
        weights,
        rule(columns["label"]),
    )
    kept = "strengths", "liked", *["times"] * ("time" in columns)
    return Shard(shard.first, own.starts, own.items, {name: getattr(own, name) for name in kept})


def _worth(weighting: HistoryWeighting, shard: Shard) -> Shard:
    strengths, liked, nothing = shard.columns["strengths"], shard.columns["liked"], np.zeros(0)
    rows = Histories(shard.starts, shard.others, strengths, liked, nothing, nothing, 0)
    return shard._replace(columns={WORTH: weighting.worth(rows)})


def _by_item(items: int, shard: Shard) -> np.ndarray:
    return np.bincount(shard.others, shard.columns[WORTH], items)
