"""What a fitted method is: a short code for each cell, and a linear map from codes to genes.

So any block of the result can be had without the rest, and without torch.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.data.scale import Logs


@dataclass(frozen=True, eq=False)
class Coder(ABC):
    decoder: np.ndarray
    """A row for each gene."""
    bias: np.ndarray

    @abstractmethod
    def encode(self, cells: Logs) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Constant(Coder):
    def encode(self, cells: Logs) -> np.ndarray:
        return np.zeros((len(cells), 0), np.float32)


@dataclass(frozen=True, eq=False)
class Factors(Coder):
    """Factor analysis. A cell's code is the posterior mean of its standard normal factors."""

    noise: np.ndarray
    """Each gene's variance around its estimate."""
    skips_zeros: np.ndarray

    def encode(self, cells: Logs) -> np.ndarray:
        blocks = slices(len(cells), BLOCK // max(len(self.bias), self.decoder.shape[1] ** 2))
        return np.vstack([self.posterior(cells.values[rows].toarray())[0] for rows in blocks])

    def mask(self, values: np.ndarray) -> np.ndarray:
        """Where zeros count, one row stands for all cells, and they share one covariance."""
        return (values > 0).astype(np.float32) if self.skips_zeros else np.ones_like(values[:1])

    def posterior(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's mean and covariance."""
        mask, rank = self.mask(values), self.decoder.shape[1]
        precision = (mask @ self._information).reshape(-1, rank, rank) + np.eye(rank)
        covariance = np.linalg.inv(precision).astype(np.float32)
        pull = (mask * (values - self.bias) / self.noise) @ self.decoder
        return (covariance @ pull[:, :, None])[:, :, 0], covariance

    @cached_property
    def _information(self) -> np.ndarray:
        return outer(self.decoder) / self.noise[:, None]


@dataclass(frozen=True, eq=False)
class HiddenLayer(Coder):
    """AutoImpute's one hidden layer."""

    encoder: np.ndarray
    encoder_bias: np.ndarray
    divides_by_count: np.ndarray
    """Sparsity Normalization, whose K is part of `encoder`."""
    at_own_depth: np.ndarray

    def encode(self, cells: Logs) -> np.ndarray:
        sums = (cells.at_own_depth() if self.at_own_depth else cells.values) @ self.encoder
        if self.divides_by_count:
            sums /= np.diff(cells.values.indptr).clip(1)[:, None]
        return expit(sums + self.encoder_bias)


CODERS: dict[str, type[Coder]] = {"constant": Constant, "factors": Factors, "network": HiddenLayer}


@dataclass(frozen=True, eq=False)
class BlendedCoders:
    """An average of coders, and of the cell's own value, with weights for each gene."""

    coders: list[Coder]
    weights: np.ndarray
    """A row for each gene, and a column for each coder. The rest to 1 is the own value's."""
    keeps_non_zeros: bool

    def __call__(self, cells: Logs) -> np.ndarray:
        return self.decode(self.encode(cells), cells.values.toarray(), slice(None))

    def encode(self, cells: Logs) -> np.ndarray:
        """With a 1 for the biases. An empty cell's code is all zeros, and so is its result."""
        codes = [*(coder.encode(cells) for coder in self.coders), np.ones((len(cells), 1))]
        return np.hstack(codes, dtype=np.float32) * ~cells.empty[:, None]

    def decode(self, codes: np.ndarray, own: np.ndarray, genes: np.ndarray | slice) -> np.ndarray:
        """The result for some genes, given the cells' own values of those."""
        estimates = self.estimates(codes, own, genes)
        return np.where(own > 0, own, estimates) if self.keeps_non_zeros else estimates

    def estimates(
        self, codes: np.ndarray, own: np.ndarray, genes: np.ndarray | slice
    ) -> np.ndarray:
        trust = 1 - self.weights[genes].sum(1)
        return (codes @ self.decoder[genes].T + trust * own).clip(0)

    @cached_property
    def decoder(self) -> np.ndarray:
        """From all the members' codes to the genes."""
        members = list(zip(self.coders, self.weights.T, strict=True))
        bias = np.sum([weight * coder.bias for coder, weight in members], axis=0)
        return np.column_stack([*(weight[:, None] * c.decoder for c, weight in members), bias])


def outer(rows: np.ndarray) -> np.ndarray:
    """Each row's outer product with itself, flattened."""
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
