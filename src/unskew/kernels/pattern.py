"""The sparsity pattern of a matrix: which of its entries are observed."""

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
    """Row r has entries starts[r] to starts[r + 1]."""
    cols: Tensor
    """The column of each entry, as int32."""

    @classmethod
    def of(
        cls, rows: ArrayLike, cols: ArrayLike, shape: tuple[int, int], device: torch.device
    ) -> tuple["Pattern", np.ndarray]:
        """Return the pattern of these positions, and the order that aligns their values with it."""
        rows = np.asarray(rows)
        cols = np.asarray(cols)

        # A stable sort by column and then by row, so that each row's columns ascend.
        _, by_col = _counting_sort(cols, shape[1])
        starts, by_row = _counting_sort(rows[by_col], shape[0])
        order = by_col[by_row]

        sorted_cols = cols[order].astype(np.int32, copy=False)
        pattern = cls(
            shape=shape,
            starts=torch.from_numpy(starts).to(device),
            cols=torch.from_numpy(sorted_cols).to(device),
        )
        return pattern, order

    def __len__(self) -> int:
        return len(self.cols)

    def block(self, rows: slice) -> tuple["Pattern", slice]:
        """Return the pattern of a range of rows, and the range of entries that it holds."""
        starts = self.starts[rows.start : rows.stop + 1]
        entries = slice(int(starts[0]), int(starts[-1]))
        shape = len(starts) - 1, self.shape[1]
        return Pattern(shape, starts - entries.start, self.cols[entries]), entries

    def subset(self, entries: Tensor) -> "Pattern":
        """Return the pattern of the entries at these positions, which must ascend."""
        return Pattern(self.shape, torch.searchsorted(entries, self.starts), self.cols[entries])

    @property
    def device(self) -> torch.device:
        """The device that holds the pattern."""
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
        """The transposed pattern, and the position in this pattern of each of its entries."""
        starts, by_col = _counting_sort(self.cols.cpu().numpy(), self.shape[1])
        order = torch.from_numpy(by_col).to(self.device)
        shape = self.shape[1], self.shape[0]
        return Pattern(shape, torch.from_numpy(starts).to(self.device), self.rows[order]), order


@dataclass(frozen=True, eq=False)
class Entries:
    """A sparse matrix: a pattern, and a value for each of its entries."""

    pattern: Pattern
    values: Tensor

    def block(self, rows: slice) -> "Entries":
        """Return a range of rows as a matrix of its own."""
        pattern, entries = self.pattern.block(rows)
        return Entries(pattern, self.values[entries])


def _counting_sort(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort stably, by SciPy's conversion to CSR. Return where each key starts, and the order.

    SciPy also checks the keys' range, which the compiled kernels rely on.
    """
    positions = np.arange(len(keys), dtype=np.int32)
    entries = np.ones(len(keys), dtype=np.bool_), (keys, positions)
    grouped = sparse.coo_array(entries, shape=(n_keys, len(keys))).tocsr()
    return grouped.indptr.astype(np.int64), grouped.indices.astype(np.int32, copy=False)
