"""What every method of imputing counts learns from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from pydantic import Field

from unskew.config import Config
from unskew.counts.data.scale import Logs
from unskew.counts.data.splits import Zeros


class CountsSettings(Config):
    genes: int = Field(2000, ge=1)
    """How many genes to model."""
    zeros: Zeros | None = None
    """By default `measured`, except where an experiment hides non-zero entries."""


@dataclass(frozen=True, eq=False)
class CountsProblem:
    cells: Logs
    zeros: Zeros
    seed: int
    device: torch.device

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells.values.shape

    @property
    def size(self) -> str:
        return "{:,} cells and {:,} genes".format(*self.shape)

    @property
    def entries(self) -> int:
        """How many values the loss is about."""
        return self.cells.values.nnz if self.zeros == "missing" else self.shape[0] * self.shape[1]

    @cached_property
    def gene_means(self) -> np.ndarray:
        values, (cells, genes) = self.cells.values, self.shape
        sums = np.bincount(values.indices, values.data, genes)
        seen = np.bincount(values.indices, minlength=genes) if self.zeros == "missing" else cells
        return (sums / np.maximum(seen, 1)).astype(np.float32)
