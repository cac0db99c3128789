"""ALS on a log in shards. A sample of the users comes to this process, to judge any search."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from unskew.core.search import Job
from unskew.io.threshold import Threshold
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.sharded_log import ShardedLog
from unskew.logs.data.shards import Shard, Shards
from unskew.logs.data.tally import Tally, tally_of
from unskew.logs.fit.sharded import ProblemInShards
from unskew.logs.fit.topn import ListFitter
from unskew.logs.fit.topn_rows import ListTraining, hold_out_for_lists
from unskew.logs.methods.learner import LogCandidate
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.als import AlsLearner
from unskew.logs.methods.topn.als_sweeps import CONFIDENCE, shard_both_ways
from unskew.logs.methods.topn.feedback import MAX_VALIDATION_USERS, ImplicitFeedback
from unskew.logs.methods.topn.histories import Histories, HistoryWeighting
from unskew.logs.methods.topn.item_statistics import Catalogue, hashes_of
from unskew.logs.readers.shard_eligibility import MANY_ROWS
from unskew.training.coordinate_search import Guess


class ShardedAlsFitter(ListFitter):
    """Trials train on every shard, and are judged by the lists of a sample of the users."""

    def __init__(self, data: ShardedLog, job: Job) -> None:
        empty_log = data.unsharded.log
        no_rows = ListTraining(
            empty_log, data.unsharded.random, empty_log, "log", data.unsharded.context
        )
        super().__init__(no_rows, data.profile, job)
        self.data = data
        self.digest = data.digest

    def with_data_defaults(self, candidate: LogCandidate) -> LogCandidate:
        method = replace(candidate.method, learner=_ShardedAls)
        return replace(super().with_data_defaults(candidate), method=method)

    @cached_property
    def _rows_are_equal(self) -> bool:
        if "weight" in self.data.unsharded.log.extras:
            return False
        return not any(self.data.shards.map(Shard.has_repeats))

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        if final:
            self._problems = {}
            return ProblemInShards.of(self.data, job)
        sample = replace(self.data.unsharded, log=self._sample_of_users())
        self.training = hold_out_for_lists(sample, job.seed)
        remaining = self.data.without(self.training.validation)
        self._problems = {False: ProblemInShards.of(remaining, job, self.training.log)}
        return self._problems[False]

    def _sample_of_users(self) -> Interactions:
        """Fetch the users that a fit in memory would validate on: those of the lowest hashes."""
        row_counts = self.data.shards.counts()
        user_hashes = pd.util.hash_array(self.data.users.ids.to_numpy())
        order = np.lexsort((user_hashes, row_counts < 2))
        affordable = np.searchsorted(row_counts[order].cumsum(), MANY_ROWS)
        is_chosen = np.zeros(len(order), np.bool_)
        is_chosen[order[: np.clip(affordable, 1, 2 * MAX_VALIDATION_USERS)]] = True
        return self.data.collect_users(is_chosen)


class _ShardedAls(AlsLearner):
    """Its `histories` are the validation users', or everyone's in a memory-mapped file."""

    median_gap = 0

    def read_feedback(self, problem: LogProblem) -> ImplicitFeedback:
        assert isinstance(problem, ProblemInShards)
        assert problem.positive
        data = problem.data
        n_users = len(data.users) + 1  # the last stands for any unknown user
        n_items = len(data.items)
        usual_weight = _median_weight(data)

        to_histories = partial(_as_histories, n_users, n_items, problem.positive, usual_weight)
        runs = [*data.shards.id_ranges[:-1], slice(data.shards.id_ranges[-1].start, n_users)]
        self._shards = replace(data.shards.transform(to_histories), id_ranges=runs)
        self._sizes = n_users, n_items, int(self._shards.counts().sum())
        self._sides: dict[HistoryWeighting, tuple[Shards, Shards]] = {}
        if problem.log:
            return ImplicitFeedback.of(problem)

        if "time" in data.unsharded.log.extras:
            starts, items, strengths, liked, times = self._shards.spool_to_disk(
                "strengths", "liked", "times"
            )
        else:
            starts, items, strengths, liked = self._shards.spool_to_disk("strengths", "liked")
            times = np.zeros(len(items))
        no_traits = np.zeros((n_users, 0), np.float32)
        histories = Histories(starts, items, strengths, liked, times, no_traits, n_items)
        no_attributes = np.zeros((n_items, 0), np.float32)
        catalogue = Catalogue(histories, no_attributes, hashes_of(data.items), usual_weight)
        return ImplicitFeedback(data.users, data.items, catalogue, problem.seed)

    def guesses(self) -> dict[str, Guess]:
        if not self.problem.log:
            return {}
        searched = {"emphasis", *self.method_guesses()}
        return {name: guess for name, guess in super().guesses().items() if name in searched}

    @property
    def sizes(self) -> tuple[int, int, int]:
        return self._sizes

    def confidence_by_item(self, weighting: HistoryWeighting) -> np.ndarray:
        shards = self._shards.transform(partial(_weighted, weighting))
        return sum(shards.map(partial(_totals_by_item, shards.width)), np.zeros(shards.width))

    def confidence_shards(self, weighting: HistoryWeighting) -> tuple[Shards, Shards]:
        if weighting not in self._sides:
            self._sides.clear()
            self._sides[weighting] = shard_both_ways(
                self._shards.transform(partial(_weighted, weighting))
            )
        return self._sides[weighting]


def _median_weight(data: ShardedLog) -> float:
    """Return the median of the positive weights, or 1 if there are none."""
    if "weight" not in data.unsharded.log.extras:
        return 1.0
    weights = tally_of(data.shards, "weight", Threshold(">", 0))
    is_positive = weights.labels > 0
    if not is_positive.any():
        return 1.0
    return Tally(weights.labels[is_positive], weights.counts[is_positive]).median()


def _as_histories(
    n_users: int, n_items: int, rule: Threshold, usual_weight: float, shard: Shard
) -> Shard:
    users, items, columns = shard.rows()
    shard_users = len(shard.starts) - 1
    if shard.ids.stop == n_users - 1:  # the unknown user joins the last shard
        shard_users += 1
    weights = None
    if "weight" in columns:
        weights = columns["weight"] / usual_weight
    histories = Histories.of(
        users - shard.first,
        items,
        (shard_users, n_items),
        columns.get("time"),
        weights,
        rule(columns["label"]),
    )
    history_columns = {"strengths": histories.strengths, "liked": histories.liked}
    if "time" in columns:
        history_columns["times"] = histories.times
    return Shard(shard.first, histories.starts, histories.items, history_columns)


def _weighted(weighting: HistoryWeighting, shard: Shard) -> Shard:
    unused = np.zeros(0)
    strengths = shard.columns["strengths"]
    liked = shard.columns["liked"]
    histories = Histories(shard.starts, shard.others, strengths, liked, unused, unused, 0)
    return shard._replace(columns={CONFIDENCE: weighting.confidence(histories)})


def _totals_by_item(n_items: int, shard: Shard) -> np.ndarray:
    return np.bincount(shard.others, shard.columns[CONFIDENCE], n_items)
