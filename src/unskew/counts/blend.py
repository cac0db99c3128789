"""A fitted imputer's estimates: a weighted average of its coders and of the observed value."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from unskew.counts.coders import Coder
from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.data.scale import LogCounts

Genes: TypeAlias = np.ndarray | slice
"""Positions among the modelled genes."""


@dataclass(frozen=True, eq=False)
class BlendedCoders:
    """Coders, with their weights for each gene."""

    coders: list[Coder]
    weights: np.ndarray
    """(genes, coders). What a row lacks of 1 is the weight of the observed value."""
    keeps_non_zeros: bool
    threshold: float = 0
    """Estimates below about this are drawn toward zero."""
    keeps_outliers: bool = False
    """Whether an estimate stays above the least that its observed count allows."""

    def __call__(self, cells: LogCounts, genes: Genes = slice(None)) -> np.ndarray:
        """Return the dense (cells, genes) imputed values."""
        observed = cells.values[:, genes].toarray()
        return self.decode(self.encode(cells), observed, cells.factors, genes)

    def at(self, cells: LogCounts, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the imputed values of single entries."""
        codes = self.encode(cells)
        decoded = np.empty(len(rows), np.float32)
        for part in slices(len(rows), BLOCK // codes.shape[1]):
            decoded[part] = np.einsum("ij,ij->i", codes[rows[part]], self._decoder[columns[part]])
        observed = cells.values[rows, columns]
        return self._imputed(self._mix(decoded, observed, cells.factors[rows], columns), observed)

    def encode(self, cells: LogCounts) -> np.ndarray:
        """Join the coders' codes, with a 1 for the biases. An empty cell gets all zeros."""
        codes = [coder.encode(cells) for coder in self.coders]
        codes.append(np.ones((len(cells), 1)))
        return np.hstack(codes, dtype=np.float32) * ~cells.empty[:, None]

    def decode(
        self, codes: np.ndarray, observed: np.ndarray, factors: np.ndarray, genes: Genes
    ) -> np.ndarray:
        """Return the imputed values of some genes, from the cells' values and size factors."""
        return self._imputed(self.estimates(codes, observed, factors, genes), observed)

    def estimates(
        self, codes: np.ndarray, observed: np.ndarray, factors: np.ndarray, genes: Genes
    ) -> np.ndarray:
        """Like `decode`, but estimate the non-zero values too."""
        return self._mix(codes @ self._decoder[genes].T, observed, factors[:, None], genes)

    def _mix(
        self, decoded: np.ndarray, observed: np.ndarray, factors: np.ndarray, genes: Genes
    ) -> np.ndarray:
        observed_weight = 1 - self.weights[genes].sum(1)
        mixed = decoded + observed_weight * observed
        if self.keeps_outliers:
            is_lowered = (observed > 0) & (mixed < observed)
            factors = np.broadcast_to(factors, observed.shape)[is_lowered]
            least = _least_credible(observed[is_lowered], factors)
            mixed[is_lowered] = np.maximum(mixed[is_lowered], least)
        np.maximum(mixed, 0, out=mixed)
        if self.threshold:
            mixed *= -np.expm1(-mixed / self.threshold)
        return mixed

    def _imputed(self, estimates: np.ndarray, observed: np.ndarray) -> np.ndarray:
        if self.keeps_non_zeros:
            return np.where(observed > 0, observed, estimates)
        return estimates

    @cached_property
    def _decoder(self) -> np.ndarray:
        """The linear map from the joined codes to the genes."""
        members = list(zip(self.coders, self.weights.T, strict=True))
        decoders = [weight[:, None] * coder.decoder for coder, weight in members]
        bias = np.sum([weight * coder.bias for coder, weight in members], axis=0)
        return np.column_stack([*decoders, bias])


def _least_credible(logs: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return the value of a count that is two standard errors below each observed one.

    The root of a Poisson count has a standard error of 1/2. Limiting shrinkage so (Efron and
    Morris, 1971) protects a cell that is like no other.
    """
    roots = np.sqrt((2**logs - 1) / factors)
    return np.log2(1 + factors * np.maximum(roots - 1, 0) ** 2)
