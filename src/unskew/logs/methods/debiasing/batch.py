"""What a term sees: sets of pairs, and each head's output on them.

In the paper's notation `log` is B, `random` is U, and `anywhere` is a uniform sample of D, all
user-item pairs. Nothing here is ever of size users × items.

A large log is worked through in blocks of users, and a term returns one block's part of its total.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import Literal, TypeAlias

from torch import Tensor
from torch.nn.functional import softplus


class Head(StrEnum):
    """The models that a recipe can train. The outcome's is the one that is kept."""

    OUTCOME = auto()
    PROPENSITY = auto()
    IMPUTATION = auto()
    PROPENSITY_RESIDUAL = auto()
    IMPUTATION_RESIDUAL = auto()
    LABEL_RESIDUAL = auto()
    """A second correction of the propensity, which sees the logged label."""
    WEIGHT = auto()
    IMPUTATION_WEIGHT = auto()
    TEACHER = auto()


Loss: TypeAlias = Literal["cross_entropy", "squared"]
Supposed: TypeAlias = Literal["as_logged", "positive", "unlogged"]
"""Which label a head that sees labels is shown."""
Logits: TypeAlias = Callable[[Head, Supposed], Tensor | None]
"""A head's logits on one set of pairs, or None if the recipe has no such head."""


@dataclass(frozen=True)
class Constants:
    loss: Loss
    density: float
    propensity_floor: float
    tempering: float
    base_rate: float
    """The imputed label of a recipe that has no imputation head."""
    gamma: float
    """How far hidden confounding may move the odds of exposure, for the robust methods."""


@dataclass(frozen=True)
class FixedPropensities:
    """Propensities that no head learns, for logged pairs."""

    logits: Tensor
    recount: Tensor | float = 1.0
    """Undoes the division of a pair's share among its repeats, if each has its own propensity."""


@dataclass(frozen=True)
class Pairs:
    """Some user-item pairs of one block of users, and what each head makes of them."""

    _logits: Logits
    _covariates: Callable[[], Tensor]
    _constants: Constants
    labels: Tensor
    """Empty for pairs that nobody has labelled."""
    shares: Tensor
    """How much of D each pair stands for. Repeats of a logged pair divide its share."""
    size: int
    """How many such pairs there are in all blocks together."""
    _given: FixedPropensities | None = None
    _trained: frozenset[Head] = frozenset(Head)

    def logit(self, head: Head, supposed: Supposed = "as_logged") -> Tensor:
        """Any head's output."""
        logits = self._seen(head, supposed)
        if logits is None:
            raise KeyError(f"A term reads the {head} head, which no term of this recipe trains.")
        return logits

    def mean(self, values: Tensor) -> Tensor:
        """This block's part of a mean over these pairs: for the log, mean_B values."""
        return values.sum(-1) / self.size

    def over_all_pairs(self, values: Tensor) -> Tensor:
        """This block's part of a mean over D: for the log, mean_D o · values."""
        return values @ self.shares

    @property
    def covariates(self) -> Tensor:
        """Three rows: ones, the item's popularity and the user's activity, both standardised."""
        return self._covariates()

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
    def imputed(self) -> Tensor | float:
        """m̃ = σ(logit m̂ + Δm), the pseudo-label behind the imputed error ẽ = ℓ(m̃, r̂).

        An imputed error that did not depend on r̂ would leave DR with the gradient of IPS.
        """
        if self._seen(Head.IMPUTATION) is None:
            return self._constants.base_rate
        return self._corrected(self.logit(Head.IMPUTATION), Head.IMPUTATION_RESIDUAL).sigmoid()

    @cached_property
    def exposure_if_positive(self) -> Tensor:
        """p̃ from the propensity head, which unlike given propensities covers every pair."""
        return self._propensity(self.logit(Head.PROPENSITY), "positive")

    @cached_property
    def nominal_propensity(self) -> Tensor:
        """p̂, clipped."""
        return self._nominal_logit.sigmoid().clamp(min=self._constants.propensity_floor)

    @cached_property
    def weight(self) -> Tensor:
        """1 / p̃, where p̃ = σ(logit p̂ + Δp), clipped."""
        return self._inverse(self._propensity(self._nominal_logit))

    @cached_property
    def label_blind_weight(self) -> Tensor:
        """The same without the residual that sees the label."""
        return self._inverse(
            self._corrected(self._nominal_logit, Head.PROPENSITY_RESIDUAL).sigmoid()
        )

    @cached_property
    def emphasis(self) -> Tensor:
        """(p̃ / p̄)^tempering, blind to the label, so that it moves no pair's best score."""
        exposure = self._corrected(self.logit(Head.PROPENSITY), Head.PROPENSITY_RESIDUAL).sigmoid()
        return (exposure / self._constants.density) ** self._constants.tempering

    @cached_property
    def bounded_weight(self) -> Tensor:
        """The weight head's choice between 1 + (1/p̂ − 1) / Γ and 1 + (1/p̂ − 1) · Γ."""
        return 1 + (self.weight - 1) * self._constants.gamma ** self.logit(Head.WEIGHT).tanh()

    @property
    def _nominal_logit(self) -> Tensor:
        return self._given.logits if self._given else self.logit(Head.PROPENSITY)

    def _inverse(self, propensity: Tensor) -> Tensor:
        clipped = propensity.clamp(min=self._constants.propensity_floor)
        return (self._given.recount if self._given else 1.0) / clipped

    def _propensity(self, nominal: Tensor, supposed: Supposed = "as_logged") -> Tensor:
        corrected = self._corrected(nominal, Head.PROPENSITY_RESIDUAL)
        return self._corrected(corrected, Head.LABEL_RESIDUAL, supposed).sigmoid()

    def _corrected(
        self, logits: Tensor, residual: Head, supposed: Supposed = "as_logged"
    ) -> Tensor:
        correction = self._seen(residual, supposed)
        return logits if correction is None else logits + correction

    # The squared error is doubled, which gives it cross-entropy's gradient at r̂ = 1/2,
    # so that a penalty means about the same under both.

    @cached_property
    def _error_if_negative(self) -> Tensor:
        if self._constants.loss == "squared":
            return 2 * self.prediction.square()
        return softplus(self.logit(Head.OUTCOME))

    @cached_property
    def _error_slope(self) -> Tensor:
        if self._constants.loss == "squared":
            return 2 - 4 * self.prediction
        return -self.logit(Head.OUTCOME)

    def _seen(self, head: Head, supposed: Supposed = "as_logged") -> Tensor | None:
        logits = self._logits(head, supposed)
        return logits if logits is None or head in self._trained else logits.detach()


@dataclass(frozen=True)
class Batch:
    """All that a term may read."""

    log: Pairs
    random: Pairs
    """The random training rows."""
    witness: Pairs
    """With cross-fitting, the random rows that `random` leaves out. Otherwise the same rows."""
    anywhere: Pairs
    """A uniform sample of all pairs, with no labels."""
    _item_vectors: Callable[[Head], Tensor]
    _trained: frozenset[Head] = frozenset(Head)

    def item_vectors(self, head: Head) -> Tensor:
        vectors = self._item_vectors(head)
        return vectors if head in self._trained else vectors.detach()

    def _training_only(self, heads: frozenset[Head]) -> "Batch":
        parts = self.log, self.random, self.witness, self.anywhere
        log, random, witness, anywhere = (replace(pairs, _trained=heads) for pairs in parts)
        return Batch(log, random, witness, anywhere, self._item_vectors, heads)
