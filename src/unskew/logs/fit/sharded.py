"""The usual fitters, for a log whose rows are in shards."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unskew.core.fitting import Fit
from unskew.core.model import Record
from unskew.core.search import Job
from unskew.logs.data.fingerprint import _SAMPLED, fingerprint
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.sharded_log import ShardedLog
from unskew.logs.data.splits import LogTraining
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.fit.fitter import LogFitter
from unskew.logs.methods.learner import IndexedScorer, LogCandidate
from unskew.logs.methods.problem import LogProblem, ShardedProblem
from unskew.logs.model import Recommender

_NO_TIME_EFFECTS = "The log was read in shards, so its times only order repeated ratings."


@dataclass(frozen=True, eq=False, kw_only=True)
class ProblemInShards(LogProblem):
    """Its `log` is empty, or has only the users who judge a search."""

    whole: ShardedLog

    @classmethod
    def of(
        cls, whole: ShardedLog, job: Job, validation_users: Interactions | None = None
    ) -> "ProblemInShards":
        rest, device = whole.rest, job.device_for(whole.profile.rows)
        rows = validation_users or rest.log, rest.random, None, whole.profile
        return cls(*rows, job.seed, device, rest.context, job.checkpoints, whole=whole)

    @cached_property
    def users(self) -> Vocabulary:
        return Vocabulary.of(self.log.users) if self.log else self.whole.users

    @cached_property
    def items(self) -> Vocabulary:
        return self.whole.items

    @property
    def rows(self) -> int:
        return self.profile.rows

    @cached_property
    def seen(self) -> sparse.csr_array:
        return self.whole.seen()

    def sharded(self, columns: dict[str, np.ndarray]) -> ShardedProblem:
        given = self.positive, self.random, self.context, self.seed, self.device, self.checkpoints
        return ShardedProblem(self.whole.shards, self.rows, self.users, self.items, *given)


class FitterInShards(LogFitter):
    """For a method that holds no rows out."""

    def __init__(self, whole: ShardedLog) -> None:
        rest, self.whole = whole.rest, whole
        self.training = LogTraining(rest.log, rest.random, rest.log, "log", rest.context)
        self.profile, self.digest = whole.profile, whole.digest

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        return ProblemInShards.of(self.whole, job)

    def model(self, record: Record, fit: Fit[LogProblem, IndexedScorer]) -> Recommender:
        model = LogFitter.model(self, record, fit)
        model._extras = model._extras | _merged(self.whole.map(_fingerprint))
        if self.whole.task == "rating" and "time" in self.whole.rest.log.extras:
            model._record.notes.append(_NO_TIME_EFFECTS)
        return model


def _fingerprint(rows: Interactions) -> dict[str, np.ndarray]:
    return fingerprint(Observations(rows)) if rows else {}


def _merged(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each has the least keys of its shard, with their counts. No two share a key."""
    parts = list(filter(None, parts))
    whole = {name: np.hstack([own[name] for own in parts]) for name in parts[0]}
    return {name: own[:, np.argsort(own[0])[:_SAMPLED]] for name, own in whole.items()}
