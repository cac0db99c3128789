"""Alternate implicit ALS over shards of users and of items, in compiled loops or in PyTorch.

`als` has the loss, and `als_solver` the compiled loops.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from unskew.kernels import arrays
from unskew.kernels.arrays import Array, concatenate, to_device, to_device_of, to_numpy
from unskew.kernels.batches import PaddedBatches
from unskew.logs.data.shards import Shard, Shards
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.als_solver import (
    TOLERANCE,
    AlsLoss,
    DiagonalTerms,
    conjugate_gradients,
)
from unskew.progress import Progress
from unskew.training.blocked_gram import blocked_matmul
from unskew.training.workers import Workers

CONFIDENCE = "confidence"
"""The column of a shard that holds each row's weight in the loss."""

_USERS = 0
_ITEMS = 1
_STEPS_PER_SWEEP = 2
"""Each solve starts from the last sweep's vectors, so a few conjugate-gradient steps suffice."""


@dataclass(eq=False)
class _State:
    """What a checkpoint saves."""

    vectors: list[Array]
    """The users' vectors, and the items'."""
    gram: np.ndarray
    """The Gram matrix of the side that was updated last."""
    device: torch.device

    changing = "vectors", "gram"


class _DeviceShard(NamedTuple):
    rows: PaddedBatches
    confidence: Tensor

    @classmethod
    def of(cls, device: torch.device, shard: Shard) -> "_DeviceShard":
        rows = PaddedBatches(shard.starts, shard.others, device)
        return cls(rows, to_device(shard.columns[CONFIDENCE], device))


def shard_both_ways(confidence: sparse.csr_array | Shards) -> tuple[Shards, Shards]:
    """Return a users × items matrix in shards of users, and in shards of items."""
    if not isinstance(confidence, Shards):
        confidence = Shards.of_matrix(confidence, CONFIDENCE)
    return confidence, confidence.transposed()


def factorise(
    sides: tuple[Shards, Shards],
    loss: AlsLoss,
    rank: int,
    n_sweeps: int,
    problem: LogProblem,
    progress: Progress,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Run ALS, and return the item vectors in the basis where their Gram matrix is diagonal."""
    by_user, by_item = sides
    state = _initial_state(len(by_user), len(by_item), rank, problem, start)
    sweeps = iter(range(1, n_sweeps + 1))
    if problem.checkpoints:
        identity = by_user.digest(loss, rank, problem.seed, problem.device.type, state.gram.trace())
        sweeps = problem.checkpoints.sweeps(n_sweeps, state, identity)

    device = arrays.tensor_device(problem.device)
    if device:
        by_user = _move_to(device, by_user)
        by_item = _move_to(device, by_item)

    for sweep in sweeps:
        _update_side(state, by_user, loss, side=_USERS, fixed_side=_ITEMS)
        _update_side(state, by_item, loss, side=_ITEMS, fixed_side=_USERS)
        progress("sweep", sweep, n_sweeps)
    _, rotation = np.linalg.eigh(state.gram)
    return to_numpy(blocked_matmul([state.vectors[_ITEMS]], rotation))


def _initial_state(
    n_users: int, n_items: int, rank: int, problem: LogProblem, start: np.ndarray | None
) -> _State:
    device = arrays.tensor_device(problem.device)
    users = np.zeros((n_users, rank), np.float32)
    items = start
    if items is None:
        items = np.random.default_rng(problem.seed).standard_normal((n_items, rank), np.float32)
        items *= 0.1 / np.sqrt(rank, dtype=np.float32)
    vectors = [to_device(users, device), to_device(items, device)]
    return _State(vectors, items.T @ items, problem.device)


def _move_to(device: torch.device, shards: Shards) -> Shards:
    return replace(shards.coalesce_for_gpu(), workers=Workers(1)).transform(
        partial(_DeviceShard.of, device)
    )


def _update_side(state: _State, shards: Shards, loss: AlsLoss, side: int, fixed_side: int) -> None:
    """Rotate both sides so that the fixed one's Gram matrix is diagonal, and update the other."""
    gram_diagonal, rotation = np.linalg.eigh(state.gram)
    fixed = blocked_matmul([state.vectors[fixed_side]], rotation)
    state.vectors[fixed_side] = fixed
    terms = loss.diagonal_terms(gram_diagonal.clip(0), len(fixed))

    update = partial(_update_shard, fixed, to_device_of(fixed, rotation), terms)
    vectors, grams = zip(*shards.map(update, state.vectors[side]), strict=True)
    state.vectors[side] = None  # free the old vectors before the new ones are copied
    state.vectors[side] = concatenate(vectors)
    state.gram = np.array(grams, float).sum(0)


def _update_shard(
    fixed: Array, rotation: Array, terms: DiagonalTerms, shard: Shard | _DeviceShard, vectors: Array
) -> tuple[Array, np.ndarray]:
    """Return a shard's updated vectors, in the basis of `fixed`, and their Gram matrix."""
    vectors = vectors @ rotation
    if isinstance(shard, Shard):
        starts = shard.starts.astype(np.int32)
        confidence = starts, shard.others.view(np.uint32), shard.columns[CONFIDENCE]
        conjugate_gradients(confidence, vectors, fixed, terms, _STEPS_PER_SWEEP)
    else:
        _batched_conjugate_gradients(shard, vectors, fixed, terms)
    return vectors, to_numpy(vectors.T @ vectors)


def _batched_conjugate_gradients(
    shard: _DeviceShard, vectors: Tensor, fixed: Tensor, terms: DiagonalTerms
) -> None:
    """Do what `conjugate_gradients` does, for padded batches of ids at once."""
    shared = to_device_of(fixed, terms.shared)
    per_confidence = to_device_of(fixed, terms.per_confidence)

    def solve(ids: Tensor, entries: Tensor, is_real: Tensor) -> None:
        others = fixed[shard.rows.others[entries]]
        weights = shard.confidence[entries] * is_real
        total_confidence = weights.sum(1, keepdim=True)
        diagonal = shared + terms.penalty * total_confidence
        preconditioner = 1 / (diagonal + total_confidence * per_confidence)

        def half_gradient(x: Tensor, target: float) -> Tensor:
            errors = weights * ((others @ x[..., None])[..., 0] - target)
            return diagonal * x + (errors[:, None] @ others)[:, 0]

        x = vectors[ids]
        residual = half_gradient(x, 1)
        direction = preconditioner * residual
        squared_norm = (direction * residual).sum(1, keepdim=True)
        for _ in range(_STEPS_PER_SWEEP):
            is_active = squared_norm >= TOLERANCE
            hessian_product = half_gradient(direction, 0)
            curvature = (direction * hessian_product).sum(1, keepdim=True)
            step_size = (squared_norm / curvature).where(is_active, 0)
            x = x - step_size * direction
            residual = residual - step_size * hessian_product

            previous_norm = squared_norm
            squared_norm = (preconditioner * residual * residual).sum(1, keepdim=True)
            momentum = (squared_norm / previous_norm).where(is_active, 0)
            direction = preconditioner * residual + momentum * direction
        vectors[ids] = x

    rank = fixed.shape[1]
    shard.rows.for_each_batch(solve, rank + 8, 10 * rank)
