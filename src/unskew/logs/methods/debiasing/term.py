"""A loss, and the heads that get its gradient."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from torch import Tensor

from unskew.logs.methods.debiasing.batch import Batch, Head


def _as_it_is(total: Tensor) -> Tensor:
    return total


@dataclass(frozen=True)
class Term:
    """To every head that it does not train, a term is blind.

    Without that stop, IPS would lower its loss by inflating the propensities.
    """

    name: str
    sums: Callable[[Batch], Tensor]
    """A sum over pairs, or several in one vector."""
    trains: frozenset[Head]
    of_total: Callable[[Tensor], Tensor] = _as_it_is
    """From the sums to the loss, applied after the blocks' parts are added up."""

    def __call__(self, batch: Batch) -> Tensor:
        return self.sums(batch._training_only(self.trains))

    def training(self, *heads: Head) -> "Term":
        """The same loss, for other heads."""
        return replace(self, trains=frozenset(heads))


def trains(
    *heads: Head, of_total: Callable[[Tensor], Tensor] = _as_it_is
) -> Callable[[Callable[[Batch], Tensor]], Term]:
    """Make a function of a `Batch` a term that has its name.

    A large log reaches it one block of users at a time, so it must return a sum over pairs, as
    `Pairs.mean` and `Pairs.over_all_pairs` do, or a stack of such sums.

    Args:
        heads: The heads that get its gradient.
        of_total: Turns the sums of all blocks into the loss, if that is no plain sum.

    Returns:
        A decorator.

    Examples:
        >>> @trains(Head.OUTCOME, of_total=lambda sums: sums.sqrt())
        ... def root_error(batch):
        ...     return batch.log.mean(batch.log.error)
        >>> root_error.name
        'root_error'
    """
    return lambda sums: Term(sums.__name__, sums, frozenset(heads), of_total)


def trained_by(terms: Iterable[Term]) -> list[Head]:
    """Always in the same order, with the outcome first."""
    reached = {head for term in terms for head in term.trains}
    return [head for head in Head if head in reached]
