"""Correct the offsets for selection bias, by what logged propensities reveal.

If rows of a high propensity are liked more than the model explains, the logging policy knew
something, and the log overstates its users' and items' offsets. A regression of the residuals on
log propensity measures by how much. It does the work of inverse weighting, without the variance:

    selection_bias(id) = slope · (mean log propensity in the log − that over all pairs)
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

LOG_PROPENSITY_RESIDUAL = "log_propensity_residual"
"""The name of the sampler's column."""

_MAX_RELATIVE_WEIGHT = 100
"""Inverse propensities are clipped at this multiple of their median."""
_PRIOR_ROWS = 5
_BACKFITTING_PASSES = 4


@dataclass(frozen=True, eq=False)
class PropensityResiduals:
    """Log propensities, split into a user's effect, an item's effect and a residual."""

    log_propensity_residual: np.ndarray
    """Each row's log propensity, less its user's and its item's effect in the log."""
    user_excess: np.ndarray
    """How much higher each user's effect is in the log than over all pairs."""
    item_excess: np.ndarray

    @classmethod
    def of(
        cls, users: np.ndarray, items: np.ndarray, propensities: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        propensities = propensities.clip(np.median(propensities) / _MAX_RELATIVE_WEIGHT)
        logs = np.log(propensities)
        user_effects, item_effects = _fit_effects(logs, np.ones(len(logs)), users, items, shape)
        # Inverse weights make the log stand for all pairs.
        user_overall, item_overall = _fit_effects(logs, 1 / propensities, users, items, shape)
        residuals = logs - user_effects[users] - item_effects[items]
        return cls(
            log_propensity_residual=residuals.astype(np.float32),
            user_excess=user_effects - user_overall,
            item_excess=item_effects - item_overall,
        )

    def selection_bias(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return by how much each user's and each item's offset is too high.

        `moments` are one sweep's `compiled.moments` of the propensity and the latent residuals.
        """
        _, _, sum_of_squares, _, sum_of_products = moments[0]
        slope = sum_of_products / (sum_of_squares + 1)  # under a standard normal prior
        return slope * self.user_excess, slope * self.item_excess


def _fit_effects(
    values: np.ndarray,
    weights: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    shape: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Fit values ≈ user effect + item effect by weighted backfitting, with shrinkage.

    The items' effects include the overall mean.
    """
    mean = np.average(values, weights=weights)
    weights = weights / weights.mean()
    residuals = values - mean
    user_effects = np.zeros(shape[0])
    item_effects = np.zeros(shape[1])
    for _ in range(_BACKFITTING_PASSES):
        for ids, effects in ((users, user_effects), (items, item_effects)):
            total_weights = np.bincount(ids, weights, len(effects))
            n_rows = np.bincount(ids, minlength=len(effects))
            totals = np.bincount(ids, weights * residuals, len(effects)) + total_weights * effects
            shrunk_means = totals / total_weights.clip(1e-12) * n_rows / (n_rows + _PRIOR_ROWS)
            change = shrunk_means - effects
            effects += change
            residuals -= change[ids]
    return user_effects, item_effects + mean
