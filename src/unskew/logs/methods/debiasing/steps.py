"""Step rules: one full-batch step of a phase, worked out block by block."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from torch import Tensor

from unskew.logs.methods.debiasing import terms
from unskew.logs.methods.debiasing.batch import Batch, Head
from unskew.logs.methods.debiasing.heads import Heads
from unskew.logs.methods.debiasing.term import Term, trained_by
from unskew.training.adam import Adam, Group, gradients_of

_BETAS = 0.7, 0.9
"""Full batches carry little noise, so short memories converge soonest."""


class Descent:
    """A block's users move as soon as it is done, and the items move once all blocks are.

    That equals one step on everything, but no gradient is ever held for all users at once.
    """

    def __init__(self, weights: Mapping[Term, float], heads: Heads, seed: int) -> None:
        self._weights, self._heads, self._cuts = weights, heads, np.random.default_rng(seed)
        self._trained = trained_by(weights)
        self._indices = range(len(heads.blocks))
        self._common = Adam(heads.groups(self._trained), _BETAS)
        self._users = [Adam(heads.groups(self._trained, i), _BETAS) for i in self._indices]
        self._sums: dict[str, dict[int, Tensor]] = {term.name: {} for term in weights}

    def __call__(self, rate: float) -> dict[str, Tensor]:
        cut = int(self._cuts.integers(len(self._heads.blocks[0].popularity)))
        objective, for_all = self._objective(cut), None
        for index, users in enumerate(self._users):
            found = gradients_of(objective(index), users.parameters + self._common.parameters)
            users.update(found[: len(users.parameters)], rate)
            found = found[len(users.parameters) :]
            for_all = [a + b for a, b in zip(for_all, found, strict=True)] if for_all else found
        self._common.update(for_all or (), rate)
        return {
            t.name: t.of_total(_added(list(self._sums[t.name].values()))) for t in self._weights
        }

    def _objective(self, cut: int) -> Callable[[int], Tensor]:
        """What to lower, for each block."""
        return lambda i: self._loss(self._weights, self._heads.batch(i, self._trained, cut), i)

    def _loss(self, weights: Mapping[Term, float], batch: Batch, index: int) -> Tensor:
        """Each term is taken from this block's sums and the latest sums of every other block."""
        losses = []
        for term, weight in weights.items():
            own, latest = term(batch), self._sums[term.name]
            latest[index] = own.detach()
            others = [sums for block, sums in latest.items() if block != index]
            losses.append(weight * term.of_total(_added([own, *others])))
        return _added(losses)


class Ascent(Descent):
    """An adversary's step. The terms bound how far it can go."""

    def _objective(self, cut: int) -> Callable[[int], Tensor]:
        loss = super()._objective(cut)
        return lambda index: -loss(index)


class LookAhead(Descent):
    """Move the heads so that one step of the outcome on these terms would lower L_U.

    With a trial step θ' = θ − η ∇L(θ, φ), the gradient for φ is that of −η ∇L(θ, φ) · ∇L_U(θ').
    """

    def _objective(self, cut: int) -> Callable[[int], Tensor]:
        heads, outcome = self._heads, [Head.OUTCOME]
        common = heads.groups(outcome)
        in_block = [[*heads.groups(outcome, index), *common] for index in self._indices]
        groups = {group.parameters[0]: group for groups in in_block for group in groups}
        shared = {group.parameters[0]: group.parameters[0].shape[:1].numel() for group in common}
        users = heads.blocks[-1].users.stop
        sizes = {p: _step_size(group, shared.get(p, users)) for p, group in groups.items()}
        everyone = [*outcome, *self._trained]
        weights = {term.training(*everyone): weight for term, weight in self._weights.items()}

        def gradients(index: int, loss: Tensor, keep: bool = False) -> dict[Tensor, Tensor]:
            parameters = [group.parameters[0] for group in in_block[index]]
            return dict(zip(parameters, gradients_of(loss, parameters, keep), strict=True))

        def step(loss: Callable[[Batch, int], Tensor]) -> dict[Tensor, Tensor]:
            found = [gradients(i, loss(heads.batch(i, outcome, cut), i)) for i in self._indices]
            return {p: size * _added([f[p] for f in found if p in f]) for p, size in sizes.items()}

        trial = step(lambda batch, index: self._loss(weights, batch, index))
        before = {parameter: parameter.detach().clone() for parameter in groups}
        for parameter, group in groups.items():
            decay = sizes[parameter] * group.penalty / group.rows
            parameter.data.mul_(1 - decay).sub_(trial[parameter])
        wanted = step(lambda batch, _: terms.uniform(batch))
        for parameter, values in before.items():
            parameter.data.copy_(values)

        def misalignment(index: int) -> Tensor:
            loss = self._loss(weights, heads.batch(index, everyone, cut), index)
            found = gradients(index, loss, keep=True)
            return -_added([(found[parameter] * wanted[parameter]).sum() for parameter in found])

        return misalignment


def _step_size(group: Group, ids: int) -> float:
    """About Newton's: each of a table's rows sees its share of the loss, at a curvature of 1/4."""
    return group.rows / (group.penalty + group.rows / (4 * ids))


def _added(parts: Sequence[Tensor]) -> Tensor:
    return sum(parts[1:], parts[0])
