"""Sparsity Normalization (Yi et al., ICLR 2020), for inputs and for dropout."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from unskew.errors import ConfigError
from unskew.kernels import Pattern


class SparsityNorm(nn.Module):
    """SN(x) = K · (x ⊙ m) / max(‖m‖₁, 1), for each row, in training and evaluation alike.

    It counts the mask, never the non-zeros, so a measured zero is an observation. An empty
    row stays zero. Without `k`, K is the mean count of the rows that it has seen in training
    mode, and is part of the state dict; `fit` sets it beforehand.
    """

    rows_seen: Tensor
    mean_count: Tensor

    def __init__(self, k: float | None = None) -> None:
        super().__init__()
        if k is not None and not 0 < k < math.inf:
            raise ConfigError(f"K is {k}. Give a positive number, or None for the mean count.")
        self.k = k
        if k is None:
            self.register_buffer("rows_seen", torch.tensor(0))
            self.register_buffer("mean_count", torch.tensor(1.0))

    def fit(self, mask: Tensor) -> Self:
        """Take K from the training rows' mask. Rows seen later no longer change it."""
        if self.k is not None:
            raise ConfigError(f"K is fixed at {self.k}. To fit it, make the layer without k.")
        self.mean_count.copy_(mask.bool().sum(-1).float().mean())
        self.rows_seen.fill_(-1)
        return self

    def forward(self, values: Tensor, mask: Tensor | Pattern | None = None) -> Tensor:
        """Normalise along the last axis, so a series is normalised at each time step.

        Without a mask, a dense tensor's gaps are its NaNs, and a sparse one's are what it does
        not store.
        """
        if isinstance(mask, Pattern):
            return values * self._scale(mask.counts).index_select(0, mask.rows)
        if values.layout != torch.strided:
            return self._sparse(values)
        observed = ~values.isnan() if mask is None else mask.bool().expand_as(values)
        kept = torch.where(observed, values, 0)
        scale = self._scale(observed.sum(-1, keepdim=True))
        return kept * (scale.to(kept.dtype) if kept.is_floating_point() else scale)

    def _sparse(self, matrix: Tensor) -> Tensor:
        if matrix.dim() != 2:
            raise ConfigError(f"A sparse input has {matrix.dim()} axes. Give a matrix of rows.")
        entries = matrix.to_sparse_coo().coalesce()
        rows = entries.indices()[0]
        scaled = entries.values() * self._scale(rows.bincount(minlength=len(matrix)))[rows]
        result = torch.sparse_coo_tensor(
            entries.indices(), scaled, matrix.shape, is_coalesced=True, check_invariants=False
        )
        return result if matrix.is_sparse else result.to_sparse(layout=matrix.layout)

    def _scale(self, counts: Tensor) -> Tensor:
        if self.k is not None:
            return self.k / counts.clamp(min=1)
        if self.training and counts.numel():
            # Branching on a tensor would break a compiled graph.
            new = counts.numel() * (self.rows_seen >= 0)
            self.rows_seen.add_(new)
            self.mean_count.lerp_(
                counts.to(self.mean_count).mean(), (new / self.rows_seen).to(self.mean_count)
            )
        return self.mean_count.clone() / counts.clamp(min=1)

    def extra_repr(self) -> str:
        return f"k={self.k or 'mean count'}"


class SparsityDropout(nn.Module):
    """Dropout that scales each row by the share of its units that it kept, not by 1 − p.

    It counts kept units, whatever their values. In evaluation it is the identity.
    """

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p < 1:
            raise ConfigError(f"The drop rate is {p}. Give at least 0 and less than 1.")
        self.p = p

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        kept = torch.rand_like(values) >= self.p
        scale = values.shape[-1] / kept.sum(-1, keepdim=True).clamp(min=1)
        return values * kept * scale.to(values.dtype)

    def extra_repr(self) -> str:
        return f"p={self.p}"


def dropout_severity(p: float, units: int) -> float:
    """How much the number of kept units varies between rows, as a share of its mean.

    That number is binomial, so this is √(p / (n (1 − p))). It is the noise that SN removes.
    """
    return math.sqrt(p / (units * (1 - p)))
