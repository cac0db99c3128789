"""A vector and an offset for each user, or for each item."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from unskew.kernels import Pattern, sparse_product


@dataclass(frozen=True, eq=False)
class Descriptors:
    """A sparse row for each id: its features, or its history."""

    pattern: Pattern
    values: Tensor

    def block(self, ids: slice) -> "Descriptors":
        pattern, entries = self.pattern.block(ids)
        return Descriptors(pattern, self.values[entries])


class Embedding(nn.Module):
    """x = table[id] + descriptors[id] · map, and with a tower, x + W₂ tanh(W₁ x + b)."""

    def __init__(
        self,
        size: int,
        rank: int,
        generator: torch.Generator,
        spread: float = 0,
        descriptors: Descriptors | None = None,
        hidden: int = 0,
    ) -> None:
        super().__init__()

        def drawn(deviation: float, *shape: int) -> nn.Parameter:
            noise = torch.randn(shape, generator=generator) if deviation else torch.zeros(shape)
            return nn.Parameter(deviation * noise)

        self.descriptors, self.has_tower = descriptors, bool(hidden and rank)
        self.table, self.offsets = drawn(spread, size, rank), drawn(0, size)
        if descriptors:
            width = descriptors.pattern.shape[1]
            self.factor_map, self.offset_map = drawn(0, width, rank), drawn(0, width, 1)
        if self.has_tower:
            self.into_tower, self.bias = drawn(1 / math.sqrt(rank), rank, hidden), drawn(0, hidden)
            self.out_of_tower = drawn(0, hidden, rank)

    def block(self, ids: slice, cut: Callable[[nn.Parameter], nn.Parameter]) -> Self:
        """The same embedding, in the same memory, for a run of ids."""
        part = copy(self)
        part._parameters = dict(self._parameters)
        part.table, part.offsets = cut(self.table), cut(self.offsets)
        part.descriptors = self.descriptors.block(ids) if self.descriptors else None
        return part

    def forward(self) -> tuple[Tensor, Tensor]:
        vectors: Tensor = self.table
        offsets: Tensor = self.offsets
        if rows := self.descriptors:
            offsets = offsets + sparse_product(rows.pattern, rows.values, self.offset_map)[:, 0]
            if vectors.shape[1]:
                vectors = vectors + sparse_product(rows.pattern, rows.values, self.factor_map)
        if self.has_tower:
            vectors = (
                vectors + torch.tanh(vectors @ self.into_tower + self.bias) @ self.out_of_tower
            )
        return vectors, offsets
