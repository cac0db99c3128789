"""Matrix factorisation with offsets, evaluated only at given pairs."""

from copy import copy
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from unskew.kernels import Pattern, sampled_product, sampled_sum
from unskew.nn.embedding import Embedding, SliceParameter


class Factors(NamedTuple):
    """The factors (ids, rank) and offsets (ids,) of all users and items."""

    users: Tensor
    items: Tensor
    user_offsets: Tensor
    item_offsets: Tensor

    def at(self, pairs: Pattern, items: Tensor | None = None) -> Tensor:
        """Return each pair's value. With `items`, the pattern's column c stands for items[c]."""
        item_factors = self.items
        item_offsets = self.item_offsets
        if items is not None:
            item_factors = item_factors.index_select(0, items)
            item_offsets = item_offsets.index_select(0, items)

        offsets = sampled_sum(pairs, self.user_offsets, item_offsets)
        if item_factors.shape[1] == 0:
            return offsets
        return offsets + sampled_product(pairs, self.users, item_factors)

    def detach(self) -> "Factors":
        """Return the same values, with no gradient."""
        return Factors(*(tensor.detach() for tensor in self))


class Factorisation(nn.Module):
    """intercept + a[user] + b[item] + U[user] · V[item]. At rank 0 only the offsets remain."""

    def __init__(self, users: Embedding, items: Embedding, initial_value: float = 0) -> None:
        super().__init__()
        self.users = users
        self.items = items
        # The intercept is added to a constant, so that its penalty pulls toward that and not zero.
        self.initial_value = initial_value
        self.intercept = nn.Parameter(torch.tensor(0.0))
        self.gains: nn.Parameter | None = None

    def share_tables(self, source: "Factorisation", items_too: bool) -> None:
        """Use another model's user table. With its item table too, learn a gain for each factor."""
        self.users.table = source.users.table
        if items_too:
            self.items.table = source.items.table
            self.gains = nn.Parameter(torch.zeros(self.items.table.shape[1]))

    def block(self, users: slice, slice_parameter: SliceParameter) -> Self:
        """Return a view of this model for a range of users."""
        view = copy(self)
        view._modules = self._modules | {"users": self.users.block(users, slice_parameter)}
        return view

    def forward(self) -> Factors:
        """Return the factors and offsets, with the intercept folded into the items' offsets."""
        users, user_offsets = self.users()
        items, item_offsets = self.items()
        if self.gains is not None:
            # Bounded, or the shared tables could shrink to escape their penalty.
            items = items * self.gains.tanh()
        item_offsets = item_offsets + (self.intercept + self.initial_value)
        return Factors(users, items, user_offsets, item_offsets)
