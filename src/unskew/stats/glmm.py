"""A generalised linear model with crossed random effects, fitted in time linear in its rows.

Each term takes a Newton step in turn, and its variance follows MacKay's (1992) fixed point. So a
term that explains nothing shrinks away, and there is no penalty to tune.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

_PASSES = 12
_NEGLIGIBLE = 0.02
"""A term is dropped once it is worth less than this many parameters."""


class Term:
    """An effect for each key, times each row's value if there are values."""

    def __init__(self, keys: np.ndarray, size: int, values: np.ndarray | None = None) -> None:
        self.keys, self.values, self.effects = keys, values, np.zeros(size)
        self.variance, self.alive = 0.0, True

    def step(self, slopes: np.ndarray, curvatures: np.ndarray, reach: float) -> np.ndarray:
        """Move the effects by at most `reach`, and give each row's change."""
        if self.values is not None:
            slopes, curvatures = slopes * self.values, curvatures * self.values**2
        slope, curvature = (
            np.bincount(self.keys, x, len(self.effects)) for x in (slopes, curvatures)
        )
        change = (self._shrunk(slope, curvature) - self.effects).clip(-reach, reach)
        self.effects += change
        return change[self.keys] if self.values is None else change[self.keys] * self.values

    def _shrunk(self, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        pull, variance = slope + curvature * self.effects, self.variance or 0.1
        for _ in range(3 if self.variance else 10):
            spread = variance / (1 + variance * curvature)
            worth = curvature @ spread
            variance = np.square(pull * spread).sum() / worth if worth > 1e-12 else 0
        self.variance = max(variance, 1e-12)
        self.alive = worth > _NEGLIGIBLE
        return pull * self.variance / (1 + self.variance * curvature)


class TraitTerm(Term):
    """For each level of a feature, a slope on each trait of the item."""

    def __init__(self, cells: Term, levels: np.ndarray, size: int, traits: np.ndarray) -> None:
        """`levels` and `traits` are those of each key of `cells`."""
        super().__init__(cells.keys, len(levels), cells.values)
        self.slopes = [Term(levels, size, trait) for trait in traits.T]

    def _shrunk(self, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        change = np.zeros(len(slope))
        for term in (term for term in self.slopes if term.alive):
            change += term.step(slope - curvature * change, curvature, 0.5)
        self.alive = any(term.alive for term in self.slopes)
        return self.effects + change

    def step(self, slopes: np.ndarray, curvatures: np.ndarray, reach: float) -> np.ndarray:
        return super().step(slopes, curvatures, np.inf)  # its slopes limit their own steps


def fit_terms(
    terms: Sequence[Term],
    targets: np.ndarray,
    offsets: np.ndarray,
    binary: bool,
    examination: np.ndarray | float = 1,
) -> tuple[float, np.ndarray]:
    """Fit the terms in place. Gives the intercept, and each row's linear predictor.

    A binary target is 1 with the chance examination · σ(predictor). Others are normal.
    """
    linear, intercept = offsets.astype(np.float64), 0.0

    def derivatives() -> tuple[np.ndarray, np.ndarray]:
        if not binary:
            residuals = targets - linear
            precision = 1 / max(residuals.var(), 1e-12)
            return precision * residuals, np.full(len(targets), precision)
        relevance = expit(linear.clip(-30, 30))
        chance = examination * relevance
        ratio = (1 - relevance) / (1 - chance)
        return (targets - chance) * ratio, chance * (1 - relevance) * ratio

    reach = 1.0 if binary else np.inf
    for done in range(_PASSES):
        for _ in range(1 if done else 8):
            slopes, curvatures = derivatives()
            change = np.clip(slopes.sum() / (curvatures.sum() + 1e-3), -reach, reach)
            linear, intercept = linear + change, intercept + change
        # A term may be hidden until the others have taken their share, so all get a second pass.
        for term in (term for term in terms if term.alive or done < 2):
            linear += term.step(*derivatives(), reach)
    return float(intercept), linear
