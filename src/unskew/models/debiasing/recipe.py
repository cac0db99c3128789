"""A debiasing method as data: terms, the heads that each one trains, and phases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from unskew.models.debiasing.batch import Batch, Head
from unskew.models.method import Access


@dataclass(frozen=True)
class Term:
    """A loss, and the heads that get its gradient. To every other head it is blind.

    Without that stop, IPS would lower its loss by inflating the propensities.
    """

    name: str
    loss: Callable[[Batch], Tensor]
    trains: frozenset[Head]
    of_total: Callable[[Tensor], Tensor] = lambda total: total
    """Whatever is not a sum over pairs, applied after the blocks' parts are added up."""

    def __call__(self, batch: Batch) -> Tensor:
        return self.loss(batch.training_only(self.trains))


def trains(*heads: Head) -> Callable[[Callable[[Batch], Tensor]], Term]:
    return lambda loss: Term(loss.__name__, loss, frozenset(heads))


@dataclass(frozen=True)
class Phase:
    """One step down the weighted sum of some terms."""

    terms: Mapping[Term, float]

    @property
    def heads(self) -> list[Head]:
        return [head for head in Head if any(head in term.trains for term in self.terms)]


@dataclass(frozen=True)
class Recipe:
    name: str
    phases: tuple[Phase, ...]
    """Every epoch takes one step in each."""
    warm_up: tuple[Phase, ...] = ()
    """Trained to the end beforehand. Their heads then stay fixed."""
    access: Access = Access.LOG
    simple: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def weights(self) -> dict[str, float]:
        phases = *self.warm_up, *self.phases
        return {term.name: weight for phase in phases for term, weight in phase.terms.items()}

    @property
    def heads(self) -> list[Head]:
        phases = *self.warm_up, *self.phases
        return [head for head in Head if any(head in phase.heads for phase in phases)]
