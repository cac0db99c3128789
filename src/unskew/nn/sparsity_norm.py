"""Sparsity Normalization, for inputs and for dropout.

Yi et al., "Why Not to Use Zero Imputation? Correcting Sparsity Bias in Training Neural Networks",
ICLR 2020.
"""

import math
from typing import Self

import torch
from torch import Tensor, nn

from unskew.errors import ConfigError
from unskew.kernels import Pattern

# The value of `rows_seen` that marks K as set by `fit`.
_FITTED = -1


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
        self.rows_seen.fill_(_FITTED)
        return self

    def forward(self, values: Tensor, mask: Tensor | Pattern | None = None) -> Tensor:
        """Normalise along the last axis, so a series is normalised at each time step.

        Without a mask, a dense tensor's gaps are its NaNs, and a sparse one's are what it does
        not store.
        """
        if isinstance(mask, Pattern):
            return values * self._scale(mask.counts).index_select(0, mask.rows)
        if values.layout != torch.strided:
            return self._normalise_sparse(values)

        if mask is None:
            observed = ~values.isnan()
        else:
            observed = mask.bool().expand_as(values)
        zero_filled = torch.where(observed, values, 0)
        scale = self._scale(observed.sum(-1, keepdim=True))
        if zero_filled.is_floating_point():
            scale = scale.to(zero_filled.dtype)
        return zero_filled * scale

    def _normalise_sparse(self, matrix: Tensor) -> Tensor:
        if matrix.dim() != 2:
            raise ConfigError(f"A sparse input has {matrix.dim()} axes. Give a matrix of rows.")

        entries = matrix.to_sparse_coo().coalesce()
        rows = entries.indices()[0]
        scaled = entries.values() * self._scale(rows.bincount(minlength=len(matrix)))[rows]
        normalised = torch.sparse_coo_tensor(
            entries.indices(), scaled, matrix.shape, is_coalesced=True, check_invariants=False
        )
        if matrix.layout == torch.sparse_coo:
            return normalised
        return normalised.to_sparse(layout=matrix.layout)

    def _scale(self, counts: Tensor) -> Tensor:
        """Return K / count for each row. In training, first update the running mean count."""
        if self.k is not None:
            return self.k / counts.clamp(min=1)
        if self.training and counts.numel():
            # Branching on a tensor would break a compiled graph.
            n_new_rows = counts.numel() * (self.rows_seen >= 0)
            self.rows_seen.add_(n_new_rows)
            batch_share = (n_new_rows / self.rows_seen).to(self.mean_count)
            self.mean_count.lerp_(counts.to(self.mean_count).mean(), batch_share)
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
        """Drop units along the last axis."""
        if not self.training:
            return values
        keep_mask = torch.rand_like(values) >= self.p
        scale = values.shape[-1] / keep_mask.sum(-1, keepdim=True).clamp(min=1)
        return values * keep_mask * scale.to(values.dtype)

    def extra_repr(self) -> str:
        return f"p={self.p}"


def dropout_severity(p: float, units: int) -> float:
    """Return the coefficient of variation of the number of units that dropout keeps in a row.

    That number is binomial, so this is √(p / (n (1 − p))). It is the noise that SN removes.
    """
    return math.sqrt(p / (units * (1 - p)))
