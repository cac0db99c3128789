"""Matrix factorisation with offsets, evaluated only where it is asked."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from unskew.kernels import Pattern, sampled_product, sampled_sum
from unskew.nn.embedding import Embedding


class Vectors(NamedTuple):
    users: Tensor
    items: Tensor
    user_offsets: Tensor
    item_offsets: Tensor

    def at(self, pairs: Pattern, items: Tensor | None = None) -> Tensor:
        """One value for each pair. With `items`, the pattern's column c stands for items[c]."""
        factors, offsets = self.items, self.item_offsets
        if items is not None:
            factors, offsets = factors.index_select(0, items), offsets.index_select(0, items)
        values = sampled_sum(pairs, self.user_offsets, offsets)
        return values + sampled_product(pairs, self.users, factors) if factors.shape[1] else values


class Factorisation(nn.Module):
    """level + a[user] + b[item] + U[user] · V[item]. At rank 0 only the offsets remain."""

    def __init__(self, users: Embedding, items: Embedding, start: float = 0) -> None:
        super().__init__()
        self.users, self.items, self.start = users, items, start
        self.level = nn.Parameter(torch.tensor(0.0))
        self.gains: nn.Parameter | None = None

    def borrow_tables(self, lender: "Factorisation", items_too: bool) -> None:
        """Share another model's tables. With both, each dimension gets a weight of its own."""
        self.users.table = lender.users.table
        if items_too:
            self.items.table = lender.items.table
            self.gains = nn.Parameter(torch.zeros(self.items.table.shape[1]))

    def forward(self) -> Vectors:
        (users, user_offsets), (items, item_offsets) = self.users(), self.items()
        if self.gains is not None:  # bounded, or the tables could shrink to escape their penalty
            items = items * self.gains.tanh()
        return Vectors(users, items, user_offsets, item_offsets + (self.level + self.start))
