"""The size of an imputed matrix, which is known before any model is fitted."""

import logging
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from unskew.counts.data.matrix import Counts
from unskew.errors import DataError

logger = logging.getLogger(__name__)

_LARGEST_SPARSE_LAYER = 2e9
"""In bytes. A larger layer is dense, if that takes less."""


@dataclass(frozen=True)
class OutputSize:
    """The bytes of a result in which no estimate is zero, and the form of its layer."""

    n_bytes: int
    is_dense: bool = False

    @classmethod
    def of(
        cls,
        counts: Counts,
        modelled: np.ndarray,
        is_written: np.ndarray,
        suffix: str | None,
        is_anndata: bool,
    ) -> Self:
        """`modelled` are the positions of the genes to impute, and `suffix` is any file's."""
        modelled = modelled[is_written[modelled]]
        n_values = len(counts) * int(is_written.sum())
        n_raw = counts.cells_per_gene[is_written].sum() - counts.cells_per_gene[modelled].sum()
        n_non_zero = int(n_raw) + len(counts) * len(modelled)
        sparse_bytes = 8 * n_non_zero  # a value and an index
        if is_anndata:
            input_bytes = 8 * counts.values.nnz
            if sparse_bytes > max(_LARGEST_SPARSE_LAYER, 4 * n_values):
                return cls(input_bytes + 4 * n_values, is_dense=True)
            return cls(input_bytes + sparse_bytes)
        if suffix is None:
            return cls(sparse_bytes)
        if suffix == ".parquet":
            return cls(6 * n_non_zero)
        # In text a zero takes 4 characters, and any other value about 8 more.
        return cls(4 * n_values + 8 * n_non_zero)

    def announce(self) -> None:
        logger.info("The result takes about %s, uncompressed.", _in_units(self.n_bytes))

    def require_room(self, out: Path) -> None:
        folder = next(parent for parent in out.absolute().parents if parent.exists())
        free = shutil.disk_usage(folder).free
        if free < self.n_bytes:
            raise DataError(
                f"{out.name} would take about {_in_units(self.n_bytes)}, and {folder} has "
                f"{_in_units(free)} free. Write to another disk, or give --set genes=2000."
            )


def _in_units(n_bytes: int) -> str:
    if n_bytes >= 1e9:
        return f"{n_bytes / 1e9:,.1f} GB"
    return f"{n_bytes / 1e6:,.1f} MB"
