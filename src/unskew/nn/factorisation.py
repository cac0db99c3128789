"""Matrix factorisation with offsets, evaluated only where it is asked."""

from copy import copy
from typing import Self

import torch
from torch import Tensor, nn

from unskew.kernels import Pattern, sampled_product, sampled_sum

_INITIAL_SPREAD = 0.05


class Factorisation(nn.Module):
    """level + a[user] + b[item] + U[user] · V[item]. At rank 0 only the offsets remain."""

    def __init__(
        self, shape: tuple[int, int], rank: int, level: float, generator: torch.Generator
    ) -> None:
        super().__init__()
        users, items = shape
        # With one side at zero the output starts at exactly `level`, and a residual at zero.
        self.user_factors = nn.Parameter(torch.zeros(users, rank))
        self.item_factors = nn.Parameter(
            _INITIAL_SPREAD * torch.randn(items, rank, generator=generator)
        )
        self.user_offsets = nn.Parameter(torch.zeros(users))
        self.item_offsets = nn.Parameter(torch.zeros(items))
        self.level = nn.Parameter(torch.tensor(float(level)))

    def block(self, users: slice) -> Self:
        """The same model, in the same memory, for a run of users. Their gradients stay small."""
        part = copy(self)
        part._parameters = dict(self._parameters)
        for name in ("user_factors", "user_offsets"):
            whole = self.get_parameter(name)
            setattr(part, name, nn.Parameter(whole.detach()[users], whole.requires_grad))
        return part

    def forward(self, pairs: Pattern, items: Tensor | None = None) -> Tensor:
        """One value for each pair. With `items`, the pattern's column c stands for items[c]."""
        factors: Tensor = self.item_factors
        offsets = self.item_offsets + self.level
        if items is not None:
            factors, offsets = factors.index_select(0, items), offsets.index_select(0, items)
        values = sampled_sum(pairs, self.user_offsets, offsets)
        if factors.shape[1] == 0:
            return values
        return values + sampled_product(pairs, self.user_factors, factors)
