"""The training pairs, cut into blocks of users so that a step's working memory is bounded."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from unskew.kernels import Pattern
from unskew.models.debiasing.batch import Batch, Constants, Head, Pairs
from unskew.models.problem import Entries, Problem
from unskew.nn.factorisation import Factorisation

ROWS_PER_BLOCK = {"cpu": 2_000_000, "cuda": 20_000_000}


def cut_into_blocks(problem: Problem, sample_ratio: float, constants: Constants) -> list["Block"]:
    log, random = problem.logged(), problem.entries(problem.random)
    count = math.ceil(len(log.pattern) / ROWS_PER_BLOCK[problem.device.type])
    even_shares = np.arange(count) * len(log.pattern) // count
    firsts = np.searchsorted(log.pattern.starts.cpu().numpy(), even_shares)
    bounds = sorted({*firsts.tolist(), len(problem.users)})
    deck = torch.randperm(len(problem.items), generator=problem.generator()).to(problem.device)
    return [
        Block(slice(*users), log, random, deck, sample_ratio, constants)
        for users in pairwise(bounds)
    ]


class Block:
    """Some users' logged rows and random rows, and a sample of all their pairs.

    The sample keeps one pattern, and the items are dealt to its columns anew at each step.
    Every entry is then a uniform draw, although nothing is sorted or sent to the device again.
    """

    def __init__(
        self,
        users: slice,
        log: Entries,
        random: Entries | None,
        deck: Tensor,
        sample_ratio: float,
        constants: Constants,
    ) -> None:
        self.users, self._deck, self._constants = users, deck, constants
        (n_users, n_items), device = log.pattern.shape, log.pattern.device
        self._nothing = torch.empty(0, device=device)
        self._log, self._random = log.block(users), random.block(users) if random else None
        self._log_size, self._random_size = len(log.pattern), len(random.pattern) if random else 0
        self._log_shares = 1 / (_repeats(self._log.pattern) * float(n_users * n_items))
        self._fixed_on_log: dict[Head, Tensor] = {}

        per_user = min(n_items, math.ceil(max(sample_ratio * self._log_size, n_items) / n_users))
        slots = np.arange(users.start * per_user, users.stop * per_user)
        rows, shape = slots // per_user - users.start, self._log.pattern.shape
        self._sample = Entries(Pattern.of(rows, slots % n_items, shape, device)[0], self._nothing)
        self._sample_size = n_users * per_user
        self._sample_shares = torch.full((len(slots),), 1 / self._sample_size, device=device)

    def batch(self, heads: Mapping[Head, Factorisation], cut: int) -> Batch:
        """`cut` is where the deck of items is cut for this step. A head runs only if asked."""

        def pairs(
            entries: Entries | None, shares: Tensor, size: int, items: Tensor | None = None
        ) -> Pairs:
            @cache
            def logits(head: Head) -> Tensor | None:
                if entries is None or head not in heads:
                    return None
                if entries is not self._log or heads[head].level.requires_grad:
                    return heads[head](entries.pattern, items)
                if head not in self._fixed_on_log:
                    self._fixed_on_log[head] = heads[head](entries.pattern)
                return self._fixed_on_log[head]

            labels = entries.targets if entries else self._nothing
            return Pairs(logits, labels, shares, size, self._constants)

        return Batch(
            log=pairs(self._log, self._log_shares, self._log_size),
            random=pairs(self._random, self._nothing, self._random_size),
            anywhere=pairs(
                self._sample, self._sample_shares, self._sample_size, self._deck.roll(cut)
            ),
        )


def _repeats(pattern: Pattern) -> Tensor:
    """How often each entry's pair occurs. Repeats lie side by side."""
    pair = pattern.rows.long() * pattern.shape[1] + pattern.cols
    _, position, counts = pair.unique_consecutive(return_inverse=True, return_counts=True)
    return counts[position].float()
