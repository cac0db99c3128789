"""A selection model: the factors explain which pairs were logged, as well as their labels.

    P(logged) ≈ μ · (1 + gain · user's factors · item's factors),    μ = n_user · n_item / n

Every unlogged pair then says a little about taste. To second order the likelihood is Gaussian with
the weights μ, which are of rank one. So each id's pairs add up to a multiple of one matrix.
"""

from typing import NamedTuple

import numpy as np

from unskew.logs.methods.bayes.exposure_sets import Sets

_FIRST_GAIN, _FIRST_SWEEPS = 0.5, 10
"""The gain is held until the factors have left zero, where it would be anything."""


class Further(NamedTuple):
    """A Gaussian term for each id's factors: its share of one precision, and its own pull."""

    precision: np.ndarray
    shares: np.ndarray
    pulls: np.ndarray
    """From where the factors are now."""


class JointExposure:
    """Side 0 is the users, and side 1 the items."""

    changing = "gain", "_sweeps"

    def __init__(self, sets: tuple[Sets, Sets], rank: int) -> None:
        self.rank, self.gain, self._sweeps, self._sets = rank, _FIRST_GAIN, 0, sets
        self._counts = [own.sizes.astype(np.float64) for own in sets]
        self._total = self._counts[0].sum()
        # A pair is logged once at most, so a likely one varies less than a count would.
        usual_chance = np.prod([counts @ counts for counts in self._counts]) / self._total**3
        self._variance = 1 - min(usual_chance, 0.5)

    def draw_gain(self, users: np.ndarray, items: np.ndarray, rng: np.random.Generator) -> None:
        """Under a standard normal prior."""
        self._sweeps += 1
        if self._sweeps > _FIRST_SWEEPS:
            (users, of_users), (items, of_items) = self._centred(0, users), self._centred(1, items)
            precision = 1 + self._total * self._variance * np.sum(of_users * of_items)
            pull = np.sum(users * self._sets[0].times(items))
            self.gain = rng.normal(pull / precision, precision**-0.5)

    def further(self, side: int, own: np.ndarray, others: np.ndarray) -> Further:
        """`own` and `others` are the vectors of this side and of the other, factors first."""
        others, spread = self._centred(1 - side, self.gain * others)
        shares = self._variance * self._counts[side]
        pulls = self._sets[side].times(others) - shares[:, None] * (own[:, : self.rank] @ spread)
        return Further(spread, shares, pulls)

    def _centred(self, side: int, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factors less those of the average logged row, which μ explains, and their spread."""
        shares, factors = self._counts[side] / self._total, vectors[:, : self.rank]
        factors = factors - shares @ factors
        return factors, factors.T * shares @ factors
