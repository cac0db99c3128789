"""The input of a learner: the training rows, their vocabularies, a seed and a device."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from unskew.io.threshold import Threshold
from unskew.kernels import Entries, Pattern
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import LogMetadata
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.shards import Rows, Shards, balanced_ranges
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.training.checkpoints import Checkpoints
from unskew.training.workers import Workers


@dataclass(frozen=True, eq=False)
class ShardedProblem:
    """A `LogProblem` whose log is in shards of users, which other processes may hold."""

    log: Shards
    rows: int
    """The number of logged rows."""
    users: Vocabulary
    items: Vocabulary
    positive: Threshold | None
    random: Interactions | None
    context: LogMetadata
    seed: int
    device: torch.device
    checkpoints: Checkpoints | None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.users), len(self.items)


@dataclass(frozen=True, eq=False)
class LogProblem:
    """Everything that a learner may read, for a log in memory."""

    log: Interactions
    random: Interactions | None
    """The rows that were exposed at random, if the method may train on them."""
    validation: Interactions | None
    profile: LogProfile
    seed: int
    device: torch.device
    context: LogMetadata = field(default_factory=LogMetadata)
    checkpoints: Checkpoints | None = None

    @property
    def rows(self) -> int:
        """The number of logged rows."""
        return len(self.log)

    @property
    def n_values(self) -> int:
        return self.rows

    @property
    def positive(self) -> Threshold | None:
        """The rule that makes a label positive, or None for ratings."""
        return self.log.positive

    @cached_property
    def users(self) -> Vocabulary:
        return Vocabulary.of(*(part.users for part in self._training_parts))

    @cached_property
    def items(self) -> Vocabulary:
        return Vocabulary.of(*(part.items for part in self._training_parts))

    @property
    def _training_parts(self) -> list[Interactions]:
        parts = self.log, self.random, self.context.unclicked, self.context.unexamined
        return [part for part in parts if part]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.users), len(self.items)

    @property
    def size(self) -> str:
        """The problem's size in words, for messages."""
        n_users, n_items = self.shape
        return f"{self.rows:,} rows, {n_users:,} users and {n_items:,} items"

    def generator(self) -> torch.Generator:
        """Make a seeded generator. It is on the CPU, so that every device gets the same start."""
        return torch.Generator().manual_seed(self.seed)

    def sharded(self, columns: dict[str, np.ndarray]) -> ShardedProblem:
        """Cut the log, with these further columns, into shards for the threads of this process."""
        users = self.users.encode(self.log.users)
        items = self.items.encode(self.log.items)
        rows = Rows(users, items, columns | {"label": self.log.labels})
        runs = balanced_ranges(np.bincount(users, minlength=len(self.users)))
        return ShardedProblem(
            log=Shards.of(Workers(), [rows], runs, len(self.items)),
            rows=self.rows,
            users=self.users,
            items=self.items,
            positive=self.positive,
            random=self.random,
            context=self.context,
            seed=self.seed,
            device=self.device,
            checkpoints=self.checkpoints,
        )

    def entries(
        self, rows: Interactions | None, by_item: bool = False, values: np.ndarray | None = None
    ) -> Entries | None:
        """Put rows on the device as a sparse users × items matrix, or as its transpose.

        The entries hold `values`, which default to the rows' targets. Rows with an unknown id are
        dropped, and the result is None if no row is left.
        """
        if rows is None:
            return None
        users = self.users.encode(rows.users)
        items = self.items.encode(rows.items)
        is_known = (users != UNKNOWN) & (items != UNKNOWN)
        if not is_known.any():
            return None

        users = users[is_known]
        items = items[is_known]
        n_users, n_items = self.shape
        if by_item:
            pattern, order = Pattern.of(items, users, (n_items, n_users), self.device)
        else:
            pattern, order = Pattern.of(users, items, (n_users, n_items), self.device)

        if values is None:
            values = rows.targets
        values = values[is_known][order]
        return Entries(pattern, torch.tensor(values, dtype=torch.float32, device=self.device))

    def log_entries(self, by_item: bool = False, values: np.ndarray | None = None) -> Entries:
        """Return the `entries` of the log itself."""
        entries = self.entries(self.log, by_item, values)
        assert entries, "the vocabularies hold every logged id"
        return entries

    @cached_property
    def exposable(self) -> sparse.csr_array | None:
        """The pairs that could have been logged. None stands for all pairs."""
        if self.context.unclicked is None:
            return None
        return self.matrix(self.log + self.context.unclicked)[:-1]

    @property
    def n_exposable_pairs(self) -> int:
        """The number of pairs that could have been logged, |D|."""
        if self.exposable is None:
            return math.prod(self.shape)
        return self.exposable.nnz

    @property
    def density(self) -> float:
        """The share of those pairs that were logged, smoothed so that it is neither 0 nor 1."""
        return (self.seen.nnz + 0.5) / (self.n_exposable_pairs + 1)

    @cached_property
    def seen(self) -> sparse.csr_array:
        """The `matrix` of the log itself."""
        return self.matrix(self.log)

    @property
    def liked(self) -> Interactions | None:
        """The log's positive rows, if it has others too."""
        if self.positive is None or self.log.targets.all():
            return None
        return self.log[self.log.targets == 1]

    def matrix(self, rows: Interactions) -> sparse.csr_array:
        """Mark the rows' pairs in a users × items matrix. Its last row, for UNKNOWN, is empty."""
        pairs = self.users.encode(rows.users), self.items.encode(rows.items)
        shape = len(self.users) + 1, len(self.items)
        return sparse.coo_array((np.ones(len(rows), np.bool_), pairs), shape).tocsr()
