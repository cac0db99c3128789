"""A selection model: the factors explain which pairs were logged, as well as their labels.

    P(logged) ≈ μ · (1 + gain · user's factors · item's factors),    μ = n_user · n_item / n

Every unlogged pair then says a little about taste. To second order the likelihood is Gaussian with
the weights μ, which are of rank one. So for each id, all its pairs add up to one row per factor.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

_FIRST_GAIN, _FIRST_SWEEPS = 0.5, 10
"""The gain is held until the factors have left zero, where it would be anything."""


class Rows(NamedTuple):
    """Gaussian rows for one side: each id has one for each of the designs."""

    designs: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray


class JointExposure:
    """Side 0 is the users, and side 1 the items."""

    def __init__(self, logged: sparse.csr_array, rank: int) -> None:
        self.rank, self.gain, self._sweeps = rank, _FIRST_GAIN, 0
        self._sets = logged.astype(np.float32), logged.T.tocsr().astype(np.float32)
        self._counts = [np.diff(sets.indptr).astype(np.float64) for sets in self._sets]
        self._total = logged.nnz
        # A pair is logged once at most, so a likely one varies less than a count would.
        usual_chance = np.prod([counts @ counts for counts in self._counts]) / self._total**3
        self._variance = 1 - min(usual_chance, 0.5)

    def draw_gain(self, users: np.ndarray, items: np.ndarray, rng: np.random.Generator) -> None:
        """Under a standard normal prior."""
        self._sweeps += 1
        if self._sweeps > _FIRST_SWEEPS:
            (users, of_users), (items, of_items) = self._centred(0, users), self._centred(1, items)
            precision = 1 + self._total * self._variance * np.sum(of_users * of_items)
            pull = np.sum(users * (self._sets[0] @ items))
            self.gain = rng.normal(pull / precision, precision**-0.5)

    def rows(self, side: int, own: np.ndarray, others: np.ndarray) -> Rows:
        """`own` and `others` are the vectors of this side and of the other, factors first."""
        others, spread = self._centred(1 - side, self.gain * others)
        root = np.linalg.cholesky(spread + 1e-8 * (1 + spread.trace()) * np.eye(self.rank))
        weights = self._variance * self._counts[side]
        pulls = solve_triangular(root, (self._sets[side] @ others).T, lower=True).T
        residuals = pulls / weights.clip(1e-6)[:, None] - own[:, : self.rank] @ root
        return Rows(root.T, weights.repeat(self.rank), residuals.ravel())

    def _centred(self, side: int, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factors less those of the average logged row, which μ explains, and their spread."""
        shares, factors = self._counts[side] / self._total, vectors[:, : self.rank]
        factors = factors - shares @ factors
        return factors, factors.T * shares @ factors
