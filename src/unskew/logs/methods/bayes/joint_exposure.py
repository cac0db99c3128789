"""A selection model: the factors explain which pairs were logged, as well as their labels.

    P(logged) ≈ μ · (1 + gain · user's factors · item's factors),    μ = n_user · n_item / n

Every unlogged pair then says a little about taste. To second order the likelihood is Gaussian with
the weights μ, which are of rank one. So each id's pairs add up to a multiple of one matrix.
"""

from typing import NamedTuple

import numpy as np

from unskew.logs.methods.bayes.exposure_sets import ExposureSets

USERS = 0
ITEMS = 1

_INITIAL_GAIN = 0.5
_WARM_UP_SWEEPS = 10
"""The gain is held until the factors have left zero, where it is not identified."""


class ExposureTerm(NamedTuple):
    """A Gaussian term in the conditional of each id's factors."""

    precision: np.ndarray
    """Of shape rank × rank, and shared by all ids."""
    multiples: np.ndarray
    """Each id's multiple of that precision."""
    gradients: np.ndarray
    """The gradient of the term's log density at each id's present factors."""


class JointExposure:
    """The selection model's state in the sampler."""

    changing = "_gain", "_n_sweeps"

    def __init__(self, sets: tuple[ExposureSets, ExposureSets], rank: int) -> None:
        self._sets = sets
        self._rank = rank
        self._gain = _INITIAL_GAIN
        self._n_sweeps = 0

        self._set_sizes = [side.sizes.astype(np.float64) for side in sets]
        self._n_pairs = self._set_sizes[USERS].sum()
        # A pair is logged once at most, so a likely one varies less than a Poisson count would.
        mean_probability = np.prod([sizes @ sizes for sizes in self._set_sizes]) / self._n_pairs**3
        self._dispersion = 1 - min(mean_probability, 0.5)

    def draw_gain(self, users: np.ndarray, items: np.ndarray, rng: np.random.Generator) -> None:
        """Draw the gain from its Gaussian conditional, under a standard normal prior."""
        self._n_sweeps += 1
        if self._n_sweeps <= _WARM_UP_SWEEPS:
            return
        user_factors, user_covariance = self._centre(USERS, users)
        item_factors, item_covariance = self._centre(ITEMS, items)
        precision = 1 + self._n_pairs * self._dispersion * np.sum(user_covariance * item_covariance)
        logged_total = np.sum(user_factors * self._sets[USERS].times(item_factors))
        self._gain = rng.normal(logged_total / precision, precision**-0.5)

    def term(self, side: int, vectors: np.ndarray, other_vectors: np.ndarray) -> ExposureTerm:
        """Return what exposure adds to the conditionals of the USERS or of the ITEMS."""
        other_factors, covariance = self._centre(1 - side, self._gain * other_vectors)
        multiples = self._dispersion * self._set_sizes[side]
        expected = multiples[:, None] * (vectors[:, : self._rank] @ covariance)
        return ExposureTerm(covariance, multiples, self._sets[side].times(other_factors) - expected)

    def _centre(self, side: int, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Subtract the factors' mean over logged pairs, which μ explains.

        Returns the centred factors and their covariance.
        """
        weights = self._set_sizes[side] / self._n_pairs
        factors = vectors[:, : self._rank]
        centred = factors - weights @ factors
        return centred, centred.T * weights @ centred
