"""The problem and the fitter of a log whose rows are in shards."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from unskew.core.search import Job
from unskew.logs.data.fingerprint import fingerprint, merge_fingerprints
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Observations
from unskew.logs.data.sharded_log import ShardedLog
from unskew.logs.data.splits import LogTraining
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.fit.fitter import LogFitter
from unskew.logs.methods.learner import LogCandidate
from unskew.logs.methods.problem import LogProblem, ShardedProblem


@dataclass(frozen=True, eq=False, kw_only=True)
class ProblemInShards(LogProblem):
    """A problem whose `log` is empty, or has only the rows of a search's validation users."""

    data: ShardedLog

    @classmethod
    def of(cls, data: ShardedLog, job: Job, local_rows: Interactions | None = None) -> Self:
        return cls(
            log=local_rows or data.unsharded.log,
            random=data.unsharded.random,
            validation=None,
            profile=data.profile,
            seed=job.seed,
            device=job.device_for(data.profile.rows),
            context=data.unsharded.context,
            checkpoints=job.checkpoints,
            data=data,
        )

    @cached_property
    def users(self) -> Vocabulary:
        if self.log:
            return Vocabulary.of(self.log.users)
        return self.data.users

    @cached_property
    def items(self) -> Vocabulary:
        return self.data.items

    @property
    def rows(self) -> int:
        return self.profile.rows

    @cached_property
    def seen(self) -> sparse.csr_array:
        return self.data.seen()

    @property
    def liked(self) -> None:
        """The labels stay in the shards."""

    def sharded(self, columns: dict[str, np.ndarray]) -> ShardedProblem:
        return ShardedProblem(
            self.data.shards,
            self.rows,
            self.users,
            self.items,
            self.positive,
            self.random,
            self.context,
            self.seed,
            self.device,
            self.checkpoints,
        )


class ShardedFitter(LogFitter):
    """The fitter of a method that holds no rows out."""

    def __init__(self, data: ShardedLog) -> None:
        empty_log = data.unsharded.log
        self.data = data
        self.training = LogTraining(
            empty_log, data.unsharded.random, empty_log, "log", data.unsharded.context
        )
        self.profile = data.profile
        self.digest = data.digest

    def problem(self, candidate: LogCandidate, job: Job, final: bool = False) -> LogProblem:
        return ProblemInShards.of(self.data, job)


def sharded_fingerprint(data: ShardedLog) -> dict[str, np.ndarray]:
    """Return the fingerprint that the log would have if it were read whole."""
    return merge_fingerprints(data.map(_shard_fingerprint)) | fingerprint(data.unsharded)


def _shard_fingerprint(rows: Interactions) -> dict[str, np.ndarray]:
    if not rows:
        return {}
    return fingerprint(Observations(rows))
