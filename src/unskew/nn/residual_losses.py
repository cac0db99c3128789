"""Res-IPS and Res-DR as losses for any network and any training loop.

With D all pairs, B the logged ones, U the random rows, e the cross-entropy of the prediction r̂,
p̃ = σ(logit p̂ + Δp) and m̃ = σ(logit m̂ + Δm), each term trains only the heads beside it:

    risk           L_B     = mean_D o·e / p̃                  r̂, in Res-IPS
                   L_B     = mean_D [ẽ + o·(e − ẽ) / p̃]      r̂, in Res-DR, with ẽ = ℓ(m̃, r̂)
    imputation     L_IMP   = mean_B (e − ê)² / p̂             m̂, in Res-DR, with ê = ℓ(m̂, r̂)
    joint          L_CTCVR = mean_D ℓ(o·r, p̃·r̂)              r̂, Δp
    uniform        L_U     = mean_U e                        r̂
    consistency    d       = (L_B − L_U)²                    Δp, Δm

These are the terms of the recipes `res-ips` and `res-dr`, in value and in gradient.

Li et al., "Removing Hidden Confounding in Recommendation: A Unified Multi-Task Learning
Approach", NeurIPS 2023.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from torch import Tensor, nn
from torch.nn.functional import softplus

from unskew.errors import ConfigError, DataError

_EPSILON = 1e-6


class Logits(NamedTuple):
    """A network's outputs for some user-item pairs. Each is of shape (pairs,)."""

    outcome: Tensor
    """Of r̂, the chance of a positive label. This is the model that you keep."""
    propensity: Tensor
    """Of p̂, the chance that the pair is logged. Fit it first, by the loss's `exposure`."""
    propensity_residual: Tensor
    """Δp. It should start at zero."""
    imputation: Tensor | None = None
    """For Res-DR: of m̂, the imputed label."""
    imputation_residual: Tensor | None = None
    """For Res-DR: Δm. It should start at zero."""


def _training(logits: Logits, *heads: str) -> Logits:
    """Stop the gradient at all other heads. IPS would otherwise inflate the propensities."""
    stopped = {
        head: values.detach()
        for head, values in logits._asdict().items()
        if values is not None and head not in heads
    }
    return logits._replace(**stopped)


def _error(logits: Tensor, labels: Tensor) -> Tensor:
    """ℓ, the cross-entropy."""
    return softplus(logits) - labels * logits


def _logged_and_positive(pairs: Logits) -> Tensor:
    propensity = (pairs.propensity + pairs.propensity_residual).sigmoid()
    return (propensity * pairs.outcome.sigmoid()).clamp(_EPSILON**3, 1 - _EPSILON)


class _ResidualLoss(nn.Module, ABC):
    _heads: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        density: float,
        *,
        uniform: float = 0.1,
        consistency: float = 0.01,
        joint: float = 1.0,
        max_weight: float = 5.0,
    ) -> None:
        super().__init__()
        if not 0 < density < 1:
            raise ConfigError(f"density is {density}. Give the share of pairs that are logged.")
        if not (min(uniform, consistency, joint) >= 0 and max_weight >= 1):
            raise ConfigError("Give the terms weights of 0 or more, and max_weight 1 or more.")
        self.density = density
        self.max_weight = max_weight
        self.weights = {"uniform": uniform, "consistency": consistency, "joint": joint}

    def forward(
        self, logged: Logits, labels: Tensor, sampled: Logits, random: Tensor, random_labels: Tensor
    ) -> Tensor:
        """Return the weighted sum of `terms`.

        Args:
            logged: The outputs for a batch of logged rows.
            labels: Their labels, from 0 to 1.
            sampled: The outputs for pairs drawn uniformly from all users × items, logged or not.
            random: The outcome's logits for a batch of random rows.
            random_labels: Their labels.
        """
        terms = self.terms(logged, labels, sampled, random, random_labels)
        total = terms.pop("risk")
        for name, term in terms.items():
            total = total + self.weights.get(name, 1) * term
        return total

    def terms(
        self, logged: Logits, labels: Tensor, sampled: Logits, random: Tensor, random_labels: Tensor
    ) -> dict[str, Tensor]:
        """Return each term before its weight, for the arguments of `forward`."""
        self._check(logged, labels, sampled, random, random_labels)
        labels = labels.to(logged.outcome.dtype)
        uniform = _error(random, random_labels.to(random.dtype)).mean()

        def heads(*names: str) -> tuple[Logits, Tensor, Logits]:
            return _training(logged, *names), labels, _training(sampled, *names)

        corrected_risk = self._risk(*heads("propensity_residual", "imputation_residual"))
        return {
            "risk": self._risk(*heads("outcome")),
            "joint": self._joint(*heads("outcome", "propensity_residual")),
            "uniform": uniform,
            "consistency": (corrected_risk - uniform.detach()).square(),
        } | self._nuisance_terms(logged, labels)

    def exposure(self, logged: Tensor, sampled: Tensor) -> Tensor:
        """Return L_CTR = mean_D ℓ(o, p̂), which fits the propensities before all else.

        Args:
            logged: The propensity's logits for a batch of logged rows.
            sampled: Those for pairs drawn uniformly from all users × items.
        """
        return softplus(sampled).mean() - self.density * logged.mean()

    def extra_repr(self) -> str:
        settings = {"density": self.density, **self.weights, "max_weight": self.max_weight}
        return ", ".join(f"{name}={value:g}" for name, value in settings.items())

    @abstractmethod
    def _risk(self, logged: Logits, labels: Tensor, sampled: Logits) -> Tensor:
        """L_B. A mean over D of o·x is the density times the mean of x over logged rows."""

    def _nuisance_terms(self, logged: Logits, labels: Tensor) -> dict[str, Tensor]:
        return {}

    def _inverse(self, propensity_logits: Tensor) -> Tensor:
        return 1 / propensity_logits.sigmoid().clamp(min=self.density / self.max_weight)

    def _joint(self, logged: Logits, labels: Tensor, sampled: Logits) -> Tensor:
        # For a probability q, the cross-entropy is −log(1 − q) − o·r·logit(q).
        if_unlogged = -(-_logged_and_positive(sampled)).log1p().mean()
        return if_unlogged - self.density * (labels * _logged_and_positive(logged).logit()).mean()

    def _check(
        self, logged: Logits, labels: Tensor, sampled: Logits, random: Tensor, random_labels: Tensor
    ) -> None:
        """Refuse shapes that would broadcast, such as (pairs, 1) beside (pairs,), and ratings."""
        groups = {
            "logged": [labels, *(getattr(logged, head) for head in self._heads)],
            "sampled": [getattr(sampled, head) for head in self._heads],
            "random": [random, random_labels],
        }
        for name, tensors in groups.items():
            if any(tensor is None for tensor in tensors):
                raise DataError(f"The {name} logits need all of: {', '.join(self._heads)}.")
            shapes = sorted({tuple(tensor.shape) for tensor in tensors})
            if len(shapes) > 1 or len(shapes[0]) != 1 or shapes[0] == (0,):
                raise DataError(
                    f"The {name} tensors have the shapes {shapes}. Give each one value for each "
                    "pair, and at least one pair."
                )
        if not all(((given >= 0) & (given <= 1)).all() for given in (labels, random_labels)):
            raise DataError("Some labels lie outside 0 to 1. Turn ratings into 0 and 1 first.")


class ResIPSLoss(_ResidualLoss):
    """Inverse propensity scoring whose propensities a random sample corrects (Li et al., 2023).

    It has no parameters: your network gives every head, as `Logits`.

    Args:
        density: The share of all users × items that are logged.
        uniform: The weight of the random rows' own loss. Choose it on held-out random rows.
        consistency: The weight of the gap between the log's risk and the random rows'.
        joint: The weight of the loss for being both logged and positive.
        max_weight: Where inverse propensities are clipped, as a multiple of 1 / density.
    """

    _heads = "outcome", "propensity", "propensity_residual"

    def _risk(self, logged: Logits, labels: Tensor, sampled: Logits) -> Tensor:
        weights = self._inverse(logged.propensity + logged.propensity_residual)
        return self.density * (weights * _error(logged.outcome, labels)).mean()


class ResDRLoss(_ResidualLoss):
    """The doubly robust form of `ResIPSLoss`, with the same arguments.

    Its `Logits` need `imputation` and `imputation_residual` too.
    """

    _heads = Logits._fields

    def _risk(self, logged: Logits, labels: Tensor, sampled: Logits) -> Tensor:
        weights = self._inverse(logged.propensity + logged.propensity_residual)
        missed = (_imputed(logged) - labels) * logged.outcome  # e − ẽ
        imputed_risk = _error(sampled.outcome, _imputed(sampled)).mean()
        return imputed_risk + self.density * (weights * missed).mean()

    def _nuisance_terms(self, logged: Logits, labels: Tensor) -> dict[str, Tensor]:
        logged = _training(logged, "imputation")
        assert logged.imputation is not None
        missed = (logged.imputation.sigmoid() - labels) * logged.outcome  # e − ê
        return {"imputation": (missed.square() * self._inverse(logged.propensity)).mean()}


def _imputed(pairs: Logits) -> Tensor:
    assert pairs.imputation is not None
    assert pairs.imputation_residual is not None
    return (pairs.imputation + pairs.imputation_residual).sigmoid()
