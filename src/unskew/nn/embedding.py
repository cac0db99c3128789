"""A vector and an offset for each user, or for each item."""

from collections.abc import Callable
from copy import copy
from typing import Self

import torch
from torch import Tensor, nn

from unskew.kernels import Entries, sparse_product

_SPREAD = 0.1


class Embedding(nn.Module):
    """Linear in the id's own row and its descriptors, plus a hidden layer on both if asked.

    Descriptors are a sparse row for each id: its features, or its history.
    """

    def __init__(
        self,
        size: int,
        rank: int,
        generator: torch.Generator,
        spread: float = 0,
        descriptors: Entries | None = None,
        hidden: int = 0,
    ) -> None:
        super().__init__()

        def drawn(deviation: float, *shape: int) -> nn.Parameter:
            noise = torch.randn(shape, generator=generator) if deviation else torch.zeros(shape)
            return nn.Parameter(deviation * noise)

        self.descriptors, self.has_tower = descriptors, bool(hidden and rank)
        self.table, self.offsets = drawn(spread, size, rank), drawn(0, size)
        width = descriptors.pattern.shape[1] if descriptors else 0
        self.factor_map, self.offset_map = drawn(0, width, rank), drawn(0, width, 1)
        if self.has_tower:
            self.hidden_map, self.bias = drawn(_SPREAD, width, hidden), drawn(_SPREAD, hidden)
            self.into_tower = drawn(_SPREAD, rank, hidden)
            self.out_of_tower = drawn(_SPREAD, hidden, 1 + rank)

    def block(self, ids: slice, cut: Callable[[nn.Parameter], nn.Parameter]) -> Self:
        """The same embedding, in the same memory, for a run of ids."""
        part = copy(self)
        part._parameters = dict(self._parameters)
        part.table, part.offsets = cut(self.table), cut(self.offsets)
        part.descriptors = self.descriptors.block(ids) if self.descriptors else None
        return part

    def forward(self) -> tuple[Tensor, Tensor]:
        if self.descriptors is None and not self.has_tower:
            return self.table, self.offsets
        vectors = self._plus_described(self.table, "factor_map")
        offsets = self._plus_described(self.offsets[:, None], "offset_map")[:, 0]
        if not self.has_tower:
            return vectors, offsets
        inputs = self.table @ _bounded(self.into_tower) + self.bias
        hidden = self._plus_described(inputs, "hidden_map").relu()
        added = hidden @ _bounded(self.out_of_tower)
        return vectors + added[:, 1:], offsets + added[:, 0]

    def _plus_described(self, values: Tensor, map_name: str) -> Tensor:
        if self.descriptors is None or not values.shape[1]:
            return values
        rows = self.descriptors
        return values + sparse_product(rows.pattern, rows.values, self.get_parameter(map_name))


def _bounded(weights: Tensor) -> Tensor:
    """A tower that could magnify the table at will would escape the table's penalty."""
    return weights / weights.norm().clamp(min=1)
