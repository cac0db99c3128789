"""Rows of a sparse matrix as padded batches, which is the shape that a GPU multiplies fastest."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

_FLOATS = 1 << 27
"""In one batch, at first."""
_MOST_PADDING = 1.5

Batched: TypeAlias = Callable[[Tensor, Tensor, Tensor], None]
"""Takes some rows, rows × the places of their entries, and whether each place is a real one."""


class Batches:
    """Row r owns entries starts[r] to starts[r + 1], whose columns are `others`."""

    def __init__(self, starts: np.ndarray, others: np.ndarray, device: torch.device) -> None:
        counts = np.diff(starts)
        order = np.argsort(counts, kind="stable")
        self._lengths, self._floats = counts[order].clip(1), _FLOATS
        self._order, self.starts, self.counts, self.others = (
            torch.tensor(array, device=device) for array in (order, starts, counts, others)
        )

    def work_through(self, work: Batched, floats_per_entry: int, floats_per_row: int) -> None:
        """Rows of like length go together. Batches shrink for good if memory runs out."""
        lengths, done = self._lengths, 0
        while done < len(lengths):
            end = int(np.searchsorted(lengths, _MOST_PADDING * lengths[done] + 4, "right"))
            per_row = lengths[end - 1] * floats_per_entry + floats_per_row
            end = min(end, done + max(1, self._floats // per_row))
            try:
                rows = self._order[done:end]
                steps = torch.arange(lengths[end - 1] * bool(len(self.others)), device=rows.device)
                real = steps < self.counts[rows, None]
                work(rows, (self.starts[rows, None] + steps) * real, real)
                done = end
            except torch.OutOfMemoryError:
                if end == done + 1:
                    raise
                self._floats = (end - done) * per_row // 2
