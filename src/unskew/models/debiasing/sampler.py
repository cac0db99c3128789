"""Makes each step's batch: the whole log, the whole random sample, and a fresh sample of D."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import torch
from torch import Tensor

from unskew.kernels import Pattern
from unskew.models.debiasing.batch import Batch, Constants, Head, Pairs
from unskew.models.problem import Entries, Problem
from unskew.nn.factorisation import Factorisation


class Sampler:
    """The sample of D keeps one pattern, and deals the items to its columns anew at each step.

    Every entry is then a uniform draw, although nothing is sorted or sent to the device again.
    """

    def __init__(self, problem: Problem, sample_ratio: float) -> None:
        (users, items), device = problem.shape, problem.device
        self._log, self._random = problem.logged(), problem.entries(problem.random)
        self._log_shares = 1 / (_repeats(self._log.pattern) * float(users * items))
        self._nothing = torch.empty(0, device=device)

        wanted = max(sample_ratio * len(problem.log), items)
        per_user = min(items, int(np.ceil(wanted / users)))
        slots = np.arange(users * per_user)
        self._anywhere, _ = Pattern.of(slots // per_user, slots % items, problem.shape, device)
        self._anywhere_shares = torch.full((len(slots),), 1 / len(slots), device=device)
        self._deck = torch.randperm(items, generator=problem.generator()).to(device)
        self._fixed_on_log: dict[Factorisation, Tensor] = {}

    def batch(self, heads: Mapping[Head, Factorisation], constants: Constants, cut: int) -> Batch:
        """`cut` is where the deck of items is cut for this step. Heads run only if asked."""

        def pairs(entries: Entries | None, shares: Tensor, items: Tensor | None = None) -> Pairs:
            @cache
            def logits(head: Head) -> Tensor | None:
                if entries is None or head not in heads:
                    return None
                network = heads[head]
                if entries is not self._log or network.level.requires_grad:
                    return network(entries.pattern, items)
                if network not in self._fixed_on_log:
                    self._fixed_on_log[network] = network(entries.pattern)
                return self._fixed_on_log[network]

            return Pairs(logits, entries.targets if entries else self._nothing, shares, constants)

        sample = Entries(self._anywhere, self._nothing)
        return Batch(
            log=pairs(self._log, self._log_shares),
            random=pairs(self._random, self._nothing),
            anywhere=pairs(sample, self._anywhere_shares, self._deck.roll(cut)),
        )


def _repeats(pattern: Pattern) -> Tensor:
    """How often each entry's pair occurs. Repeats lie side by side."""
    pair = pattern.rows.long() * pattern.shape[1] + pattern.cols
    _, position, counts = pair.unique_consecutive(return_inverse=True, return_counts=True)
    return counts[position].float()
