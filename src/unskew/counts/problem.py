"""What every method of imputing counts learns from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from pydantic import Field

from unskew.config import Config
from unskew.counts.components import Components, principal_components
from unskew.counts.data.matrix import with_data
from unskew.counts.data.scale import LogCounts
from unskew.counts.data.splits import Zeros

COMPONENTS = 64


class CountsSettings(Config):
    """The settings that every method for counts has."""

    genes: int | None = Field(None, ge=1)
    """Model only this many of the most variable genes, and leave the rest raw. By default, all."""
    zeros: Zeros | None = None
    """By default `measured`, except where an experiment hides non-zero entries."""
    threshold: float = Field(0, ge=0)
    """Estimates below about this are drawn toward zero, which understates scarce genes."""


@dataclass(frozen=True, eq=False)
class CountsProblem:
    """The scaled training matrix, and whether its zeros are measurements or missing values."""

    cells: LogCounts
    zeros: Zeros
    seed: int
    device: torch.device

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.values.shape

    @property
    def n_values(self) -> int:
        return self.cells.values.nnz

    @property
    def size(self) -> str:
        return "{:,} cells and {:,} genes".format(*self.shape)

    @property
    def entries(self) -> int:
        """The number of values in the loss."""
        if self.zeros == "missing":
            return self.cells.values.nnz
        return self.shape[0] * self.shape[1]

    @cached_property
    def gene_means(self) -> np.ndarray:
        """Each gene's mean over its observed values."""
        values = self.cells.values
        n_cells, n_genes = self.shape
        sums = np.bincount(values.indices, values.data, n_genes)
        if self.zeros == "missing":
            counts = np.bincount(values.indices, minlength=n_genes)
        else:
            counts = np.full(n_genes, n_cells)
        return (sums / np.maximum(counts, 1)).astype(np.float32)

    @cached_property
    def components(self) -> Components:
        """The first principal components. A missing value counts as its gene's mean."""
        values = self.cells.values
        centre = self.gene_means
        if self.zeros == "missing":
            values = with_data(values, values.data - centre[values.indices])
            centre = np.zeros_like(centre)
        return principal_components(values, centre, self.cells.precisions, COMPONENTS, self.seed)
