"""All heads of a recipe, and their evaluation on one block of users."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

import torch
from torch import Tensor, nn

from unskew.logs.methods.debiasing.batch import AssumedLabel, Batch, Head, LossConstants, Pairs
from unskew.logs.methods.debiasing.blocks import Block, BlockPairs
from unskew.logs.methods.debiasing.network import NEGATIVE, POSITIVE, UNLOGGED, HeadNetwork
from unskew.nn.factorisation import Factors
from unskew.training.adam import ParameterGroup


class Heads:
    """A recipe's networks, with a view of them for each block of users."""

    def __init__(
        self,
        networks: Mapping[Head, HeadNetwork],
        blocks: Sequence[Block],
        constants: LossConstants,
    ) -> None:
        self.networks = networks
        self.blocks = blocks
        self._constants = constants
        self._block_networks = [_block_views(networks, block.users) for block in blocks]

    def groups(self, heads: Iterable[Head], block: int | None = None) -> list[ParameterGroup]:
        """List the parameters of one block's users or, by default, those that all blocks share."""
        networks = self.networks
        if block is not None:
            networks = self._block_networks[block]

        groups: dict[Tensor, ParameterGroup] = {}
        for head in heads:
            for group in networks[head].groups(per_user=block is not None):
                groups.setdefault(group.parameters[0], group)  # a shared table keeps one prior
        return list(groups.values())

    def batch(self, index: int, trained: Collection[Head], item_shift: int) -> Batch:
        """Return block `index` as terms see it. A head is evaluated only when a term reads it.

        `item_shift` selects this step's sample of all pairs: see `BlockPairs.item_permutation`.
        """
        block = self.blocks[index]
        forward = _BlockForward(self._block_networks[index], trained)

        @cache  # without cross-fitting, `random` and `witness` are one object
        def evaluate(pairs: BlockPairs) -> Pairs:
            outputs = _PairsForward(forward, block, pairs, item_shift)
            return Pairs(
                _head_logits=outputs.logits,
                _covariates=outputs.covariates,
                _constants=self._constants,
                labels=pairs.labels,
                shares=pairs.shares,
                size=pairs.size,
                _fixed_propensities=pairs.fixed_propensities,
            )

        return Batch(
            log=evaluate(block.log),
            random=evaluate(block.random),
            witness=evaluate(block.witness),
            anywhere=evaluate(block.anywhere),
            _item_vectors=lambda head: forward.factors(head).items,
        )


class _BlockForward:
    """Each head's user and item factors for one block, computed at most once in a step."""

    def __init__(self, networks: Mapping[Head, HeadNetwork], trained: Collection[Head]) -> None:
        self.networks = networks
        self._trained = trained
        self._factors: dict[Head, Factors] = {}

    def factors(self, head: Head) -> Factors:
        if head not in self._factors:
            factorisation = self.networks[head].factorisation
            assert factorisation
            factors = factorisation()
            if head not in self._trained:
                factors = factors.detach()
            self._factors[head] = factors
        return self._factors[head]


class _PairsForward:
    """Each head's logits on one set of a block's pairs, computed at most once in a step."""

    def __init__(
        self, forward: _BlockForward, block: Block, pairs: BlockPairs, item_shift: int
    ) -> None:
        self._forward = forward
        self._block = block
        self._pairs = pairs
        self._items: Tensor | None = None
        if pairs.item_permutation is not None:
            self._items = pairs.item_permutation.roll(item_shift)

        self._covariates: Tensor | None = None
        self._pair_logits: dict[Head, Tensor] = {}
        self._label_logits: dict[tuple[Head, AssumedLabel], Tensor] = {}

    def covariates(self) -> Tensor:
        if self._covariates is None:
            pattern = self._pairs.pattern
            column_popularity = self._block.popularity
            if self._items is not None:
                column_popularity = column_popularity[self._items]
            popularity = column_popularity.index_select(0, pattern.cols)
            activity = self._block.activity.index_select(0, pattern.rows)
            self._covariates = torch.stack([torch.ones_like(activity), popularity, activity])
        return self._covariates

    def logits(self, head: Head, label: AssumedLabel) -> Tensor | None:
        network = self._forward.networks.get(head)
        if network is None:
            return None
        if not network.spec.uses_label:
            return self._factorisation_logits(head)

        if (head, label) not in self._label_logits:
            logits = self._label_effect(network, label)
            if network.factorisation:
                logits = logits + self._factorisation_logits(head)
            self._label_logits[head, label] = logits
        return self._label_logits[head, label]

    def _factorisation_logits(self, head: Head) -> Tensor:
        # A frozen head's logits on pairs that are never resampled hold for the whole fit.
        logits = self._pair_logits
        if self._forward.networks[head].frozen and self._items is None:
            logits = self._pairs.frozen_logits

        if head not in logits:
            logits[head] = self._forward.factors(head).at(self._pairs.pattern, self._items)
        return logits[head]

    def _label_effect(self, network: HeadNetwork, label: AssumedLabel) -> Tensor:
        effects = network.label_effects(self.covariates).expand(3, len(self._pairs.pattern))
        if label == "positive":
            return effects[POSITIVE]
        if label == "unlogged" or self._pairs is self._block.anywhere:
            return effects[UNLOGGED]
        # Interpolation, since labels may be soft.
        return effects[NEGATIVE].lerp(effects[POSITIVE], self._pairs.labels)


def _block_views(networks: Mapping[Head, HeadNetwork], users: slice) -> dict[Head, HeadNetwork]:
    @cache  # so that a table that heads share stays shared
    def slice_parameter(parameter: nn.Parameter) -> nn.Parameter:
        return nn.Parameter(parameter.detach()[users], parameter.requires_grad)

    return {head: network.block(users, slice_parameter) for head, network in networks.items()}
