"""The input of a loss term: sets of user-item pairs, and each head's output on them.

`recipes/__init__.py` defines the notation. Nothing here is ever of size users × items.

A large log is processed in blocks of users, and a term returns one block's part of its total.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cached_property
from typing import Literal, TypeAlias

from torch import Tensor
from torch.nn.functional import softplus


class Head(StrEnum):
    """The models that a recipe can train. Only the outcome model is saved."""

    OUTCOME = auto()
    """r̂, the probability of a positive label."""
    PROPENSITY = auto()
    """p̂, the probability that a pair is logged."""
    IMPUTATION = auto()
    """m̂, the imputed label."""
    PROPENSITY_RESIDUAL = auto()
    """Δp, a correction of the propensity's logit."""
    IMPUTATION_RESIDUAL = auto()
    """Δm, a correction of the imputed label's logit."""
    LABEL_RESIDUAL = auto()
    """Δr, a second correction of the propensity's logit, which depends on the label."""
    WEIGHT = auto()
    """w₁, a learnt weight of a logged error."""
    IMPUTATION_WEIGHT = auto()
    """w₂, a learnt weight of an imputed error."""
    TEACHER = auto()
    """An outcome model that is fitted on the random sample."""


Loss: TypeAlias = Literal["cross_entropy", "squared"]
AssumedLabel: TypeAlias = Literal["as_logged", "positive", "unlogged"]
"""The label to feed a head that takes the label as an input."""
HeadLogits: TypeAlias = Callable[[Head, AssumedLabel], Tensor | None]
"""Returns a head's logits on one set of pairs, or None if the recipe has no such head."""


@dataclass(frozen=True)
class LossConstants:
    """The settings and statistics that terms read, which are the same for all pairs."""

    loss: Loss
    density: float
    """|B| / |D|, the mean propensity."""
    propensity_floor: float
    tempering: float
    base_rate: float
    """The imputed label of a recipe that has no imputation head."""
    gamma: float
    """How far hidden confounding may move the odds of exposure, for the robust methods."""


@dataclass(frozen=True)
class FixedPropensities:
    """The propensities of logged pairs, where a column or a formula gives them."""

    logits: Tensor
    repeat_factor: Tensor | float = 1.0
    """Undoes the division of a pair's share among its repeats, if each has its own propensity."""


@dataclass(frozen=True)
class Pairs:
    """User-item pairs of one block of users, with each head's output. Tensors are (pairs,)."""

    _head_logits: HeadLogits
    _covariates: Callable[[], Tensor]
    _constants: LossConstants
    labels: Tensor
    """r. It is empty for pairs that have no labels."""
    shares: Tensor
    """The share of D that each pair stands for. Repeats of a logged pair divide its share."""
    size: int
    """The number of such pairs in all blocks together."""
    _fixed_propensities: FixedPropensities | None = None
    _trained: frozenset[Head] = frozenset(Head)

    def logit(self, head: Head, supposed: AssumedLabel = "as_logged") -> Tensor:
        """Return a head's logits. A head that takes the label as an input is fed `supposed`."""
        logits = self._optional_logit(head, supposed)
        if logits is None:
            raise KeyError(f"A term reads the {head} head, which no term of this recipe trains.")
        return logits

    def mean(self, values: Tensor) -> Tensor:
        """Return this block's part of a mean over these pairs: for the log, mean_B values."""
        return values.sum(-1) / self.size

    def over_all_pairs(self, values: Tensor) -> Tensor:
        """Return this block's part of a mean over D: for the log, mean_D o · values."""
        return values @ self.shares

    @property
    def covariates(self) -> Tensor:
        """(3, pairs): ones, the item's popularity and the user's activity, both standardised."""
        return self._covariates()

    @cached_property
    def prediction(self) -> Tensor:
        """r̂, the predicted probability of a positive label."""
        return self.logit(Head.OUTCOME).sigmoid()

    @cached_property
    def error(self) -> Tensor:
        """e = ℓ(r, r̂), the prediction's error."""
        return self.error_if(self.labels)

    def error_if(self, label: Tensor | float) -> Tensor:
        """Return ℓ(label, r̂), the expected error if `label` is the probability of a positive."""
        return self._error_if_negative + label * self._error_slope

    def error_beyond(self, label: Tensor | float) -> Tensor:
        """Return e − ℓ(label, r̂). The error is linear in the label, so this needs no logarithm."""
        return (self.labels - label) * self._error_slope

    @cached_property
    def imputed(self) -> Tensor | float:
        """m̃ = σ(logit m̂ + Δm), the pseudo-label behind the imputed error ẽ = ℓ(m̃, r̂).

        An imputed error that did not depend on r̂ would leave DR with the gradient of IPS.
        """
        if self._optional_logit(Head.IMPUTATION) is None:
            return self._constants.base_rate
        return self._add_residual(self.logit(Head.IMPUTATION), Head.IMPUTATION_RESIDUAL).sigmoid()

    @cached_property
    def exposure_if_positive(self) -> Tensor:
        """p̃ for a positive label. It is from the propensity head, so it covers unlogged pairs."""
        return self._corrected_propensity(self.logit(Head.PROPENSITY), "positive")

    @cached_property
    def nominal_propensity(self) -> Tensor:
        """p̂, clipped from below."""
        return self._nominal_logit.sigmoid().clamp(min=self._constants.propensity_floor)

    @cached_property
    def weight(self) -> Tensor:
        """The inverse propensity 1 / p̃, clipped, where p̃ = σ(logit p̂ + Δp + Δr)."""
        return self._clipped_inverse(self._corrected_propensity(self._nominal_logit))

    @cached_property
    def label_blind_weight(self) -> Tensor:
        """The inverse propensity without the label's residual Δr, clipped."""
        logits = self._add_residual(self._nominal_logit, Head.PROPENSITY_RESIDUAL)
        return self._clipped_inverse(logits.sigmoid())

    @cached_property
    def emphasis(self) -> Tensor:
        """g = (p̃ / density)^tempering, without Δr, so that it moves no pair's best score."""
        logits = self._add_residual(self.logit(Head.PROPENSITY), Head.PROPENSITY_RESIDUAL)
        return (logits.sigmoid() / self._constants.density) ** self._constants.tempering

    @cached_property
    def bounded_weight(self) -> Tensor:
        """The weight head's choice between 1 + (1/p̂ − 1) / Γ and 1 + (1/p̂ − 1) · Γ."""
        return 1 + (self.weight - 1) * self._constants.gamma ** self.logit(Head.WEIGHT).tanh()

    @property
    def _nominal_logit(self) -> Tensor:
        if self._fixed_propensities:
            return self._fixed_propensities.logits
        return self.logit(Head.PROPENSITY)

    def _clipped_inverse(self, propensity: Tensor) -> Tensor:
        clipped = propensity.clamp(min=self._constants.propensity_floor)
        if self._fixed_propensities:
            return self._fixed_propensities.repeat_factor / clipped
        return 1.0 / clipped

    def _corrected_propensity(self, logits: Tensor, label: AssumedLabel = "as_logged") -> Tensor:
        logits = self._add_residual(logits, Head.PROPENSITY_RESIDUAL)
        return self._add_residual(logits, Head.LABEL_RESIDUAL, label).sigmoid()

    def _add_residual(
        self, logits: Tensor, residual_head: Head, label: AssumedLabel = "as_logged"
    ) -> Tensor:
        residual = self._optional_logit(residual_head, label)
        if residual is None:
            return logits
        return logits + residual

    # The squared error is doubled, which gives it cross-entropy's gradient at r̂ = 1/2,
    # so that a penalty means about the same under both.

    @cached_property
    def _error_if_negative(self) -> Tensor:
        if self._constants.loss == "squared":
            return 2 * self.prediction.square()
        return softplus(self.logit(Head.OUTCOME))

    @cached_property
    def _error_slope(self) -> Tensor:
        """ℓ(1, r̂) − ℓ(0, r̂)."""
        if self._constants.loss == "squared":
            return 2 - 4 * self.prediction
        return -self.logit(Head.OUTCOME)

    def _optional_logit(self, head: Head, label: AssumedLabel = "as_logged") -> Tensor | None:
        """Return a head's logits, detached unless it is trained, or None if it is absent."""
        logits = self._head_logits(head, label)
        if logits is None or head in self._trained:
            return logits
        return logits.detach()


@dataclass(frozen=True)
class Batch:
    """Everything that a term may read, for one block of users."""

    log: Pairs
    """B, the logged rows."""
    random: Pairs
    """U, the random training rows."""
    witness: Pairs
    """With cross-fitting, the random rows that `random` holds out. Otherwise the same rows."""
    anywhere: Pairs
    """A uniform sample of D, all pairs, with no labels."""
    _item_vectors: Callable[[Head], Tensor]
    _trained: frozenset[Head] = frozenset(Head)

    def item_vectors(self, head: Head) -> Tensor:
        """Return a head's item factors, of shape (items, rank)."""
        vectors = self._item_vectors(head)
        if head in self._trained:
            return vectors
        return vectors.detach()

    def _detached_except(self, heads: frozenset[Head]) -> "Batch":
        """Return the same batch, with gradients stopped at every head but `heads`."""
        return Batch(
            log=replace(self.log, _trained=heads),
            random=replace(self.random, _trained=heads),
            witness=replace(self.witness, _trained=heads),
            anywhere=replace(self.anywhere, _trained=heads),
            _item_vectors=self._item_vectors,
            _trained=heads,
        )
