"""The training pairs, cut into blocks of users so that a step's working memory is bounded."""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from unskew.kernels import Entries, Pattern
from unskew.logs.methods.debiasing.batch import FixedPropensities, Head
from unskew.logs.methods.problem import LogProblem

ROWS_PER_BLOCK = {"cpu": 2_000_000, "cuda": 20_000_000}


@dataclass(frozen=True, eq=False)
class BlockPairs:
    """Some users' pairs of one kind."""

    pattern: Pattern
    labels: Tensor
    shares: Tensor
    size: int
    """Over all users."""
    given: FixedPropensities | None = None
    deck: Tensor | None = None
    """If there is one, its items are dealt to the pattern's columns anew at each step.

    Every entry is then a uniform draw, although nothing is sorted or sent to the device again.
    """
    frozen_logits: dict[Head, Tensor] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Block:
    users: slice
    log: BlockPairs
    random: BlockPairs
    witness: BlockPairs
    anywhere: BlockPairs
    activity: Tensor
    popularity: Tensor

    def with_random(self, random: Entries | None, witness: Entries | None) -> "Block":
        own, other = (_labelled(rows, self.users, self.log.pattern) for rows in (random, witness))
        return replace(self, random=own, witness=own if witness is random else other)


def cut_into_blocks(
    problem: LogProblem, sample_ratio: float, given: np.ndarray | None, each_repeat_counts: bool
) -> list[Block]:
    """`given` holds each logged row's propensity, unless a head learns them."""
    log, device = problem.logged(), problem.device
    logits = None if given is None else problem.logged(values=given).values.logit(1e-7)
    count = math.ceil(len(log.pattern) / ROWS_PER_BLOCK[device.type])
    even_shares = np.arange(count) * len(log.pattern) // count
    firsts = np.searchsorted(log.pattern.starts.cpu().numpy(), even_shares)
    deck = torch.randperm(len(problem.items), generator=problem.generator()).to(device)
    activity = _standardised(log.pattern.counts)
    popularity = _standardised(log.pattern.cols.bincount(minlength=len(problem.items)))

    def block(users: slice) -> Block:
        pattern, entries = log.pattern.block(users)
        repeats = _repeats(pattern)
        recount = repeats * (problem.seen.nnz / len(log.pattern)) if each_repeat_counts else 1.0
        own = None if logits is None else FixedPropensities(logits[entries], recount)
        shares = 1 / (repeats * float(problem.all_pairs))
        logged = BlockPairs(pattern, log.values[entries], shares, len(log.pattern), own)
        none = _labelled(None, users, pattern)
        anywhere = _anywhere(problem, users, sample_ratio, deck)
        return Block(users, logged, none, none, anywhere, activity[users], popularity)

    bounds = sorted({*firsts.tolist(), len(problem.users)})
    return [block(slice(*users)) for users in pairwise(bounds)]


def _anywhere(problem: LogProblem, users: slice, sample_ratio: float, deck: Tensor) -> BlockPairs:
    """A uniform sample of these users' pairs, or all their impressions if D is those."""
    n_users, n_items = problem.shape
    if problem.exposable is None:
        per_user = min(n_items, math.ceil(max(sample_ratio * len(problem.log), n_items) / n_users))
        slots = np.arange(users.start * per_user, users.stop * per_user)
        rows, cols, size = slots // per_user - users.start, slots % n_items, n_users * per_user
    else:
        (rows, cols), size = problem.exposable[users].nonzero(), problem.all_pairs
    pattern, _ = Pattern.of(rows, cols, (users.stop - users.start, n_items), problem.device)
    shares = torch.full((len(pattern),), 1 / size, device=problem.device)
    return BlockPairs(
        pattern, shares[:0], shares, size, None, deck if problem.exposable is None else None
    )


def _labelled(rows: Entries | None, users: slice, like: Pattern) -> BlockPairs:
    nothing = torch.empty(0, device=like.device)
    if rows is None:
        return BlockPairs(Pattern(like.shape, 0 * like.starts, like.cols[:0]), nothing, nothing, 0)
    own = rows.block(users)
    return BlockPairs(own.pattern, own.values, nothing, len(rows.pattern))


def _repeats(pattern: Pattern) -> Tensor:
    """How often each entry's pair occurs. Repeats lie side by side."""
    pair = pattern.rows.long() * pattern.shape[1] + pattern.cols
    _, position, counts = pair.unique_consecutive(return_inverse=True, return_counts=True)
    return counts[position].float()


def _standardised(counts: Tensor) -> Tensor:
    logs = counts.float().log1p()
    return (logs - logs.mean()) / logs.std(correction=0).clamp(min=0.01)
