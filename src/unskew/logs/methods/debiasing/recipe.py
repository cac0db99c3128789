"""A debiasing method as data: phases of weighted terms, and the heads that they train."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from unskew.core.method import Access
from unskew.logs.methods.debiasing.batch import Head
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadSpec
from unskew.logs.methods.debiasing.steps import Descent
from unskew.logs.methods.debiasing.term import Term, heads_trained_by


@dataclass(frozen=True)
class Phase:
    """One optimiser step on a weighted sum of terms."""

    terms: Mapping[Term, float]
    rule: type[Descent] = Descent
    """`Descent`, or `Ascent` for an adversary, or `LookAhead` to meta-learn on the random rows."""

    @property
    def heads(self) -> list[Head]:
        """The heads that the phase trains."""
        return heads_trained_by(self.terms)


@dataclass(frozen=True)
class Recipe:
    """A debiasing method. Its heads are those that its terms train."""

    name: str
    phases: Sequence[Phase]
    """Every epoch takes one step in each phase, in this order."""
    warm_up: Sequence[Phase] = ()
    """Phases that are trained to the end beforehand. Their heads are then frozen."""
    access: Access = Access.LOG
    """The rows that it trains on: `Access.LOG_AND_RANDOM` if a term reads `batch.random`."""
    forms: Mapping[Head, Callable[[Dimensions], HeadSpec]] = field(default_factory=dict)
    """The size and prior of each head that differs from the default."""
    cross_fitted: bool = False
    """Train on each half of the random sample, with the other as `batch.witness`, and average."""
    simple: bool = False
    """Whether it is a baseline that a verdict compares other methods with."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Settings whose default differs from that of other recipes."""

    @property
    def weights(self) -> dict[str, float]:
        """Each term's default weight, by the term's name."""
        phases = [*self.phases, *self.warm_up]
        return {term.name: weight for phase in phases for term, weight in phase.terms.items()}

    @property
    def heads(self) -> list[Head]:
        """The heads that any phase trains."""
        return heads_of([*self.warm_up, *self.phases])

    def all_at_once(self) -> "Recipe":
        """Move the warm-up's terms into the last phase, as shared tables and gradients need."""
        *earlier_phases, last_phase = self.phases
        terms = dict(last_phase.terms)
        for phase in self.warm_up:
            terms.update(phase.terms)
        return replace(self, warm_up=(), phases=[*earlier_phases, Phase(terms, last_phase.rule)])


def heads_of(phases: Sequence[Phase]) -> list[Head]:
    """List the heads that any of `phases` trains."""
    return heads_trained_by(term for phase in phases for term in phase.terms)
