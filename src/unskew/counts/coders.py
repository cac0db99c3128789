"""Fitted imputers. Each encodes a cell as a short vector, and decodes that linearly to genes.

So any block of the result can be computed without the rest, and without torch. The names of the
coders' fields are the names of their stored arrays.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.data.scale import LogCounts


@dataclass(frozen=True, eq=False)
class Coder(ABC):
    """Base class of fitted imputers: estimates = encode(cells) · decoderᵀ + bias."""

    decoder: np.ndarray
    """(genes, code size)"""
    bias: np.ndarray
    """(genes,)"""

    @abstractmethod
    def encode(self, cells: LogCounts) -> np.ndarray:
        """Return the (cells, code size) codes."""


@dataclass(frozen=True, eq=False)
class Constant(Coder):
    """An imputer with an empty code, which gives every cell the bias."""

    def encode(self, cells: LogCounts) -> np.ndarray:
        return np.zeros((len(cells), 0), np.float32)


@dataclass(frozen=True, eq=False)
class FactorAnalysis(Coder):
    """Factor analysis. A cell's code is the posterior mean of its standard normal factors."""

    noise: np.ndarray
    """Each gene's variance around its estimate."""
    skips_zeros: np.ndarray
    """A boolean scalar: whether zeros are missing values."""

    def encode(self, cells: LogCounts) -> np.ndarray:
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
        rank = self.decoder.shape[1]
        precision = (mask @ self._precision_by_gene).reshape(-1, rank, rank) + np.eye(rank)
        covariance = np.linalg.inv(precision).astype(np.float32)
        information = (mask * (values - self.bias) / self.noise) @ self.decoder
        return (covariance @ information[:, :, None])[:, :, 0], covariance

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


CODERS: dict[str, type[Coder]] = {
    "constant": Constant,
    "factors": FactorAnalysis,
    "network": HiddenLayer,
}


@dataclass(frozen=True, eq=False)
class BlendedCoders:
    """A weighted average of coders and of the observed value, with weights for each gene."""

    coders: list[Coder]
    weights: np.ndarray
    """(genes, coders). What a row lacks of 1 is the weight of the observed value."""
    keeps_non_zeros: bool

    def __call__(self, cells: LogCounts) -> np.ndarray:
        """Return the dense (cells, genes) imputed values."""
        return self.decode(self.encode(cells), cells.values.toarray(), slice(None))

    def encode(self, cells: LogCounts) -> np.ndarray:
        """Join the coders' codes, with a 1 for the biases. An empty cell gets all zeros."""
        codes = [coder.encode(cells) for coder in self.coders]
        codes.append(np.ones((len(cells), 1)))
        return np.hstack(codes, dtype=np.float32) * ~cells.empty[:, None]

    def decode(
        self, codes: np.ndarray, observed: np.ndarray, genes: np.ndarray | slice
    ) -> np.ndarray:
        """Return the imputed values of some genes, given the cells' observed values of those."""
        estimates = self.estimates(codes, observed, genes)
        if self.keeps_non_zeros:
            return np.where(observed > 0, observed, estimates)
        return estimates

    def estimates(
        self, codes: np.ndarray, observed: np.ndarray, genes: np.ndarray | slice
    ) -> np.ndarray:
        """Like `decode`, but estimate the non-zero values too."""
        observed_weight = 1 - self.weights[genes].sum(1)
        return (codes @ self.decoder[genes].T + observed_weight * observed).clip(0)

    @cached_property
    def decoder(self) -> np.ndarray:
        """The linear map from the joined codes to the genes."""
        members = list(zip(self.coders, self.weights.T, strict=True))
        decoders = [weight[:, None] * coder.decoder for coder, weight in members]
        bias = np.sum([weight * coder.bias for coder, weight in members], axis=0)
        return np.column_stack([*decoders, bias])


def outer(rows: np.ndarray) -> np.ndarray:
    """Return each row's outer product with itself, flattened."""
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
