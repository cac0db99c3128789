"""Implicit alternating least squares (Hu, Koren and Volinsky, 2008), by conjugate gradients.

The vectors are kept in the basis where the other side's Gram matrix is diagonal. A step then costs
rows × rank, with no rank² term, and that diagonal serves as a preconditioner.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unskew.logs.scorers.kernels import Csr, compiled

SETTLED = 1e-14
_STEPS_FROM_NOTHING = 12


class Terms(NamedTuple):
    """Of the diagonal of every id's system."""

    shared: np.ndarray
    typical: np.ndarray
    """What a usual row of strength 1 adds."""
    penalty: float


@dataclass(frozen=True)
class Loss:
    """Σ strength·(1 − score)² over the rows, plus `unobserved`·Σ score² over all pairs."""

    unobserved: float
    penalty: float
    """Times the weight of a vector's terms in the loss, as Rendle et al. (2022) scale it."""

    def curvature(self, squares: np.ndarray, count: int, totals: np.ndarray) -> np.ndarray:
        """The usual diagonal of the systems of users with these total strengths."""
        return (self.unobserved * count + totals[:, None]) * (squares / count + self.penalty)

    def terms(self, squares: np.ndarray, count: int) -> Terms:
        """`squares` is the diagonal of the Gram matrix of the other side's `count` vectors."""
        shared = self.unobserved * (squares + self.penalty * count)
        typical = squares / count
        return Terms(shared.astype(np.float32), typical.astype(np.float32), float(self.penalty))


def user_vectors(picks: Csr, items: np.ndarray, squares: np.ndarray, loss: Loss) -> np.ndarray:
    """The best vector for each history."""
    users = np.zeros((len(picks[0]) - 1, items.shape[1]), np.float32)
    improve(picks, users, items, loss.terms(squares, len(items)), _STEPS_FROM_NOTHING)
    return users


@compiled
def improve(picks: Csr, vectors: np.ndarray, fixed: np.ndarray, terms: Terms, steps: int) -> None:
    """In place."""
    shared, typical, penalty = terms
    starts, columns, strengths = picks
    rank = vectors.shape[1]
    work = np.empty((5, rank), np.float32)
    diagonal, scale, residual, direction, image = work[0], work[1], work[2], work[3], work[4]
    for row in range(len(vectors)):
        entries = slice(starts[row], starts[row + 1])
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
            if size < SETTLED:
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
    fours = len(which) - len(which) % 4
    for entry in range(0, fours, 4):  # so that four rows are fetched, and summed, side by side
        a, b = fixed[which[entry]], fixed[which[entry + 1]]
        c, e = fixed[which[entry + 2]], fixed[which[entry + 3]]
        p = q = r = s = -target
        for d in range(len(x)):
            p, q, r, s = p + a[d] * x[d], q + b[d] * x[d], r + c[d] * x[d], s + e[d] * x[d]
        p, q = p * weights[entry], q * weights[entry + 1]
        r, s = r * weights[entry + 2], s * weights[entry + 3]
        for d in range(len(x)):
            out[d] += p * a[d] + q * b[d] + r * c[d] + s * e[d]
    for entry in range(fours, len(which)):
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
