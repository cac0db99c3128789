"""A loss term, and the heads that get its gradient."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from torch import Tensor

from unskew.logs.methods.debiasing.batch import Batch, Head


def _identity(total: Tensor) -> Tensor:
    return total


@dataclass(frozen=True)
class Term:
    """A loss whose gradient reaches only the heads that it trains.

    Without that stop-gradient, IPS would lower its loss by inflating the propensities.
    """

    name: str
    sums: Callable[[Batch], Tensor]
    """Computes a sum over one block's pairs, or several sums in one vector."""
    trains: frozenset[Head]
    of_total: Callable[[Tensor], Tensor] = _identity
    """Turns the sums into the loss, after those of all blocks are added up."""

    def __call__(self, batch: Batch) -> Tensor:
        return self.sums(batch._detached_except(self.trains))

    def training(self, *heads: Head) -> "Term":
        """Return the same loss, with its gradient going to `heads` instead."""
        return replace(self, trains=frozenset(heads))


def trains(
    *heads: Head, of_total: Callable[[Tensor], Tensor] = _identity
) -> Callable[[Callable[[Batch], Tensor]], Term]:
    """Turn a function of a `Batch` into a term of the same name.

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

    def decorate(sums: Callable[[Batch], Tensor]) -> Term:
        return Term(sums.__name__, sums=sums, trains=frozenset(heads), of_total=of_total)

    return decorate


def heads_trained_by(terms: Iterable[Term]) -> list[Head]:
    """List the heads that any of `terms` trains, in the order of `Head`, so the outcome first."""
    trained = {head for term in terms for head in term.trains}
    return [head for head in Head if head in trained]
