"""A debiasing method as data: phases of weighted terms, and the heads that they train."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from unskew.core.method import Access
from unskew.logs.methods.debiasing.batch import Head
from unskew.logs.methods.debiasing.head_specs import Dimensions, HeadForm
from unskew.logs.methods.debiasing.steps import Descent
from unskew.logs.methods.debiasing.term import Term, trained_by


@dataclass(frozen=True)
class Phase:
    """One step on the weighted sum of some terms."""

    terms: Mapping[Term, float]
    rule: type[Descent] = Descent
    """Or `Ascent` for an adversary, or `LookAhead` to learn from a trial step's random rows."""

    @property
    def heads(self) -> list[Head]:
        return trained_by(self.terms)


@dataclass(frozen=True)
class Recipe:
    """A debiasing method. It has each head that one of its terms trains."""

    name: str
    phases: Sequence[Phase]
    """Every epoch takes one step in each."""
    warm_up: Sequence[Phase] = ()
    """Trained to the end beforehand. Their heads then stay fixed."""
    access: Access = Access.LOG
    """`Access.LOG_AND_RANDOM` if a term reads `batch.random`."""
    forms: Mapping[Head, Callable[[Dimensions], HeadForm]] = field(default_factory=dict)
    """For heads that differ from the usual form."""
    cross_fitted: bool = False
    """Train twice, on each half of the random sample with the other as witness, and average."""
    simple: bool = False
    """Whether it is a baseline that a verdict sets other methods against."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Settings that differ from the usual ones."""

    @property
    def weights(self) -> dict[str, float]:
        phases = *self.phases, *self.warm_up
        return {term.name: weight for phase in phases for term, weight in phase.terms.items()}

    @property
    def heads(self) -> list[Head]:
        return heads_of([*self.warm_up, *self.phases])

    def all_at_once(self) -> "Recipe":
        """With the warm-up's terms in the last phase, as shared tables and gradients need."""
        *others, last = self.phases
        early = {term: weight for phase in self.warm_up for term, weight in phase.terms.items()}
        return replace(
            self, warm_up=(), phases=[*others, Phase({**last.terms, **early}, last.rule)]
        )


def heads_of(phases: Sequence[Phase]) -> list[Head]:
    return trained_by(term for phase in phases for term in phase.terms)
