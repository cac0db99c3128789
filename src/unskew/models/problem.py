"""Training rows as positions, ready for a device."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from unskew.data.interactions import Interactions
from unskew.data.profile import Profile
from unskew.data.vocabulary import UNKNOWN, Vocabulary
from unskew.kernels import Pattern


@dataclass(frozen=True, eq=False)
class Entries:
    pattern: Pattern
    targets: Tensor

    def block(self, rows: slice) -> "Entries":
        pattern, entries = self.pattern.block(rows)
        return Entries(pattern, self.targets[entries])


@dataclass(frozen=True, eq=False)
class Problem:
    log: Interactions
    random: Interactions | None
    validation: Interactions | None
    profile: Profile
    seed: int
    device: torch.device

    @cached_property
    def users(self) -> Vocabulary:
        return Vocabulary.of(*(part.users for part in (self.log, self.random) if part))

    @cached_property
    def items(self) -> Vocabulary:
        return Vocabulary.of(*(part.items for part in (self.log, self.random) if part))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    def generator(self) -> torch.Generator:
        """Always on the CPU, so that a seed gives the same start on every device."""
        return torch.Generator().manual_seed(self.seed)

    def entries(self, rows: Interactions | None, by_item: bool = False) -> Entries | None:
        """Those of `rows` whose ids are known, as a users × items matrix or its transpose."""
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
        targets = torch.tensor(rows.targets[known][order], dtype=torch.float32, device=self.device)
        return Entries(pattern, targets)

    def logged(self, by_item: bool = False) -> Entries:
        entries = self.entries(self.log, by_item)
        assert entries, "the vocabularies hold every logged id"
        return entries

    @cached_property
    def seen(self) -> sparse.csr_array:
        """Who logged what, with an empty last row for unknown users."""
        pairs = self.users.encode(self.log.users), self.items.encode(self.log.items)
        shape = len(self.users) + 1, len(self.items)
        return sparse.coo_array((np.ones(len(self.log), np.bool_), pairs), shape).tocsr()
