"""Training rows as positions, ready for a device."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from scipy import sparse

from unskew.io.threshold import Threshold
from unskew.kernels import Entries, Pattern
from unskew.logs.data.interactions import Interactions
from unskew.logs.data.observations import Context
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.shards import Rows, Shards, runs_of
from unskew.logs.data.vocabulary import UNKNOWN, Vocabulary
from unskew.training.checkpoints import Checkpoints
from unskew.training.workers import Workers


@dataclass(frozen=True, eq=False)
class ShardedProblem:
    """The same as a `LogProblem`, with the log in shards of users that may be elsewhere."""

    log: Shards
    rows: int
    users: Vocabulary
    items: Vocabulary
    positive: Threshold | None
    random: Interactions | None
    context: Context
    seed: int
    device: torch.device
    checkpoints: Checkpoints | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)


@dataclass(frozen=True, eq=False)
class LogProblem:
    log: Interactions
    random: Interactions | None
    validation: Interactions | None
    profile: LogProfile
    seed: int
    device: torch.device
    context: Context = field(default_factory=Context)
    checkpoints: Checkpoints | None = None

    @property
    def rows(self) -> int:
        return len(self.log)

    @property
    def positive(self) -> Threshold | None:
        return self.log.positive

    def sharded(self, columns: dict[str, np.ndarray]) -> "ShardedProblem":
        """The log with these columns beside its labels, for the threads of this process."""
        users, items = self.users.encode(self.log.users), self.items.encode(self.log.items)
        rows = Rows(users, items, columns | {"label": self.log.labels})
        runs = runs_of(np.bincount(users, minlength=len(self.users)))
        log = Shards.of(Workers(), [rows], runs, len(self.items))
        given = self.positive, self.random, self.context, self.seed, self.device, self.checkpoints
        return ShardedProblem(log, self.rows, self.users, self.items, *given)

    @cached_property
    def users(self) -> Vocabulary:
        return Vocabulary.of(*(part.users for part in self._parts))

    @cached_property
    def items(self) -> Vocabulary:
        return Vocabulary.of(*(part.items for part in self._parts))

    @property
    def _parts(self) -> list[Interactions]:
        parts = self.log, self.random, self.context.unclicked, self.context.unexamined
        return [part for part in parts if part]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def size(self) -> str:
        return "{:,} rows, {:,} users and {:,} items".format(self.rows, *self.shape)

    def generator(self) -> torch.Generator:
        """Always on the CPU, so that a seed gives the same start on every device."""
        return torch.Generator().manual_seed(self.seed)

    def entries(
        self, rows: Interactions | None, by_item: bool = False, values: np.ndarray | None = None
    ) -> Entries | None:
        """Those of `rows` whose ids are known, as a users × items matrix or its transpose.

        The entries hold the rows' targets, or else `values`.
        """
        if rows is None:
            return None
        users, items = self.users.encode(rows.users), self.items.encode(rows.items)
        known = (users != UNKNOWN) & (items != UNKNOWN)
        if not known.any():
            return None
        users, items, (n_users, n_items) = users[known], items[known], self.shape
        if by_item:
            pattern, order = Pattern.of(items, users, (n_items, n_users), self.device)
        else:
            pattern, order = Pattern.of(users, items, (n_users, n_items), self.device)
        values = (rows.targets if values is None else values)[known][order]
        return Entries(pattern, torch.tensor(values, dtype=torch.float32, device=self.device))

    def logged(self, by_item: bool = False, values: np.ndarray | None = None) -> Entries:
        entries = self.entries(self.log, by_item, values)
        assert entries, "the vocabularies hold every logged id"
        return entries

    @cached_property
    def exposable(self) -> sparse.csr_array | None:
        """The pairs that could have been logged. None stands for all of them."""
        if self.context.unclicked is None:
            return None
        return self.matrix(self.log + self.context.unclicked)[:-1]

    @property
    def all_pairs(self) -> int:
        """|D|"""
        return math.prod(self.shape) if self.exposable is None else self.exposable.nnz

    @property
    def density(self) -> float:
        """|B| / |D|, kept off 0 and 1."""
        return (self.seen.nnz + 0.5) / (self.all_pairs + 1)

    @cached_property
    def seen(self) -> sparse.csr_array:
        """Who logged what, with an empty last row for unknown users."""
        return self.matrix(self.log)

    def matrix(self, rows: Interactions) -> sparse.csr_array:
        """Which pairs occur in `rows`, with an empty last row."""
        pairs = self.users.encode(rows.users), self.items.encode(rows.items)
        shape = len(self.users) + 1, len(self.items)
        return sparse.coo_array((np.ones(len(rows), np.bool_), pairs), shape).tocsr()
