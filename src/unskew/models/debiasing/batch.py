"""What a term sees: three sets of pairs, and each head's output on them.

In the paper's notation `log` is B, `random` is U, and `anywhere` is a uniform sample of D, all
user-item pairs. Nothing here is ever of size users × items.

A large log is worked through in blocks of users, and a term returns one block's part of its total.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import Literal, TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import softplus


class Head(StrEnum):
    OUTCOME = auto()
    PROPENSITY = auto()
    IMPUTATION = auto()
    PROPENSITY_RESIDUAL = auto()
    IMPUTATION_RESIDUAL = auto()


Loss: TypeAlias = Literal["cross_entropy", "squared"]
Logits: TypeAlias = Callable[[Head], Tensor | None]
"""A head's logits on one set of pairs, or None if the recipe has no such head."""


@dataclass(frozen=True)
class Constants:
    loss: Loss
    propensity_floor: float
    base_rate: float
    """The imputed label of a recipe that has no imputation head."""


@dataclass(frozen=True)
class Pairs:
    logits: Logits
    labels: Tensor
    """Empty for pairs that nobody has labelled."""
    shares: Tensor
    """How much of D each pair stands for. Repeats of a logged pair divide its share."""
    size: int
    """How many such pairs there are in all blocks together."""
    constants: Constants
    trained: frozenset[Head] = frozenset(Head)

    def logit(self, head: Head, residual: Head | None = None) -> Tensor:
        """A head's logit, plus its residual's if the recipe has one."""
        nominal, correction = self._seen(head), self._seen(residual) if residual else None
        if nominal is None:
            raise KeyError(f"A term reads the {head} head, which no term of this recipe trains.")
        return nominal if correction is None else nominal + correction

    def mean(self, values: Tensor) -> Tensor:
        """This block's part of a mean over these pairs: for the log, mean_B values."""
        return values.sum() / self.size

    def over_all_pairs(self, values: Tensor) -> Tensor:
        """This block's part of a mean over D: for the log, mean_D o · values."""
        return torch.dot(values, self.shares)

    @cached_property
    def prediction(self) -> Tensor:
        """r̂"""
        return self.logit(Head.OUTCOME).sigmoid()

    @cached_property
    def error(self) -> Tensor:
        """e = ℓ(r, r̂)"""
        return self.error_if(self.labels)

    def error_if(self, label: Tensor | float) -> Tensor:
        """The expected error if the label were positive with this probability."""
        return self._error_if_negative + label * self._error_slope

    def error_beyond(self, label: Tensor | float) -> Tensor:
        """e − ℓ(label, r̂). The error is linear in the label, so this needs no logarithm."""
        return (self.labels - label) * self._error_slope

    @cached_property
    def propensity(self) -> Tensor:
        """p̃ = σ(logit p̂ + Δp)"""
        return self.logit(Head.PROPENSITY, Head.PROPENSITY_RESIDUAL).sigmoid()

    def inverse(self, propensity: Tensor) -> Tensor:
        return propensity.clamp(min=self.constants.propensity_floor).reciprocal()

    @cached_property
    def imputed(self) -> Tensor | float:
        """m̃ = σ(logit m̂ + Δm), the pseudo-label behind the imputed error ẽ = ℓ(m̃, r̂).

        An imputed error that did not depend on r̂ would leave DR with the gradient of IPS.
        """
        if self.logits(Head.IMPUTATION) is None:
            return self.constants.base_rate
        return self.logit(Head.IMPUTATION, Head.IMPUTATION_RESIDUAL).sigmoid()

    # The squared error is doubled, which gives it cross-entropy's gradient at r̂ = 1/2,
    # so that a penalty means about the same under both.

    @cached_property
    def _error_if_negative(self) -> Tensor:
        if self.constants.loss == "squared":
            return 2 * self.prediction.square()
        return softplus(self.logit(Head.OUTCOME))

    @cached_property
    def _error_slope(self) -> Tensor:
        if self.constants.loss == "squared":
            return 2 - 4 * self.prediction
        return -self.logit(Head.OUTCOME)

    def _seen(self, head: Head) -> Tensor | None:
        logits = self.logits(head)
        return logits if logits is None or head in self.trained else logits.detach()


@dataclass(frozen=True)
class Batch:
    log: Pairs
    random: Pairs
    anywhere: Pairs

    def training_only(self, heads: frozenset[Head]) -> "Batch":
        parts = self.log, self.random, self.anywhere
        return Batch(*(replace(pairs, trained=heads) for pairs in parts))
