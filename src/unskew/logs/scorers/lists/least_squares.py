"""Implicit alternating least squares (Hu, Koren and Volinsky, 2008), by conjugate gradients.

The vectors are kept in the basis where the other side's Gram matrix is diagonal. A step then costs
rows × rank, with no rank² term, and that diagonal serves as a preconditioner.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unskew.logs.scorers.lists.kernels import Csr, compiled, csr, in_parallel, spans
from unskew.progress import Progress

_STEPS, _STEPS_FROM_NOTHING = 2, 12


@dataclass(frozen=True)
class Loss:
    """Σ strength·(1 − score)² over the rows, plus `unobserved`·Σ score² over all pairs."""

    unobserved: float
    penalty: float
    """Times the weight of a vector's terms in the loss, as Rendle et al. (2022) scale it."""

    def curvature(self, squares: np.ndarray, count: int, totals: np.ndarray) -> np.ndarray:
        """The usual diagonal of the systems of users with these total strengths."""
        return (self.unobserved * count + totals[:, None]) * (squares / count + self.penalty)


def factorise(
    picks: sparse.csr_array, loss: Loss, rank: int, sweeps: int, seed: int, progress: Progress
) -> np.ndarray:
    """The items' vectors, whose Gram matrix is diagonal."""
    by_item = picks.T.tocsr()
    users = np.zeros((picks.shape[0], rank), np.float32)
    items = np.random.default_rng(seed).standard_normal((picks.shape[1], rank), np.float32)
    items *= 0.1 / np.sqrt(rank, dtype=np.float32)
    for sweep in range(sweeps):
        _improve(users, picks, items, _diagonalise(items, users), loss, _STEPS)
        _improve(items, by_item, users, _diagonalise(users, items), loss, _STEPS)
        progress("sweep", sweep + 1, sweeps)
    _diagonalise(items)
    return items


def user_vectors(picks: Csr, items: np.ndarray, squares: np.ndarray, loss: Loss) -> np.ndarray:
    """The best vector for each history. `squares` is the diagonal of the items' Gram matrix."""
    users = np.zeros((len(picks[0]) - 1, items.shape[1]), np.float32)
    _solve(picks, 0, users, items, *_terms(squares, items, loss), _STEPS_FROM_NOTHING)
    return users


def _diagonalise(vectors: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Rotate all in place, which changes no score. Gives the first's Gram matrix's diagonal."""
    squares, rotation = np.linalg.eigh(vectors.T @ vectors)
    for side in (vectors, *others):
        for rows in spans(len(side), 1 << 16):
            side[rows] = side[rows] @ rotation
    return squares.clip(0)


def _terms(
    squares: np.ndarray, fixed: np.ndarray, loss: Loss
) -> tuple[np.ndarray, np.ndarray, float]:
    shared = loss.unobserved * (squares + loss.penalty * len(fixed))
    return shared.astype(np.float32), (squares / len(fixed)).astype(np.float32), float(loss.penalty)


def _improve(
    vectors: np.ndarray,
    picks: sparse.csr_array,
    fixed: np.ndarray,
    squares: np.ndarray,
    loss: Loss,
    steps: int,
) -> None:
    parts, terms = csr(picks), _terms(squares, fixed, loss)
    in_parallel(
        lambda rows: _solve(parts, rows.start, vectors[rows], fixed, *terms, steps),
        spans(len(vectors), 2048),
    )


@compiled
def _solve(
    picks: Csr,
    first: int,
    vectors: np.ndarray,
    fixed: np.ndarray,
    shared: np.ndarray,
    typical: np.ndarray,
    penalty: float,
    steps: int,
) -> None:
    starts, columns, strengths = picks
    rank = vectors.shape[1]
    work = np.empty((5, rank), np.float32)
    diagonal, scale, residual, direction, image = work[0], work[1], work[2], work[3], work[4]
    for row in range(len(vectors)):
        entries = slice(starts[first + row], starts[first + row + 1])
        x, which, weights = vectors[row], columns[entries], strengths[entries]
        total = weights.sum()
        for d in range(rank):
            diagonal[d] = shared[d] + np.float32(penalty) * total
            scale[d] = np.float32(1) / (diagonal[d] + total * typical[d])
        _apply(x, np.float32(1), diagonal, fixed, which, weights, residual)
        size = np.float32(0)
        for d in range(rank):
            direction[d] = scale[d] * residual[d]
            size += direction[d] * residual[d]
        for _ in range(steps):
            if size < 1e-14:
                break
            _apply(direction, np.float32(0), diagonal, fixed, which, weights, image)
            length, before, size = size / _dot(direction, image), size, np.float32(0)
            for d in range(rank):
                x[d] -= length * direction[d]
                residual[d] -= length * image[d]
                size += scale[d] * residual[d] * residual[d]
            for d in range(rank):
                direction[d] = scale[d] * residual[d] + size / before * direction[d]


@compiled
def _apply(
    x: np.ndarray,
    target: float,
    diagonal: np.ndarray,
    fixed: np.ndarray,
    which: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Half the gradient at x of one row's loss, if its entries were to score `target`."""
    for d in range(len(x)):
        out[d] = diagonal[d] * x[d]
    for entry in range(len(which)):
        other = fixed[which[entry]]
        error = weights[entry] * (_dot(other, x) - target)
        for d in range(len(x)):
            out[d] += error * other[d]


@compiled
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for d in range(len(left)):
        total += left[d] * right[d]
    return total
