"""Refuse to impute cells that are unlike those that a model was fitted on."""

import numpy as np
import pandas as pd

from unskew.counts.blend import BlendedCoders
from unskew.counts.data.scale import LogCounts
from unskew.errors import DataError

_SAMPLED_CELLS = 500
_FEWEST_CELLS = 10
_LARGE_SHIFT = 0.5
"""In log2 units."""
_STANDARD_ERRORS = 5
_FEWEST_GENES = 3


def require_like_cells(blend: BlendedCoders, genes: pd.Index, cells: LogCounts, file: str) -> None:
    """Denoising keeps each gene's mean. A model of other types paints their genes on instead."""
    rows = np.flatnonzero(~cells.empty)
    if blend.keeps_non_zeros or len(rows) < _FEWEST_CELLS:  # filling zeros raises every mean
        return
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLED_CELLS])
    sample = cells.take_cells(rows)
    observed = sample.values.toarray()
    changes = blend(sample) - observed

    shifts = changes.mean(0)
    errors = changes.std(0) / np.sqrt(len(rows))
    is_moved = np.abs(shifts) > np.maximum(_LARGE_SHIFT, _STANDARD_ERRORS * errors)
    if is_moved.sum() < _FEWEST_GENES:
        return
    worst = np.argmax(np.abs(shifts) * is_moved)
    before = observed[:, worst].mean()
    raise DataError(
        f"The cells of {file} are unlike those that the model was fitted on. It would move the "
        f"means of {is_moved.sum():,} genes, such as {genes[worst]} from {before:.2f} to "
        f"{before + shifts[worst]:.2f}. Fit a model on these cells: `unskew impute` does, without "
        "--model."
    )
