"""Implicit ALS over shards of users and of items, in compiled loops or in batched PyTorch.

`scorers.lists.least_squares` has the loss, and the loops, with which a model also adds users.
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
from unskew.kernels.batches import Batches
from unskew.logs.data.shards import Shard, Shards
from unskew.logs.methods.problem import LogProblem
from unskew.logs.methods.topn.als_solver import SETTLED, Loss, Terms, improve
from unskew.progress import Progress
from unskew.training.blocked_gram import rotated
from unskew.training.workers import Workers

WORTH = "worth"
"""The column of each row's weight in the loss."""
_STEPS = 2


@dataclass(eq=False)
class _State:
    vectors: list[Array]
    """Of the users, and of the items."""
    gram: np.ndarray
    """Of those that were improved last."""
    device: torch.device

    changing = "vectors", "gram"


class _OnDevice(NamedTuple):
    rows: Batches
    weights: Tensor

    @classmethod
    def of(cls, device: torch.device, shard: Shard) -> "_OnDevice":
        return cls(
            Batches(shard.starts, shard.others, device), to_device(shard.columns[WORTH], device)
        )


def sides_of(picks: sparse.csr_array | Shards) -> tuple[Shards, Shards]:
    """By user and by item."""
    by_user = picks if isinstance(picks, Shards) else Shards.of_matrix(picks, WORTH)
    return by_user, by_user.transposed()


def factorise(
    sides: tuple[Shards, Shards],
    loss: Loss,
    rank: int,
    sweeps: int,
    problem: LogProblem,
    progress: Progress,
) -> np.ndarray:
    """The items' vectors, whose Gram matrix is diagonal."""
    device, (n_users, n_items) = arrays.as_tensors(problem.device), map(len, sides)
    items = np.random.default_rng(problem.seed).standard_normal((n_items, rank), np.float32)
    items *= 0.1 / np.sqrt(rank, dtype=np.float32)
    vectors = [to_device(own, device) for own in (np.zeros((n_users, rank), np.float32), items)]
    state, due = _State(vectors, items.T @ items, problem.device), iter(range(1, sweeps + 1))
    if problem.checkpoints:
        identity = sides[0].digest(loss, rank, problem.seed, problem.device)
        due = problem.checkpoints.sweeps(sweeps, state, identity)
    del items, vectors
    ready = [
        replace(side.in_few(), workers=Workers(1)).changed(partial(_OnDevice.of, device))
        if device
        else side
        for side in sides
    ]
    for sweep in due:
        for own, other in (0, 1), (1, 0):
            squares, rotation = np.linalg.eigh(state.gram)
            fixed = state.vectors[other] = rotated([state.vectors[other]], rotation)
            work = partial(
                _improved,
                fixed,
                to_device_of(fixed, rotation),
                loss.terms(squares.clip(0), len(fixed)),
            )
            parts, grams = zip(*ready[own].map(work, state.vectors[own]), strict=True)
            state.vectors[own] = None  # their memory is needed
            state.vectors[own], state.gram = concatenate(parts), np.array(grams, float).sum(0)
            del parts, work, fixed
        progress("sweep", sweep, sweeps)
    return to_numpy(rotated(state.vectors[1:], np.linalg.eigh(state.gram)[1]))


def _improved(
    fixed: Array, rotation: Array, terms: Terms, shard: Shard | _OnDevice, vectors: Array
) -> tuple[Array, np.ndarray]:
    """A shard's vectors, in the basis that `fixed` was turned to, and their Gram matrix."""
    vectors = vectors @ rotation
    if isinstance(shard, Shard):
        rows = shard.starts.astype(np.int32), shard.others.view(np.uint32), shard.columns[WORTH]
        improve(rows, vectors, fixed, terms, _STEPS)
    else:
        _improve_in_batches(shard, vectors, fixed, terms)
    return vectors, to_numpy(vectors.T @ vectors)


def _improve_in_batches(shard: _OnDevice, vectors: Tensor, fixed: Tensor, terms: Terms) -> None:
    shared, typical = (to_device_of(fixed, own) for own in (terms.shared, terms.typical))

    def solve(ids: Tensor, at: Tensor, real: Tensor) -> None:
        others, weights, x = fixed[shard.rows.others[at]], shard.weights[at] * real, vectors[ids]
        total = weights.sum(1, keepdim=True)
        diagonal = shared + terms.penalty * total
        scale = 1 / (diagonal + total * typical)

        def applied(x: Tensor, target: float) -> Tensor:
            errors = weights * ((others @ x[..., None])[..., 0] - target)
            return diagonal * x + (errors[:, None] @ others)[:, 0]

        residual = applied(x, 1)
        direction = scale * residual
        size = (direction * residual).sum(1, keepdim=True)
        for _ in range(_STEPS):
            image, unsettled = applied(direction, 0), size >= SETTLED
            length = (size / (direction * image).sum(1, keepdim=True)).where(unsettled, 0)
            x, residual = x - length * direction, residual - length * image
            before, size = size, (scale * residual * residual).sum(1, keepdim=True)
            direction = scale * residual + (size / before).where(unsettled, 0) * direction
        vectors[ids] = x

    shard.rows.work_through(solve, fixed.shape[1] + 8, 10 * fixed.shape[1])
