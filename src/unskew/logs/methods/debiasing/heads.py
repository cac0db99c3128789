"""A recipe's heads, and their outputs on each block of users."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

import torch
from torch import Tensor, nn

from unskew.logs.methods.debiasing.batch import Batch, Constants, Head, Pairs, Supposed
from unskew.logs.methods.debiasing.blocks import Block, BlockPairs
from unskew.logs.methods.debiasing.network import HeadNetwork
from unskew.nn.factorisation import Vectors
from unskew.training.adam import Group

_NEGATIVE, _POSITIVE, _UNLOGGED = range(3)


class Heads:
    def __init__(
        self, networks: Mapping[Head, HeadNetwork], blocks: Sequence[Block], constants: Constants
    ) -> None:
        self.networks, self.blocks, self._constants = networks, blocks, constants
        self._in_block = [_cut(networks, block.users) for block in blocks]

    def groups(self, heads: Iterable[Head], block: int | None = None) -> list[Group]:
        """The parameters of one block's users or, without a block, those that all blocks share."""
        networks = self.networks if block is None else self._in_block[block]
        groups: dict[Tensor, Group] = {}
        for head in heads:
            for group in networks[head].groups(per_user=block is not None):
                groups.setdefault(group.parameters[0], group)  # a shared table keeps one prior
        return list(groups.values())

    def batch(self, index: int, trained: Collection[Head], cut: int) -> Batch:
        """`cut` is where the deck of items is cut for this step. A head runs only if asked."""
        block, networks = self.blocks[index], self._in_block[index]

        @cache
        def vectors(head: Head) -> Vectors:
            ids = networks[head].ids
            assert ids
            found = ids()
            return found if head in trained else Vectors(*(part.detach() for part in found))

        @cache
        def pairs(part: BlockPairs) -> Pairs:
            pattern, labels = part.pattern, part.labels
            items = None if part.deck is None else part.deck.roll(cut)

            @cache
            def covariates() -> Tensor:
                by_column = block.popularity if items is None else block.popularity[items]
                popularity = by_column.index_select(0, pattern.cols)
                activity = block.activity.index_select(0, pattern.rows)
                return torch.stack([torch.ones_like(activity), popularity, activity])

            @cache
            def of_ids(head: Head) -> Tensor:
                if not networks[head].frozen or items is not None:
                    return vectors(head).at(pattern, items)
                if head not in part.frozen_logits:
                    part.frozen_logits[head] = vectors(head).at(pattern)
                return part.frozen_logits[head]

            @cache
            def logits(head: Head, supposed: Supposed) -> Tensor | None:
                if head not in networks:
                    return None
                if not networks[head].form.sees_label:
                    return of_ids(head)
                effects = networks[head].label_effects(covariates).expand(3, len(pattern))
                if supposed == "as_logged" and part is not block.anywhere:
                    effect = effects[_NEGATIVE].lerp(effects[_POSITIVE], labels)
                else:
                    effect = effects[_POSITIVE if supposed == "positive" else _UNLOGGED]
                return effect + of_ids(head) if networks[head].ids else effect

            dimensions = labels, part.shares, part.size, part.given
            return Pairs(logits, covariates, self._constants, *dimensions)

        parts = block.log, block.random, block.witness, block.anywhere
        log, random, witness, anywhere = map(pairs, parts)
        return Batch(log, random, witness, anywhere, lambda head: vectors(head).items)


def _cut(networks: Mapping[Head, HeadNetwork], users: slice) -> dict[Head, HeadNetwork]:
    @cache  # so that a table that heads share stays shared
    def cut(whole: nn.Parameter) -> nn.Parameter:
        return nn.Parameter(whole.detach()[users], whole.requires_grad)

    return {head: network.block(users, cut) for head, network in networks.items()}
