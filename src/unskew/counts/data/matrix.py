"""A matrix of cells by genes. Only non-zero values are stored, whatever the file did."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.io.stored import Tables

ValueKind: TypeAlias = Literal["counts", "normalised", "logged"]
Axis: TypeAlias = Literal["rows", "columns"]

KINDS: dict[ValueKind, str] = {
    "counts": "whole counts",
    "normalised": "normalised or estimated counts",
    "logged": "logarithms",
}
BLOCK = 1 << 22
"""The most values that any step works on at once."""
_LARGEST_LOGARITHM = 25


@dataclass(frozen=True)
class Origin:
    file: str = "The matrix"
    format: str = "a matrix"
    layer: str | None = None
    cells: Axis = "rows"
    because: str = "as given"
    """How the orientation is known."""


@dataclass(frozen=True, eq=False)
class Counts:
    values: sparse.csr_array
    """32-bit floats, with sorted indices and no stored zeros."""
    cells: pd.Index
    genes: pd.Index
    kind: ValueKind
    types: pd.Categorical | None = None
    """Each cell's type, where the data has them. Only diagnostics use it."""
    origin: Origin = field(default_factory=Origin)

    task: ClassVar[str] = "counts"

    def __len__(self) -> int:
        return len(self.cells)

    def of_cells(self, cells: np.ndarray) -> Self:
        types = None if self.types is None else self.types[cells]
        return replace(self, values=self.values[cells], cells=self.cells[cells], types=types)

    @cached_property
    def depths(self) -> np.ndarray:
        """Each cell's library size."""
        return row_sums(self.values)

    @property
    def detected(self) -> np.ndarray:
        """How many genes each cell has."""
        return np.diff(self.values.indptr)

    @cached_property
    def cells_per_gene(self) -> np.ndarray:
        blocks = (self.values[rows].indices for rows in runs(self.values))
        return np.sum([np.bincount(genes, minlength=len(self.genes)) for genes in blocks], axis=0)

    @cached_property
    def gene_keys(self) -> pd.Index:
        return distinct(self.genes)

    @cached_property
    def digest(self) -> str:
        content = sha256("\n".join([self.kind, *self.cells, *self.genes]).encode())
        content.update(self.values.indptr.astype(np.int64).data)
        content.update(self.values.indices.astype(np.int32, copy=False).data)
        content.update(self.values.data.data)
        return content.hexdigest()[:32]

    def census(self) -> dict[str, int]:
        return {"cells": len(self), "genes": len(self.genes), "non-zero values": self.values.nnz}

    def stored(self) -> Tables:
        cells = pd.DataFrame({"cell": self.cells})
        return {"holds": "counts", "kind": self.kind, "origin": asdict(self.origin)}, {
            "cells": cells if self.types is None else cells.assign(type=self.types),
            "genes": pd.DataFrame({"gene": self.genes}),
            "values": entries_of(self.values),
        }

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        cells, genes = tables["cells"], tables["genes"]
        return cls(
            matrix_of(tables["values"], (len(cells), len(genes))),
            pd.Index(cells["cell"].to_numpy()),
            pd.Index(genes["gene"].to_numpy()),
            metadata["kind"],
            pd.Categorical(cells["type"]) if "type" in cells else None,
            Origin(**metadata["origin"]),
        )


def kind_of(values: sparse.csr_array) -> ValueKind:
    """Small fractions are logarithms, unless every cell adds up to the same total."""
    data = values.data
    if all((part == part.round()).all() for part in np.array_split(data, 1 + len(data) // BLOCK)):
        return "counts"
    totals = row_sums(values)
    level = len(totals) > 1 and np.allclose(totals[totals > 0], totals.max(), rtol=1e-3)
    return "normalised" if level or data.max() > _LARGEST_LOGARITHM else "logged"


def runs(values: sparse.csr_array) -> Iterator[slice]:
    """Runs of rows that hold about a block of stored values each."""
    rows = values.shape[0]
    return slices(rows, BLOCK * rows // max(values.nnz, 1))


def slices(total: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def row_sums(values: sparse.csr_array) -> np.ndarray:
    return np.concatenate([values[rows].astype(np.float64).sum(1) for rows in runs(values)])


def by_entry(values: sparse.csr_array, by_row: np.ndarray) -> np.ndarray:
    return np.repeat(by_row.astype(np.float32), np.diff(values.indptr))


def with_data(values: sparse.csr_array, data: np.ndarray) -> sparse.csr_array:
    """Other values in the same places. The two matrices share their indices."""
    return sparse.csr_array((data, values.indices, values.indptr), shape=values.shape)


def distinct(names: pd.Index) -> pd.Index:
    """Gene symbols repeat in many references. The second `TBCE` is matched as `TBCE#2`."""
    seen, keys = Counter[str](), []
    for name in names:
        seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return pd.Index(keys, dtype=object)


def entries_of(values: sparse.csr_array) -> pd.DataFrame:
    entries = values.tocoo()
    return pd.DataFrame({"cell": entries.row, "gene": entries.col, "value": entries.data})


def matrix_of(entries: pd.DataFrame, shape: tuple[int, int]) -> sparse.csr_array:
    cells, genes, values = (entries[name].to_numpy() for name in ("cell", "gene", "value"))
    return sparse.csr_array((values, (cells, genes)), shape=shape)
