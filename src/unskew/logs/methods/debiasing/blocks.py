"""Split the training pairs into blocks of users, so that a step's working memory is bounded."""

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
    """The data behind a `batch.Pairs`, which lasts from step to step."""

    pattern: Pattern
    labels: Tensor
    shares: Tensor
    size: int
    """The number of such pairs in all blocks together."""
    fixed_propensities: FixedPropensities | None = None
    item_permutation: Tensor | None = None
    """If set, it maps the pattern's columns to items, after a random rotation at each step.

    Every entry is then a uniform draw, although nothing is sorted or sent to the device again.
    """
    frozen_logits: dict[Head, Tensor] = field(default_factory=dict)
    """A cache for heads that no longer train."""


@dataclass(frozen=True, eq=False)
class Block:
    """The data behind a `batch.Batch`: the pairs of a range of users."""

    users: slice
    log: BlockPairs
    random: BlockPairs
    witness: BlockPairs
    anywhere: BlockPairs
    activity: Tensor
    """The standardised log count of each of these users."""
    popularity: Tensor
    """The standardised log count of every item."""

    def with_random(self, random: Entries | None, witness: Entries | None) -> "Block":
        """Return this block with its users' share of the random rows."""
        random_pairs = _random_pairs(random, self.users, self.log.pattern)
        witness_pairs = random_pairs
        if witness is not random:
            witness_pairs = _random_pairs(witness, self.users, self.log.pattern)
        return replace(self, random=random_pairs, witness=witness_pairs)


def split_into_blocks(
    problem: LogProblem,
    sample_ratio: float,
    propensities: np.ndarray | None,
    each_repeat_counts: bool,
) -> list[Block]:
    """Split the log into blocks of about equally many rows, which have no random rows yet.

    Args:
        problem: The data.
        sample_ratio: Pairs to sample from all pairs, for each logged row.
        propensities: Each logged row's propensity, unless a head learns them.
        each_repeat_counts: Whether those are propensities of rows, and not of distinct pairs.
    """
    log = problem.log_entries()
    n_items = len(problem.items)
    propensity_logits = None
    if propensities is not None:
        propensity_logits = problem.log_entries(values=propensities).values.logit(eps=1e-7)

    item_permutation = torch.randperm(n_items, generator=problem.generator()).to(problem.device)
    activity = _standardised_log(log.pattern.counts)
    popularity = _standardised_log(log.pattern.cols.bincount(minlength=n_items))

    def logged_pairs(users: slice) -> BlockPairs:
        pattern, entries = log.pattern.block(users)
        repeats = _repeat_counts(pattern)

        fixed_propensities = None
        if propensity_logits is not None:
            repeat_factor: Tensor | float = 1.0
            if each_repeat_counts:
                repeat_factor = repeats * (problem.seen.nnz / len(log.pattern))
            fixed_propensities = FixedPropensities(propensity_logits[entries], repeat_factor)

        return BlockPairs(
            pattern=pattern,
            labels=log.values[entries],
            shares=1 / (repeats * float(problem.n_exposable_pairs)),
            size=len(log.pattern),
            fixed_propensities=fixed_propensities,
        )

    blocks = []
    for users in _user_ranges(log.pattern):
        logged = logged_pairs(users)
        no_pairs = _random_pairs(None, users, logged.pattern)
        block = Block(
            users=users,
            log=logged,
            random=no_pairs,
            witness=no_pairs,
            anywhere=_sample_all_pairs(problem, users, sample_ratio, item_permutation),
            activity=activity[users],
            popularity=popularity,
        )
        blocks.append(block)
    return blocks


def _user_ranges(log: Pattern) -> list[slice]:
    """Divide the users into ranges that have about equally many logged rows."""
    n_blocks = math.ceil(len(log) / ROWS_PER_BLOCK[log.device.type])
    first_rows = np.arange(n_blocks) * len(log) // n_blocks
    first_users = np.searchsorted(log.starts.cpu().numpy(), first_rows)
    bounds = sorted({*first_users.tolist(), log.shape[0]})
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _sample_all_pairs(
    problem: LogProblem, users: slice, sample_ratio: float, item_permutation: Tensor
) -> BlockPairs:
    """Return a uniform sample of these users' pairs, or all their impressions if D is those."""
    n_users, n_items = problem.shape
    if problem.exposable is None:
        # Each user gets the next run of columns, and together the runs cover every item.
        sample_size = max(sample_ratio * len(problem.log), n_items)
        per_user = min(n_items, math.ceil(sample_size / n_users))
        slots = np.arange(users.start * per_user, users.stop * per_user)
        rows = slots // per_user - users.start
        cols = slots % n_items
        size = n_users * per_user
        permutation = item_permutation
    else:
        rows, cols = problem.exposable[users].nonzero()
        size = problem.n_exposable_pairs
        permutation = None

    pattern, _ = Pattern.of(rows, cols, (users.stop - users.start, n_items), problem.device)
    shares = torch.full((len(pattern),), 1 / size, device=problem.device)
    return BlockPairs(
        pattern=pattern, labels=shares[:0], shares=shares, size=size, item_permutation=permutation
    )


def _random_pairs(rows: Entries | None, users: slice, block_log: Pattern) -> BlockPairs:
    """Return these users' random rows, or no pairs in a matrix of the shape of `block_log`."""
    empty = torch.empty(0, device=block_log.device)
    if rows is None:
        pattern = Pattern(block_log.shape, torch.zeros_like(block_log.starts), block_log.cols[:0])
        return BlockPairs(pattern=pattern, labels=empty, shares=empty, size=0)
    block = rows.block(users)
    return BlockPairs(
        pattern=block.pattern, labels=block.values, shares=empty, size=len(rows.pattern)
    )


def _repeat_counts(pattern: Pattern) -> Tensor:
    """Count how often each entry's pair occurs. In a pattern, repeats are adjacent."""
    pair_keys = pattern.rows.long() * pattern.shape[1] + pattern.cols
    _, inverse, counts = pair_keys.unique_consecutive(return_inverse=True, return_counts=True)
    return counts[inverse].float()


def _standardised_log(counts: Tensor) -> Tensor:
    log_counts = counts.float().log1p()
    # The floor is for counts that are all equal.
    return (log_counts - log_counts.mean()) / log_counts.std(correction=0).clamp(min=0.01)
