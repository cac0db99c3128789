"""Estimate the risk over all user-item pairs from losses on logged rows.

With w a row's inverse propensity and ℓ its loss (Schnabel et al., 2016; Wang et al., 2019):

    IPS = Σ w·ℓ / pairs     SNIPS = Σ w·ℓ / Σ w     DR = (Σ_pairs ℓ̂ + Σ w·(ℓ − ℓ̂)) / pairs
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled

_MOST_WEIGHT = 100
"""A multiple of the median weight. Clipping adds bias, so this only catches faulty values."""
_PRIOR_ROWS = 5
"""An item's imputed loss is shrunk to the overall mean as if by this many rows."""


@dataclass(frozen=True, eq=False)
class IpsRisk:
    """Logged rows with known propensities, from which the risk over all pairs is estimated."""

    users: np.ndarray
    items: np.ndarray
    shape: tuple[int, int]
    propensities: np.ndarray
    exposable: sparse.csr_array | None = None
    """The pairs that the risk is over. None stands for all of them."""

    @cached_property
    def weights(self) -> np.ndarray:
        return 1 / self.propensities.clip(min=np.median(self.propensities) / _MOST_WEIGHT)

    @property
    def clipped(self) -> float:
        """The share of the propensities that were clipped."""
        return float(np.mean(self.weights * self.propensities < 1 - 1e-9))

    @property
    def warning(self) -> str | None:
        """A warning if the weights do not add up to about the number of pairs, as true ones do."""
        total = self.weights.sum()
        pairs = self._sum_over_pairs(np.ones(self.shape[1])).sum()
        if 0.5 < total / pairs < 2:
            return None
        return (
            f"The inverse propensities add up to {total:,.0f}, for {pairs:,.0f} pairs, so they are "
            "not each pair's chance of being logged. Trust the SNIPS estimate, which does not "
            "depend on their scale, over IPS and DR."
        )

    def per_user(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.users, values, self.shape[0])

    def risks(self, losses: np.ndarray, draws: np.ndarray) -> dict[str, Resampled]:
        """Return the naive, IPS, SNIPS and DR estimates of the mean loss."""
        pairs = self._sum_over_pairs(np.ones(self.shape[1]))
        rows = self.per_user(np.ones(len(losses)))
        total = self.per_user(self.weights * losses)
        ratios = {
            "naive": (self.per_user(losses), rows),
            "ips": (total, pairs),
            "snips": (total, self.per_user(self.weights)),
            "dr": (self._doubly_robust(losses), pairs),
        }
        return {
            name: Resampled(weighted.ratio(numerators, denominators, draws), denominators > 0)
            for name, (numerators, denominators) in ratios.items()
        }

    def _doubly_robust(self, losses: np.ndarray) -> np.ndarray:
        """Return each user's total DR loss.

        An item's loss is imputed from the other half of the users, so this needs no scores for
        pairs outside the log.
        """
        totals = np.zeros(self.shape[0])
        second_half = np.arange(self.shape[0]) % 2 == 1
        for half in second_half, ~second_half:
            imputed = self._item_means(losses, self.weights * ~half[self.users])
            correction = self.per_user(self.weights * (losses - imputed[self.items]))
            totals[half] = (self._sum_over_pairs(imputed) + correction)[half]
        return totals

    def _item_means(self, losses: np.ndarray, weights: np.ndarray) -> np.ndarray:
        overall = weights @ losses / (weights.sum() or 1)
        excess = np.bincount(self.items, weights * (losses - overall), self.shape[1])
        prior = _PRIOR_ROWS * self.weights.mean()
        return overall + excess / (np.bincount(self.items, weights, self.shape[1]) + prior)

    def _sum_over_pairs(self, by_item: np.ndarray) -> np.ndarray:
        """For each user, sum a value per item over the items that the user could be shown."""
        if self.exposable is None:
            return np.full(self.shape[0], by_item.sum())
        return self.exposable @ by_item


def effective_sample_size(weights: np.ndarray) -> float:
    """Return Kish's effective sample size, (Σ w)² / Σ w²."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def sensitivity_gamma(values: np.ndarray, weights: np.ndarray) -> float | None:
    """Return the smallest Γ at which the weighted mean of `values` could be zero, or None.

    Confounding of strength Γ lets a weight w lie anywhere from 1 + (w − 1)/Γ to 1 + (w − 1)·Γ.
    The worst case takes the lower end for the values of the mean's sign and the upper for the
    others, which leaves a quadratic in Γ.
    """
    values = values * np.sign(weights @ values)
    if not values.any():
        return 1.0

    # Solve unweighted + supporting / Γ − opposing · Γ = 0.
    odds = (weights - 1).clip(min=0)
    unweighted = values.sum()
    supporting = odds @ values.clip(min=0)
    opposing = -odds @ values.clip(max=0)
    if opposing == 0:
        if unweighted < 0:
            return float(supporting / -unweighted)
        return None
    return float(unweighted + math.sqrt(unweighted**2 + 4 * opposing * supporting)) / (2 * opposing)
