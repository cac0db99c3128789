"""Fitted imputers. Each encodes a cell as a short vector, and decodes that linearly to genes.

So any block of the result can be computed without the rest, and without torch. The names of the
coders' fields are the names of their stored arrays.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit, softmax

from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.data.scale import LogCounts

_LEAST_WEIGHT = 1e-9
"""Smaller weights become zero, since denormal numbers make products slow."""


@dataclass(frozen=True, eq=False)
class Coder(ABC):
    """Base class of fitted imputers: estimates = encode(cells) · decoderᵀ + bias."""

    decoder: np.ndarray
    """(genes, code size)"""
    bias: np.ndarray
    """(genes,)"""

    weight_alone: ClassVar[float] = 1
    """Its weight against the observed value, where it is a model's only coder."""

    @abstractmethod
    def encode(self, cells: LogCounts) -> np.ndarray:
        """Return the (cells, code size) codes."""


@dataclass(frozen=True, eq=False)
class Constant(Coder):
    """An imputer with an empty code, which gives every cell the bias."""

    def encode(self, cells: LogCounts) -> np.ndarray:
        return np.zeros((len(cells), 0), np.float32)


@dataclass(frozen=True, eq=False)
class Passive(Constant):
    """The coder of no imputation. It has no weight, so every value stays as it was observed."""

    weight_alone: ClassVar[float] = 0


@dataclass(frozen=True, eq=False)
class FactorAnalysis(Coder):
    """Factor analysis. A cell's code is the posterior mean of its standard normal factors."""

    noise: np.ndarray
    """Each gene's variance around its estimate."""
    skips_zeros: np.ndarray
    """A boolean scalar: whether zeros are missing values."""

    def encode(self, cells: LogCounts) -> np.ndarray:
        if not self.skips_zeros:
            projection = (self.decoder / self.noise[:, None]) @ self._covariance(None)[0]
            return cells.values @ projection - self.bias @ projection
        floats_per_cell = max(len(self.bias), self.decoder.shape[1] ** 2)
        blocks = slices(len(cells), BLOCK // floats_per_cell)
        return np.vstack([self.posterior(cells.values[rows].toarray())[0] for rows in blocks])

    def mask(self, values: np.ndarray) -> np.ndarray:
        """Return 1 for each observed value. If zeros are observed, one row stands for all cells."""
        if self.skips_zeros:
            return (values > 0).astype(np.float32)
        return np.ones_like(values[:1])

    def posterior(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors' mean for each cell, and their covariance for each row of the mask."""
        mask = self.mask(values)
        covariance = self._covariance(mask if self.skips_zeros else None)
        information = (mask * (values - self.bias) / self.noise) @ self.decoder
        return (covariance @ information[:, :, None])[:, :, 0], covariance

    def _covariance(self, mask: np.ndarray | None) -> np.ndarray:
        """Return a covariance for each row of the mask or, without one, for a complete cell."""
        rank = self.decoder.shape[1]
        if mask is None:
            precision = self.decoder.T @ (self.decoder / self.noise[:, None])
        else:
            precision = mask @ self._precision_by_gene
        return np.linalg.inv(precision.reshape(-1, rank, rank) + np.eye(rank)).astype(np.float32)

    @cached_property
    def _precision_by_gene(self) -> np.ndarray:
        return outer(self.decoder) / self.noise[:, None]


@dataclass(frozen=True, eq=False)
class HiddenLayer(Coder):
    """AutoImpute's one sigmoid hidden layer."""

    encoder: np.ndarray
    encoder_bias: np.ndarray
    divides_by_count: np.ndarray
    """A boolean scalar for Sparsity Normalization, whose K is folded into `encoder`."""
    at_own_depth: np.ndarray
    """A boolean scalar: whether the inputs are read without scaling to a common library size."""

    def encode(self, cells: LogCounts) -> np.ndarray:
        inputs = cells.values
        if self.at_own_depth:
            inputs = cells.at_own_depth()
        sums = inputs @ self.encoder
        if self.divides_by_count:
            sums /= np.diff(cells.values.indptr).clip(1)[:, None]
        return expit(sums + self.encoder_bias)


@dataclass(frozen=True, eq=False)
class Metacells(Coder):
    """Groups of like cells. A cell's code is its kernel weight on each, and they add up to 1."""

    projection: np.ndarray
    """(genes, dimensions), into a space where the kernel is exp(−distance²)."""
    centres: np.ndarray
    """(groups, dimensions)"""
    sizes: np.ndarray
    """How many cells each group has."""

    def encode(self, cells: LogCounts) -> np.ndarray:
        positions = (cells.values @ self.projection).astype(np.float64)
        centres = self.centres.astype(np.float64)
        # A cell's own squared length is the same for every group, and so cancels.
        logits = 2 * positions @ centres.T - np.square(centres).sum(1) + np.log(self.sizes)
        weights = softmax(logits, axis=1)
        return np.where(weights > _LEAST_WEIGHT, weights, 0).astype(np.float32)


CODERS: dict[str, type[Coder]] = {
    "passive": Passive,
    "constant": Constant,
    "factors": FactorAnalysis,
    "network": HiddenLayer,
    "metacells": Metacells,
}


def outer(rows: np.ndarray) -> np.ndarray:
    """Return each row's outer product with itself, flattened."""
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
