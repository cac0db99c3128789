"""Which entries of a matrix are observed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Pattern:
    """The positions of a sparse matrix, row by row (CSR). A position may repeat.

    Values are kept apart, in this order, so that a measured zero is an entry like any other.
    """

    shape: tuple[int, int]
    starts: Tensor
    """Row r owns entries starts[r] to starts[r + 1]."""
    cols: Tensor

    @classmethod
    def of(
        cls, rows: ArrayLike, cols: ArrayLike, shape: tuple[int, int], device: torch.device
    ) -> tuple["Pattern", np.ndarray]:
        """The pattern of these positions, and the order that puts their values in line with it."""
        rows, cols = np.asarray(rows), np.asarray(cols)
        _, by_col = _group(cols, shape[1])
        starts, by_row = _group(rows[by_col], shape[0])
        order = by_col[by_row]
        sorted_cols = cols[order].astype(np.int32, copy=False)
        on_device = (torch.from_numpy(part).to(device) for part in (starts, sorted_cols))
        return cls(shape, *on_device), order

    def __len__(self) -> int:
        return len(self.cols)

    def block(self, rows: slice) -> tuple["Pattern", slice]:
        """A run of rows as a pattern of its own, and which of the entries it holds."""
        starts = self.starts[rows.start : rows.stop + 1]
        entries = slice(int(starts[0]), int(starts[-1]))
        shape = len(starts) - 1, self.shape[1]
        return Pattern(shape, starts - entries.start, self.cols[entries]), entries

    def subset(self, entries: Tensor) -> "Pattern":
        """The pattern of some of the entries, given in ascending order."""
        return Pattern(self.shape, torch.searchsorted(entries, self.starts), self.cols[entries])

    @property
    def device(self) -> torch.device:
        return self.cols.device

    @cached_property
    def counts(self) -> Tensor:
        """The number of entries in each row."""
        return self.starts.diff()

    @cached_property
    def rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.counts.int(), output_size=len(self))

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The same entries column by column, and where each of them lies in this pattern."""
        starts, by_col = _group(self.cols.cpu().numpy(), self.shape[1])
        order = torch.from_numpy(by_col).to(self.device)
        shape = self.shape[1], self.shape[0]
        return Pattern(shape, torch.from_numpy(starts).to(self.device), self.rows[order]), order


@dataclass(frozen=True, eq=False)
class Entries:
    """A pattern with its values."""

    pattern: Pattern
    values: Tensor

    def block(self, rows: slice) -> "Entries":
        pattern, entries = self.pattern.block(rows)
        return Entries(pattern, self.values[entries])


def _group(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort, by way of SciPy: where each key starts, and the sorting order.

    SciPy also checks the keys' range, which the compiled kernels rely on.
    """
    positions = np.arange(len(keys), dtype=np.int32)
    entries = np.ones(len(keys), dtype=np.bool_), (keys, positions)
    grouped = sparse.coo_array(entries, shape=(n_keys, len(keys))).tocsr()
    return grouped.indptr.astype(np.int64), grouped.indices.astype(np.int32, copy=False)
