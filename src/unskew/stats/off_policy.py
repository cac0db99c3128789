"""From losses on logged rows to the risk over all pairs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from unskew.stats import weighted
from unskew.stats.bootstrap import Resampled

_MOST_WEIGHT = 100
"""Times the median weight. Clipping biases an estimate, so this only catches faulty values."""
_PRIOR_ROWS = 5


@dataclass(frozen=True, eq=False)
class IpsRisk:
    """Rows that each had a known chance of being here."""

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
        return float(np.mean(self.weights * self.propensities < 1 - 1e-9))

    @property
    def warning(self) -> str | None:
        """With true propensities the weights add up to about the number of pairs."""
        total, pairs = self.weights.sum(), self._over_pairs(np.ones(self.shape[1])).sum()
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
        """The naive, IPS, SNIPS and DR estimates of the mean loss."""
        pairs, rows = self._over_pairs(np.ones(self.shape[1])), self.per_user(np.ones(len(losses)))
        total = self.per_user(self.weights * losses)
        ratios = {
            "naive": (self.per_user(losses), rows),
            "ips": (total, pairs),
            "snips": (total, self.per_user(self.weights)),
            "dr": (self._doubly_robust(losses), pairs),
        }
        return {
            name: Resampled(weighted.ratio(above, below, draws), below > 0)
            for name, (above, below) in ratios.items()
        }

    def _doubly_robust(self, losses: np.ndarray) -> np.ndarray:
        """Each user's total. An item's loss is imputed from the other half of the users, so
        this needs no scores for pairs outside the log.
        """
        totals, second_half = np.zeros(self.shape[0]), np.arange(self.shape[0]) % 2 == 1
        for half in second_half, ~second_half:
            imputed = self._item_means(losses, self.weights * ~half[self.users])
            correction = self.per_user(self.weights * (losses - imputed[self.items]))
            totals[half] = (self._over_pairs(imputed) + correction)[half]
        return totals

    def _item_means(self, losses: np.ndarray, weights: np.ndarray) -> np.ndarray:
        overall = weights @ losses / (weights.sum() or 1)
        excess = np.bincount(self.items, weights * (losses - overall), self.shape[1])
        prior = _PRIOR_ROWS * self.weights.mean()
        return overall + excess / (np.bincount(self.items, weights, self.shape[1]) + prior)

    def _over_pairs(self, by_item: np.ndarray) -> np.ndarray:
        if self.exposable is None:
            return np.full(self.shape[0], by_item.sum())
        return self.exposable @ by_item


def effective_rows(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / np.square(weights).sum())


def flipping_gamma(values: np.ndarray, weights: np.ndarray) -> float | None:
    """The smallest Γ at which the weighted mean of `values` could be zero. None if no Γ can.

    Confounding of strength Γ lets a weight w lie anywhere from 1 + (w − 1)/Γ to 1 + (w − 1)·Γ.
    The worst case takes the lower end for the values of the mean's sign and the upper for the
    others, which leaves a quadratic in Γ.
    """
    values = values * np.sign(weights @ values)
    odds, unweighted = (weights - 1).clip(min=0), values.sum()
    supporting, opposing = odds @ values.clip(min=0), -odds @ values.clip(max=0)
    if not values.any():
        return 1.0
    if opposing == 0:
        return float(supporting / -unweighted) if unweighted < 0 else None
    return float(unweighted + math.sqrt(unweighted**2 + 4 * opposing * supporting)) / (2 * opposing)
