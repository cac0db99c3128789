"""What another policy would have earned, from logged rewards and importance weights.

A row's weight w is the new policy's chance of the item that was shown, over the logged chance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.few_clusters import Clusters

_MODEL_ERROR = 0.6
"""The share by which the reward model is taken to be wrong, on rows whose weights are clipped."""
_LEVELS = 25
_HOW = "skewed score interval"


@dataclass(frozen=True)
class PointEstimate:
    """A figure whose bias is unknown, so that it has no interval."""

    value: float
    low: None = None
    high: None = None

    def interval(self) -> dict[str, float | None]:
        return {"value": self.value, "low": None, "high": None}

    def __str__(self) -> str:
        return f"{self.value:.4f}"


@dataclass(frozen=True, eq=False)
class OffPolicyEstimator:
    rewards: np.ndarray
    weights: np.ndarray
    predicted: np.ndarray
    """A reward model's prediction for the item that was shown."""
    expected: np.ndarray
    """Its mean over the items of the new policy."""
    units: np.ndarray
    """Rows with the same number, such as one user's, are not independent."""

    def direct(self) -> float:
        return float(self.expected.mean())

    def ips(self) -> float:
        return float(np.mean(self.weights * self.rewards))

    def snips(self) -> float:
        return float(np.mean(self._normalised * self.rewards))

    def doubly_robust(self, weights: np.ndarray | None = None) -> float:
        """The direct estimate, corrected by the residuals under these weights or the rows' own."""
        weights = self.weights if weights is None else weights
        return self.direct() + float(np.mean(weights * self._residuals))

    def switched(self, threshold: float) -> np.ndarray:
        """The weights of Switch-DR (Wang et al., 2017)."""
        return self.weights * (self.weights <= threshold)

    def shrunk(self, penalty: float) -> np.ndarray:
        """The weights of DR with optimistic shrinkage (Su et al., 2020)."""
        return penalty * self.weights / (self.weights**2 + penalty)

    def clipped(self, most: float) -> np.ndarray:
        return self.weights.clip(max=most)

    def value(self) -> Estimate:
        """DR with clipped weights. The interval is that of self-normalised DR, which has no bias
        from clipping, widened if need be to hold the estimate.
        """
        return _moved_to(self._steadiest._unclipped, self._steadiest._best)

    def logged(self) -> Estimate:
        ones, mean = np.ones(len(self.rewards)), self.rewards.mean()
        return self._interval(self.rewards, ones, self.rewards - mean, mean * ones)

    def lift(self) -> Estimate:
        """The value less the logged mean. They share their rows, and so part of their noise."""
        own = self._steadiest
        influence, weights = own._influence - own.rewards, own._normalised - 1
        lift = own._interval(influence, weights, own._residuals, own._fitted)
        return _moved_to(lift, own._best - own.rewards.mean())

    def gain_over(self, other: "OffPolicyEstimator") -> Estimate:
        """Over another policy on the same rows."""
        influence = self._influence - other._influence
        weights = self._normalised - other._normalised
        return self._interval(influence, weights, self._residuals, self._fitted)

    def mean_weight(self) -> tuple[float, float]:
        """And its standard error. It is near 1 if the log tried all that the policy does."""
        if self._few_units:  # they could not show even a gross shortfall
            variance = self.weights.var() / len(self.weights)
        else:
            variance = self._variance(self.weights)
        return float(self.weights.mean()), float(np.sqrt(variance))

    def estimators(self) -> dict[str, Estimate | PointEstimate]:
        """Those that shrink a weight or trust the model are biased, and have no interval."""
        weights, rewards, ones = self.weights, self.rewards, np.ones(len(self.rewards))
        ips, snips, errors = self.ips(), self.snips(), self._residuals
        centred = rewards - snips
        switch = self.switched(self._least_error(self.switched, self._levels))
        shrinkage = self.shrunk(self._least_error(self.shrunk, np.append(self._levels**2, 1e12)))
        return {
            "direct": PointEstimate(self.direct()),
            "ips": self._interval(weights * rewards, weights, rewards, ips * ones),
            "snips": self._interval(
                snips + self._normalised * centred, self._normalised, centred, snips * ones
            ),
            "dr": self._interval(self.expected + weights * errors, weights, errors, self._fitted),
            "sndr": self._unclipped,
            "switch_dr": PointEstimate(self.doubly_robust(switch)),
            "dr_shrinkage": PointEstimate(self.doubly_robust(shrinkage)),
            "dr_clipped": PointEstimate(self._steadiest._best),
        }

    @cached_property
    def _steadiest(self) -> "OffPolicyEstimator":
        """Near the logging policy a reward model adds more noise to the lift than it removes."""
        removed = np.var((self.weights - 1) * (self.predicted - self.predicted.mean()))
        if np.var(self.expected - self.predicted) <= 2 * removed or self.weights.var() > 1:
            return self
        level = np.full(len(self.rewards), self.snips())
        return replace(self, predicted=level, expected=level)

    @cached_property
    def _residuals(self) -> np.ndarray:
        return self.rewards - self.predicted

    @cached_property
    def _normalised(self) -> np.ndarray:
        return self.weights / (self.weights.mean() or 1)

    @cached_property
    def _influence(self) -> np.ndarray:
        """Each row's part in self-normalised DR. Their mean is the estimate."""
        correction = np.mean(self._normalised * self._residuals)
        mean = self.expected + correction
        return mean + self._normalised * (self._residuals - correction)

    @cached_property
    def _unclipped(self) -> Estimate:
        return self._interval(self._influence, self._normalised, self._residuals, self._fitted)

    @cached_property
    def _fitted(self) -> np.ndarray:
        """The predictions, scaled to agree with the estimate."""
        return self.predicted * (self._influence.mean() / (self.direct() or 1))

    @cached_property
    def _levels(self) -> np.ndarray:
        return np.geomspace(1, max(1, self.weights.max()) * (1 + 1e-9), _LEVELS)

    @cached_property
    def _best(self) -> float:
        """The clipping level is chosen without the rewards, whose luck would only mislead it."""
        noise, size = self._noise(self.predicted, self._residuals), np.abs(self.predicted)

        def squared_error(weights: np.ndarray) -> float:
            bias = _MODEL_ERROR * np.mean((self.weights - weights) * size)
            return float(bias**2 + np.mean(weights**2 * noise) / len(weights))

        return self.doubly_robust(min(map(self.clipped, self._levels), key=squared_error))

    def _least_error(self, weights_at: Callable[[float], np.ndarray], levels: np.ndarray) -> float:
        """The level with the least estimated squared error, as the two papers choose it."""
        unbiased = np.mean(self.weights * self._residuals)

        def squared_error(level: float) -> float:
            corrections = weights_at(level) * self._residuals
            return float(
                (corrections.mean() - unbiased) ** 2 + corrections.var() / len(corrections)
            )

        return float(min(levels, key=squared_error))

    @cached_property
    def _binary(self) -> bool:
        return bool(np.isin(self.rewards, (0, 1)).all())

    def _noise(self, means: np.ndarray, errors: np.ndarray) -> np.ndarray | float:
        """The variance that a reward is expected to have."""
        if not self._binary:
            return float(np.mean(errors**2))
        means = means.clip(0, 1)
        return means * (1 - means)

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters(np.bincount(self.units))

    @property
    def _few_units(self) -> bool:
        return self._clusters.count < FEWEST_USERS

    def _variance(self, influence: np.ndarray) -> float:
        """Of the mean, by the jackknife over units."""
        totals = np.bincount(self.units, influence - influence.mean()) * self._clusters.jackknife
        variance = float(totals @ totals) / len(influence) ** 2
        if self._few_units:  # they may agree by luck, more closely than their rows allow
            return max(variance, float(influence.var()) / len(influence))
        return variance

    def _interval(
        self, influence: np.ndarray, weights: np.ndarray, errors: np.ndarray, means: np.ndarray
    ) -> Estimate:
        """For the mean of `influence`, whose noise is mostly `weights` times `errors`.

        When the heavy rows happen to get no click, both the estimate and its variance come out
        too low. So the variance moves halfway up to what the weights alone foretell and, as in
        Wilson's interval, grows with the value that is being tested.
        """
        rows, count, squares = len(influence), self._clusters.count, weights**2
        unlucky = np.mean(squares * (self._noise(means, errors) - errors**2)) / rows
        variance = self._variance(influence) + max(0, unlucky) / 2
        skew = np.mean(errors**3) / (np.mean(errors**2) or 1)
        growth = squares @ weights / (squares.sum() or 1) * skew / rows / 2
        z2, centre = self._clusters.critical_value() ** 2, float(influence.mean())
        middle, reach = centre + z2 * growth / 2, np.sqrt(z2 * variance + (z2 * growth / 2) ** 2)
        return Estimate(centre, float(middle - reach), float(middle + reach), _HOW, count)


def _moved_to(estimate: Estimate, value: float) -> Estimate:
    low, high = min(estimate.low, value), max(estimate.high, value)
    return replace(estimate, value=float(value), low=float(low), high=float(high))
