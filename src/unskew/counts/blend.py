"""A fitted imputer's estimates: a weighted average of its coders and of the observed value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unskew.counts.coders import Coder
from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.data.scale import LogCounts


@dataclass(frozen=True, eq=False)
class BlendedCoders:
    """Coders, with their weights for each gene."""

    coders: list[Coder]
    weights: np.ndarray
    """(genes, coders). What a row lacks of 1 is the weight of the observed value."""
    keeps_non_zeros: bool
    threshold: float = 0
    """Taken off every estimate, which stops at zero."""

    def __call__(self, cells: LogCounts, genes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the dense (cells, genes) imputed values."""
        return self.decode(self.encode(cells), cells.values[:, genes].toarray(), genes)

    def at(self, cells: LogCounts, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the imputed values of single entries."""
        codes = self.encode(cells)
        decoded = np.empty(len(rows), np.float32)
        for part in slices(len(rows), BLOCK // codes.shape[1]):
            decoded[part] = np.einsum("ij,ij->i", codes[rows[part]], self._decoder[columns[part]])
        observed = cells.values[rows, columns]
        return self._imputed(self._mix(decoded, observed, columns), observed)

    def encode(self, cells: LogCounts) -> np.ndarray:
        """Join the coders' codes, with a 1 for the biases. An empty cell gets all zeros."""
        codes = [coder.encode(cells) for coder in self.coders]
        codes.append(np.ones((len(cells), 1)))
        return np.hstack(codes, dtype=np.float32) * ~cells.empty[:, None]

    def decode(
        self, codes: np.ndarray, observed: np.ndarray, genes: np.ndarray | slice
    ) -> np.ndarray:
        """Return the imputed values of some genes, given the cells' observed values of those."""
        return self._imputed(self.estimates(codes, observed, genes), observed)

    def estimates(
        self, codes: np.ndarray, observed: np.ndarray, genes: np.ndarray | slice
    ) -> np.ndarray:
        """Like `decode`, but estimate the non-zero values too."""
        return self._mix(codes @ self._decoder[genes].T, observed, genes)

    def _mix(
        self, decoded: np.ndarray, observed: np.ndarray, genes: np.ndarray | slice
    ) -> np.ndarray:
        observed_weight = 1 - self.weights[genes].sum(1)
        return np.maximum(decoded + observed_weight * observed - self.threshold, 0)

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
