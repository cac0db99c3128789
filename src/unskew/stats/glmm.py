"""A generalised linear model with crossed random effects, fitted in time linear in its rows.

Each term takes a Newton step in turn, and its variance follows MacKay's (1992) fixed point. So a
term that explains nothing shrinks away, and there is no penalty to tune.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

_PASSES = 12
_LEAST_EFFECTIVE_PARAMETERS = 0.02
"""A term is dropped once its effective number of parameters falls below this."""


class Term:
    """A random effect for each key. A row gets its key's effect, times its value if it has one."""

    def __init__(self, keys: np.ndarray, size: int, values: np.ndarray | None = None) -> None:
        self.keys = keys
        self.values = values
        self.effects = np.zeros(size)
        self.variance = 0.0  # until the first step estimates it
        self.is_active = True

    def step(self, gradients: np.ndarray, curvatures: np.ndarray, max_step: float) -> np.ndarray:
        """Take a Newton step, and return the change in each row's linear predictor.

        The arguments are each row's first and negated second derivative of the log likelihood.
        """
        if self.values is not None:
            gradients = gradients * self.values
            curvatures = curvatures * self.values**2
        gradient = np.bincount(self.keys, gradients, len(self.effects))
        curvature = np.bincount(self.keys, curvatures, len(self.effects))
        mode = self._posterior_mode(gradient, curvature)
        change = (mode - self.effects).clip(-max_step, max_step)
        self.effects += change

        if self.values is None:
            return change[self.keys]
        return change[self.keys] * self.values

    def _posterior_mode(self, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """Update the prior variance, and return the effects' mode under a quadratic likelihood."""
        information = gradient + curvature * self.effects
        variance = self.variance
        iterations = 3
        if variance == 0:  # a cold start
            variance = 0.1
            iterations = 10

        # MacKay's update: the sum of squared effects over the effective number of parameters.
        for _ in range(iterations):
            posterior_variances = variance / (1 + variance * curvature)
            effective_parameters = curvature @ posterior_variances
            variance = 0
            if effective_parameters > 1e-12:
                variance = np.square(information * posterior_variances).sum() / effective_parameters

        self.variance = max(variance, 1e-12)
        self.is_active = effective_parameters > _LEAST_EFFECTIVE_PARAMETERS
        return information * self.variance / (1 + self.variance * curvature)


class TraitTerm(Term):
    """For each level of a feature, a random slope on each trait of the item."""

    def __init__(self, cells: Term, levels: np.ndarray, size: int, traits: np.ndarray) -> None:
        """`levels` and `traits` have a row for each key of `cells`."""
        super().__init__(cells.keys, len(levels), cells.values)
        self.slopes = [Term(levels, size, trait) for trait in traits.T]

    def step(self, gradients: np.ndarray, curvatures: np.ndarray, max_step: float) -> np.ndarray:
        return super().step(gradients, curvatures, np.inf)  # its slopes limit their own steps

    def _posterior_mode(self, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        change = np.zeros(len(gradient))
        for term in self.slopes:
            if term.is_active:
                change += term.step(gradient - curvature * change, curvature, 0.5)
        self.is_active = any(term.is_active for term in self.slopes)
        return self.effects + change


def fit_terms(
    terms: Sequence[Term],
    targets: np.ndarray,
    offsets: np.ndarray,
    binary: bool,
    examination: np.ndarray | float = 1,
) -> tuple[float, np.ndarray]:
    """Fit the terms in place. Return the intercept, and each row's linear predictor.

    A binary target is 1 with probability examination · σ(predictor). Other targets are normal.
    """
    linear = offsets.astype(np.float64)
    intercept = 0.0
    max_step = 1.0 if binary else np.inf

    def derivatives() -> tuple[np.ndarray, np.ndarray]:
        """Return each row's score and Fisher information."""
        if not binary:
            residuals = targets - linear
            precision = 1 / max(residuals.var(), 1e-12)
            return precision * residuals, np.full(len(targets), precision)
        relevance = expit(linear.clip(-30, 30))
        probability = examination * relevance
        ratio = (1 - relevance) / (1 - probability)
        return (targets - probability) * ratio, probability * (1 - relevance) * ratio

    intercept_steps = 8  # it converges first, so that no term takes up the mean
    for sweep in range(_PASSES):
        for _ in range(intercept_steps):
            gradients, curvatures = derivatives()
            change = np.clip(gradients.sum() / (curvatures.sum() + 1e-3), -max_step, max_step)
            linear += change
            intercept += change
        intercept_steps = 1

        # A term may be hidden until the others have taken their share, so all get a second pass.
        for term in terms:
            if term.is_active or sweep < 2:
                linear += term.step(*derivatives(), max_step)
    return float(intercept), linear
