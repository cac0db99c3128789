"""Sparsity Normalization (Yi et al., ICLR 2020)."""

import torch
from torch import Tensor, nn

from unskew.kernels import Pattern


class SparsityNorm(nn.Module):
    """SN(x) = K · (x ⊙ m) / max(‖m‖₁, 1), for each row, in training and evaluation alike.

    It counts the mask, never the non-zeros, so a measured zero is an observation. An empty
    row stays zero.
    """

    def __init__(self, k: float) -> None:
        super().__init__()
        self.k = k

    def forward(self, values: Tensor, mask: Tensor | Pattern) -> Tensor:
        """Normalise a dense tensor along its last axis, or the values of a sparse pattern."""
        if isinstance(mask, Pattern):
            return values * self._scale(mask.counts).index_select(0, mask.rows)
        observed = mask.bool()
        return torch.where(observed, values, 0) * self._scale(observed.sum(-1, keepdim=True))

    def _scale(self, counts: Tensor) -> Tensor:
        return self.k / counts.clamp(min=1)

    def extra_repr(self) -> str:
        return f"k={self.k}"
