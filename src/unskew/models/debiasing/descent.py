"""One full-batch step of a phase, worked out block by block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unskew.models.debiasing.batch import Head
from unskew.models.debiasing.blocks import Block
from unskew.models.debiasing.recipe import Term
from unskew.nn.factorisation import Factorisation
from unskew.training.adam import Adam, Group, gradients_of

_BETAS = 0.7, 0.9
"""Full batches carry little noise, so short memories converge soonest."""


@dataclass(frozen=True)
class Prior:
    """A head's penalties, and the number of rows that its loss is evidence from."""

    factors: float
    offsets: float
    level: float
    rows: float

    def on_users(self, head: Factorisation) -> list[Group]:
        penalties = (head.user_factors, self.factors), (head.user_offsets, self.offsets)
        return [Group([parameter], penalty, self.rows) for parameter, penalty in penalties]

    def on_the_rest(self, head: Factorisation) -> list[Group]:
        parameters = head.item_factors, head.item_offsets, head.level
        penalties = zip(parameters, (self.factors, self.offsets, self.level), strict=True)
        return [Group([parameter], penalty, self.rows) for parameter, penalty in penalties]


class Descent:
    """A block's users move as soon as it is done, and the items move once all blocks are.

    That equals one step on everything, but no gradient is ever held for all users at once.
    """

    def __init__(
        self,
        weights: Mapping[Term, float],
        heads: Mapping[Head, Factorisation],
        priors: Mapping[Head, Prior],
        blocks: Sequence[Block],
        seed: int,
    ) -> None:
        self._weights, self._cuts = weights, np.random.default_rng(seed)
        self._items = Adam([g for h in priors for g in priors[h].on_the_rest(heads[h])], _BETAS)
        self._blocks = []
        for block in blocks:
            own = {head: network.block(block.users) for head, network in heads.items()}
            users = Adam([g for head in priors for g in priors[head].on_users(own[head])], _BETAS)
            self._blocks.append((block, own, users))
        device = self._items.parameters[0].device
        self._parts = {term: torch.zeros(len(blocks), device=device) for term in weights}

    def __call__(self, rate: float) -> dict[str, Tensor]:
        cut = int(self._cuts.integers(len(self._items.parameters[0])))
        for_items: Sequence[Tensor] = ()
        for index, (block, heads, users) in enumerate(self._blocks):
            batch = block.batch(heads, cut)
            losses = [
                w * self._total(term, index, term(batch)) for term, w in self._weights.items()
            ]
            found = gradients_of(
                sum(losses[1:], losses[0]), users.parameters + self._items.parameters
            )
            users.update(found[: len(users.parameters)], rate)
            found = found[len(users.parameters) :]
            for_items = [a + b for a, b in zip(for_items, found, strict=True)] if index else found
        self._items.update(for_items, rate)
        return {term.name: term.of_total(parts.sum()) for term, parts in self._parts.items()}

    def _total(self, term: Term, index: int, part: Tensor) -> Tensor:
        """The term's value from this block's part and the latest part of every other block."""
        self._parts[term][index] = part.detach()
        return term.of_total(part + (self._parts[term].sum() - part.detach()))
