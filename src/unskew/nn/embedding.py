"""A vector of factors and an offset for each user, or for each item."""

from collections.abc import Callable
from copy import copy
from typing import Self, TypeAlias

import torch
from torch import Tensor, nn

from unskew.kernels import Entries, sparse_product

SliceParameter: TypeAlias = Callable[[nn.Parameter], nn.Parameter]
"""Returns a block's rows of a parameter, as a new parameter in the same memory."""

_HIDDEN_INIT_STD = 0.1


class Embedding(nn.Module):
    """An id's row of a table, plus a linear map of its features, plus a hidden layer on both.

    `features` has a sparse row for each id. It and the hidden layer are optional.
    """

    def __init__(
        self,
        n_ids: int,
        rank: int,
        generator: torch.Generator,
        init_std: float = 0,
        features: Entries | None = None,
        hidden: int = 0,
    ) -> None:
        super().__init__()
        self.features = features
        self.has_hidden_layer = hidden > 0 and rank > 0
        n_features = features.pattern.shape[1] if features else 0

        self.table = _normal_parameter((n_ids, rank), init_std, generator)
        self.offsets = nn.Parameter(torch.zeros(n_ids))
        self.feature_factors = nn.Parameter(torch.zeros(n_features, rank))
        self.feature_offsets = nn.Parameter(torch.zeros(n_features, 1))

        if self.has_hidden_layer:
            std = _HIDDEN_INIT_STD
            self.feature_hidden_weights = _normal_parameter((n_features, hidden), std, generator)
            self.hidden_bias = _normal_parameter((hidden,), std, generator)
            self.hidden_weights = _normal_parameter((rank, hidden), std, generator)
            # The first output adds to the offset, and the others to the factors.
            self.output_weights = _normal_parameter((hidden, 1 + rank), std, generator)

    def block(self, ids: slice, slice_parameter: SliceParameter) -> Self:
        """Return a view of this embedding for a range of ids."""
        view = copy(self)
        view._parameters = dict(self._parameters)  # a shallow copy would share the dict
        view.table = slice_parameter(self.table)
        view.offsets = slice_parameter(self.offsets)
        if self.features:
            view.features = self.features.block(ids)
        return view

    def forward(self) -> tuple[Tensor, Tensor]:
        """Return the factors (ids, rank) and the offsets (ids,)."""
        if self.features is None and not self.has_hidden_layer:
            return self.table, self.offsets

        factors = self._add_features(self.table, self.feature_factors)
        offsets = self._add_features(self.offsets[:, None], self.feature_offsets)[:, 0]
        if not self.has_hidden_layer:
            return factors, offsets

        inputs = self.table @ _clip_norm(self.hidden_weights) + self.hidden_bias
        hidden = self._add_features(inputs, self.feature_hidden_weights).relu()
        outputs = hidden @ _clip_norm(self.output_weights)
        return factors + outputs[:, 1:], offsets + outputs[:, 0]

    def _add_features(self, values: Tensor, weights: Tensor) -> Tensor:
        """Return values + features @ weights."""
        if self.features is None or values.shape[1] == 0:
            return values
        return values + sparse_product(self.features.pattern, self.features.values, weights)


def _normal_parameter(
    shape: tuple[int, ...], std: float, generator: torch.Generator
) -> nn.Parameter:
    if std == 0:
        return nn.Parameter(torch.zeros(shape))
    return nn.Parameter(std * torch.randn(shape, generator=generator))


def _clip_norm(weights: Tensor) -> Tensor:
    """Limit the norm to 1: a layer that could magnify the table would escape its penalty."""
    return weights / weights.norm().clamp(min=1)
