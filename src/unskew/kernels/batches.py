"""Rows of a sparse matrix as padded batches, which is the shape that a GPU multiplies fastest."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

_INITIAL_FLOATS_PER_BATCH = 1 << 27
# A batch's longest row is at most this many times its shortest, plus a few entries.
_MAX_PADDING_RATIO = 1.5
_FREE_PADDING = 4

BatchFunction: TypeAlias = Callable[[Tensor, Tensor, Tensor], None]
"""Takes the rows (n,), their entries' positions (n, length), and a mask of the real ones."""


class PaddedBatches:
    """A CSR matrix on a device, with row pointers `starts` and column indices `others`."""

    def __init__(self, starts: np.ndarray, others: np.ndarray, device: torch.device) -> None:
        counts = np.diff(starts)
        order = np.argsort(counts, kind="stable")
        self.starts = torch.tensor(starts, device=device)
        self.counts = torch.tensor(counts, device=device)
        self.others = torch.tensor(others, device=device)
        self._rows_by_length = torch.tensor(order, device=device)
        self._lengths = counts[order].clip(min=1)
        self._floats_per_batch = _INITIAL_FLOATS_PER_BATCH

    def for_each_batch(
        self, work: BatchFunction, floats_per_entry: int, floats_per_row: int
    ) -> None:
        """Call `work` on batches of rows of similar length.

        If memory runs out, the batch is retried at half the size, and later ones stay that small.
        """
        lengths = self._lengths
        start = 0
        while start < len(lengths):
            max_length = _MAX_PADDING_RATIO * lengths[start] + _FREE_PADDING
            stop = int(np.searchsorted(lengths, max_length, "right"))
            row_floats = lengths[stop - 1] * floats_per_entry + floats_per_row
            stop = min(stop, start + max(1, self._floats_per_batch // row_floats))
            try:
                self._run_batch(work, start, stop)
                start = stop
            except torch.OutOfMemoryError:
                if stop == start + 1:
                    raise
                self._floats_per_batch = (stop - start) * row_floats // 2

    def row_sums(self, values: Tensor) -> Tensor:
        """Add up each row's values, in double precision and in the same order in every run."""
        # On a GPU, `cumsum` and `index_add_` add floats in an order that varies.
        sums = torch.segment_reduce(values.double(), "sum", offsets=self.starts, unsafe=True)
        return sums.to(values.dtype)

    def _run_batch(self, work: BatchFunction, start: int, stop: int) -> None:
        rows = self._rows_by_length[start:stop]
        # Padding points at entry 0, so a matrix with no entries can have none.
        length = self._lengths[stop - 1] if len(self.others) else 0
        slots = torch.arange(length, device=rows.device)
        mask = slots < self.counts[rows, None]
        work(rows, (self.starts[rows, None] + slots) * mask, mask)
