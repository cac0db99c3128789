"""Off-policy estimators of a policy's value, from logged rewards and importance weights.

A row's weight w is the target policy's probability of the item that was shown, over the logged
propensity. With r the reward and q a reward model (Dudík et al., 2011):

    IPS = mean(w · r)        DR = mean(E_π[q] + w · (r − q))

Their self-normalised forms divide w by its mean (Swaminathan and Joachims, 2015).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unskew.stats.estimate import FEWEST_USERS, Estimate
from unskew.stats.few_clusters import Clusters

_MODEL_ERROR = 0.6
"""The share by which the reward model is taken to be wrong, on rows whose weights are clipped."""
_N_THRESHOLDS = 25
_INTERVAL_METHOD = "skewed score interval"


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
    """The estimators for one policy on one log. Each array has a value for each logged row."""

    rewards: np.ndarray
    weights: np.ndarray
    predicted: np.ndarray
    """A reward model's prediction for the item that was shown."""
    expected: np.ndarray
    """The mean of its predictions under the target policy."""
    units: np.ndarray
    """Rows with the same number, such as one user's, are not independent."""

    def direct(self) -> float:
        return float(self.expected.mean())

    def ips(self) -> float:
        return float(np.mean(self.weights * self.rewards))

    def snips(self) -> float:
        return float(np.mean(self._normalised_weights * self.rewards))

    def doubly_robust(self, weights: np.ndarray | None = None) -> float:
        """Return DR, with modified weights if any are given."""
        if weights is None:
            weights = self.weights
        return self.direct() + float(np.mean(weights * self._residuals))

    def switch_weights(self, threshold: float) -> np.ndarray:
        """Return the weights of Switch-DR (Wang et al., 2017): 0 above the threshold."""
        return self.weights * (self.weights <= threshold)

    def shrinkage_weights(self, penalty: float) -> np.ndarray:
        """Return the weights of DR with optimistic shrinkage (Su et al., 2020): λw / (w² + λ)."""
        return penalty * self.weights / (self.weights**2 + penalty)

    def clipped_weights(self, most: float) -> np.ndarray:
        return self.weights.clip(max=most)

    def value(self) -> Estimate:
        """Estimate the policy's value by DR with clipped weights.

        The interval is that of self-normalised DR, which has no bias from clipping, widened if
        need be to hold the estimate.
        """
        estimator = self._with_best_reward_model
        return _recentre(estimator._sndr, estimator._clipped_dr)

    def logged(self) -> Estimate:
        """Estimate the logging policy's value, which is the mean reward."""
        ones = np.ones(len(self.rewards))
        mean = self.rewards.mean()
        return self._interval(self.rewards, ones, self.rewards - mean, mean * ones)

    def lift(self) -> Estimate:
        """Estimate the value less the logged mean. The interval is paired, as they share rows."""
        estimator = self._with_best_reward_model
        lift = estimator._interval(
            influence=estimator._influence - self.rewards,
            weights=estimator._normalised_weights - 1,
            errors=estimator._residuals,
            means=estimator._calibrated,
        )
        return _recentre(lift, estimator._clipped_dr - self.rewards.mean())

    def gain_over(self, other: "OffPolicyEstimator") -> Estimate:
        """Estimate this policy's value less that of another policy on the same rows."""
        influence = self._influence - other._influence
        weights = self._normalised_weights - other._normalised_weights
        return self._interval(influence, weights, self._residuals, self._calibrated)

    def mean_weight(self) -> tuple[float, float]:
        """Return the mean weight and its standard error. Under full support the mean is near 1."""
        if self._few_units:  # they could not show even a gross shortfall
            variance = self.weights.var() / len(self.weights)
        else:
            variance = self._variance(self.weights)
        return float(self.weights.mean()), float(np.sqrt(variance))

    def estimators(self) -> dict[str, Estimate | PointEstimate]:
        """Return every estimator. Those that shrink weights or trust the model have no interval."""
        weights = self.weights
        rewards = self.rewards
        residuals = self._residuals
        normalised = self._normalised_weights
        ones = np.ones(len(rewards))

        snips = self.snips()
        centred = rewards - snips
        dr_influence = self.expected + weights * residuals
        threshold = self._tune(self.switch_weights, self._thresholds)
        penalty = self._tune(
            self.shrinkage_weights, np.append(self._thresholds**2, 1e12)
        )  # 1e12 is plain DR
        return {
            "direct": PointEstimate(self.direct()),
            "ips": self._interval(weights * rewards, weights, rewards, self.ips() * ones),
            "snips": self._interval(
                snips + normalised * centred, normalised, centred, snips * ones
            ),
            "dr": self._interval(dr_influence, weights, residuals, self._calibrated),
            "sndr": self._sndr,
            "switch_dr": PointEstimate(self.doubly_robust(self.switch_weights(threshold))),
            "dr_shrinkage": PointEstimate(self.doubly_robust(self.shrinkage_weights(penalty))),
            "dr_clipped": PointEstimate(self._with_best_reward_model._clipped_dr),
        }

    @cached_property
    def _with_best_reward_model(self) -> "OffPolicyEstimator":
        """This estimator, or one with a constant reward model if that makes the lift less noisy.

        Near the logging policy a reward model adds more noise to the lift than it removes.
        """
        removed = np.var((self.weights - 1) * (self.predicted - self.predicted.mean()))
        added = np.var(self.expected - self.predicted)
        if added <= 2 * removed or self.weights.var() > 1:
            return self
        constant = np.full(len(self.rewards), self.snips())
        return replace(self, predicted=constant, expected=constant)

    @cached_property
    def _residuals(self) -> np.ndarray:
        return self.rewards - self.predicted

    @cached_property
    def _normalised_weights(self) -> np.ndarray:
        return self.weights / (self.weights.mean() or 1)

    @cached_property
    def _influence(self) -> np.ndarray:
        """Each row's influence value in self-normalised DR. Their mean is the estimate."""
        correction = np.mean(self._normalised_weights * self._residuals)
        mean = self.expected + correction
        return mean + self._normalised_weights * (self._residuals - correction)

    @cached_property
    def _sndr(self) -> Estimate:
        return self._interval(
            self._influence, self._normalised_weights, self._residuals, self._calibrated
        )

    @cached_property
    def _calibrated(self) -> np.ndarray:
        """The predictions, scaled to agree with the estimate."""
        return self.predicted * (self._influence.mean() / (self.direct() or 1))

    @cached_property
    def _thresholds(self) -> np.ndarray:
        return np.geomspace(1, max(1, self.weights.max()) * (1 + 1e-9), _N_THRESHOLDS)

    @cached_property
    def _clipped_dr(self) -> float:
        """DR at the clipping threshold of least mean squared error, by the model's predictions.

        The observed residuals would only mislead the choice, since they are noisy on heavy rows.
        """
        noise = self._reward_variance(self.predicted, self._residuals)
        size = np.abs(self.predicted)

        def squared_error(weights: np.ndarray) -> float:
            bias = _MODEL_ERROR * np.mean((self.weights - weights) * size)
            return float(bias**2 + np.mean(weights**2 * noise) / len(weights))

        return self.doubly_robust(
            min(map(self.clipped_weights, self._thresholds), key=squared_error)
        )

    def _tune(self, weights_at: Callable[[float], np.ndarray], candidates: np.ndarray) -> float:
        """Choose the hyperparameter of least estimated squared error, as Wang and Su et al. do."""
        unbiased = np.mean(self.weights * self._residuals)

        def squared_error(candidate: float) -> float:
            corrections = weights_at(candidate) * self._residuals
            bias = corrections.mean() - unbiased
            return float(bias**2 + corrections.var() / len(corrections))

        return float(min(candidates, key=squared_error))

    @cached_property
    def _binary(self) -> bool:
        return bool(np.isin(self.rewards, (0, 1)).all())

    def _reward_variance(self, means: np.ndarray, errors: np.ndarray) -> np.ndarray | float:
        """Return the variance of a reward: Bernoulli for clicks, and otherwise a pooled one."""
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
        """Return the variance of the mean of `influence`, by the jackknife over units."""
        totals = np.bincount(self.units, influence - influence.mean()) * self._clusters.jackknife
        variance = float(totals @ totals) / len(influence) ** 2
        if self._few_units:  # they may agree by luck, more closely than their rows allow
            return max(variance, float(influence.var()) / len(influence))
        return variance

    def _interval(
        self, influence: np.ndarray, weights: np.ndarray, errors: np.ndarray, means: np.ndarray
    ) -> Estimate:
        """Estimate the mean of `influence`, whose noise is mostly `weights` times `errors`.

        When the heavy rows happen to get no click, both the estimate and its variance come out
        too low. So the variance moves halfway up to what the weights and the expected rewards,
        `means`, predict. As in Wilson's interval, it also grows with the value that is tested.
        """
        n_rows = len(influence)
        squares = weights**2
        shortfall = np.mean(squares * (self._reward_variance(means, errors) - errors**2)) / n_rows
        variance = self._variance(influence) + max(0, shortfall) / 2

        # Solve (θ − estimate)² = z² · (variance + slope · (θ − estimate)) for the two ends θ.
        skew = np.mean(errors**3) / (np.mean(errors**2) or 1)
        slope = squares @ weights / (squares.sum() or 1) * skew / n_rows / 2
        z_squared = self._clusters.critical_value() ** 2
        shift = z_squared * slope / 2
        half_width = np.sqrt(z_squared * variance + shift**2)

        estimate = float(influence.mean())
        low = float(estimate + shift - half_width)
        high = float(estimate + shift + half_width)
        return Estimate(estimate, low, high, _INTERVAL_METHOD, self._clusters.count)


def _recentre(estimate: Estimate, value: float) -> Estimate:
    """Replace the point estimate, and widen the interval if it would not hold it."""
    low = min(estimate.low, value)
    high = max(estimate.high, value)
    return replace(estimate, value=float(value), low=float(low), high=float(high))
