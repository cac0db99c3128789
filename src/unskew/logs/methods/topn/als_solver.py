"""Solve implicit ALS for one side's vectors, by preconditioned conjugate gradients.

`als` has the loss, and Takács, Pilászy and Tikk (2011) the use of conjugate gradients for it.

The vectors are kept in the basis where the fixed side's Gram matrix is diagonal. A step then costs
rows × rank, with no rank² term, and that diagonal serves as a preconditioner.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unskew.logs.scorers.kernels import Csr, compiled

TOLERANCE = 1e-14
"""A solve stops when its squared preconditioned residual falls below this."""
_COLD_START_STEPS = 12


class DiagonalTerms(NamedTuple):
    """The terms of the diagonal of every user's or every item's system."""

    shared: np.ndarray
    """What the unobserved pairs and their penalty add, which is the same for all."""
    per_confidence: np.ndarray
    """What an average logged row of confidence 1 adds. Only the preconditioner uses it."""
    penalty: float


@dataclass(frozen=True)
class AlsLoss:
    """The two weights in the loss of implicit ALS."""

    unobserved: float
    penalty: float
    """λ, which is multiplied by the total weight of each vector's terms."""

    def diagonal_terms(self, gram_diagonal: np.ndarray, n_fixed: int) -> DiagonalTerms:
        """Derive the terms from the Gram matrix of the fixed side's `n_fixed` vectors."""
        shared = self.unobserved * (gram_diagonal + self.penalty * n_fixed)
        return DiagonalTerms(
            shared=shared.astype(np.float32),
            per_confidence=(gram_diagonal / n_fixed).astype(np.float32),
            penalty=float(self.penalty),
        )

    def approximate_hessians(
        self, gram_diagonal: np.ndarray, n_fixed: int, total_confidence: np.ndarray
    ) -> np.ndarray:
        """Return the diagonal of each user's system, as if all their items were average."""
        total_weight = self.unobserved * n_fixed + total_confidence[:, None]
        return total_weight * (gram_diagonal / n_fixed + self.penalty)


def solve_user_vectors(
    histories: Csr, item_vectors: np.ndarray, gram_diagonal: np.ndarray, loss: AlsLoss
) -> np.ndarray:
    """Find the vector that minimises the loss for each weighted history."""
    n_users = len(histories[0]) - 1
    user_vectors = np.zeros((n_users, item_vectors.shape[1]), np.float32)
    terms = loss.diagonal_terms(gram_diagonal, len(item_vectors))
    conjugate_gradients(histories, user_vectors, item_vectors, terms, _COLD_START_STEPS)
    return user_vectors


@compiled
def conjugate_gradients(
    confidence: Csr, vectors: np.ndarray, fixed: np.ndarray, terms: DiagonalTerms, n_steps: int
) -> None:
    """Move each row of `vectors`, in place, by up to `n_steps` towards its optimum."""
    shared, per_confidence, penalty = terms
    starts, columns, values = confidence
    rank = vectors.shape[1]
    scratch = np.empty((5, rank), np.float32)
    diagonal = scratch[0]
    preconditioner = scratch[1]
    residual = scratch[2]
    direction = scratch[3]
    hessian_product = scratch[4]

    for row in range(len(vectors)):
        entries = slice(starts[row], starts[row + 1])
        x = vectors[row]
        others = columns[entries]
        weights = values[entries]
        total_confidence = weights.sum()
        for d in range(rank):
            diagonal[d] = shared[d] + np.float32(penalty) * total_confidence
            preconditioner[d] = np.float32(1) / (diagonal[d] + total_confidence * per_confidence[d])

        _half_gradient(x, np.float32(1), diagonal, fixed, others, weights, residual)
        squared_norm = np.float32(0)
        for d in range(rank):
            direction[d] = preconditioner[d] * residual[d]
            squared_norm += direction[d] * residual[d]

        for _ in range(n_steps):
            if squared_norm < TOLERANCE:
                break
            _half_gradient(
                direction, np.float32(0), diagonal, fixed, others, weights, hessian_product
            )
            step_size = squared_norm / _dot(direction, hessian_product)
            previous_norm = squared_norm
            squared_norm = np.float32(0)
            for d in range(rank):
                x[d] -= step_size * direction[d]
                residual[d] -= step_size * hessian_product[d]
                squared_norm += preconditioner[d] * residual[d] * residual[d]
            for d in range(rank):
                direction[d] = (
                    preconditioner[d] * residual[d] + squared_norm / previous_norm * direction[d]
                )


@compiled
def _half_gradient(
    x: np.ndarray,
    target: float,
    diagonal: np.ndarray,
    fixed: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out` to diagonal · x + Σ weight (q·x − target) q, over the vectors q of `others`.

    A target of 1 gives half the loss's gradient at x, and 0 gives half its Hessian times x.
    """
    for d in range(len(x)):
        out[d] = diagonal[d] * x[d]

    # Unrolled, so that four vectors are fetched from memory, and summed, side by side.
    n_unrolled = len(others) - len(others) % 4
    for entry in range(0, n_unrolled, 4):
        q0 = fixed[others[entry]]
        q1 = fixed[others[entry + 1]]
        q2 = fixed[others[entry + 2]]
        q3 = fixed[others[entry + 3]]
        error0 = error1 = error2 = error3 = -target
        for d in range(len(x)):
            error0 += q0[d] * x[d]
            error1 += q1[d] * x[d]
            error2 += q2[d] * x[d]
            error3 += q3[d] * x[d]
        error0 *= weights[entry]
        error1 *= weights[entry + 1]
        error2 *= weights[entry + 2]
        error3 *= weights[entry + 3]
        for d in range(len(x)):
            out[d] += error0 * q0[d] + error1 * q1[d] + error2 * q2[d] + error3 * q3[d]

    for entry in range(n_unrolled, len(others)):
        q = fixed[others[entry]]
        error = weights[entry] * (_dot(q, x) - target)
        for d in range(len(x)):
            out[d] += error * q[d]


@compiled
def _dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    total = np.float32(0)
    for d in range(len(left)):
        total += left[d] * right[d]
    return total
