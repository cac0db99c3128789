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
"""Even in base 2, a larger logarithm would stand for over 30 million reads of one gene."""


@dataclass(frozen=True)
class Origin:
    """Where a matrix was read from, and along which axis its file holds the cells."""

    file: str = "The matrix"
    format: str = "a matrix"
    layer: str | None = None
    cells: Axis = "rows"
    because: str = "as given"
    """How the orientation is known."""

    @property
    def genes(self) -> Axis:
        """The axis of the file that holds the genes."""
        return "columns" if self.cells == "rows" else "rows"


@dataclass(frozen=True, eq=False)
class Counts:
    """A sparse (cells, genes) matrix, with the names of both."""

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

    def take_cells(self, cells: np.ndarray) -> Self:
        types = self.types
        if types is not None:
            types = types[cells]
        return replace(self, values=self.values[cells], cells=self.cells[cells], types=types)

    @cached_property
    def depths(self) -> np.ndarray:
        """Each cell's library size."""
        return row_sums(self.values)

    @property
    def detected(self) -> np.ndarray:
        """The number of genes detected in each cell."""
        return np.diff(self.values.indptr)

    @cached_property
    def cells_per_gene(self) -> np.ndarray:
        blocks = (self.values[rows].indices for rows in row_blocks(self.values))
        return np.sum([np.bincount(genes, minlength=len(self.genes)) for genes in blocks], axis=0)

    @cached_property
    def gene_keys(self) -> pd.Index:
        """The genes' names, made unique."""
        return make_unique(self.genes)

    @cached_property
    def digest(self) -> str:
        content = sha256("\n".join([self.kind, *self.cells, *self.genes]).encode())
        content.update(self.values.indptr.astype(np.int64).data)
        content.update(self.values.indices.astype(np.int32, copy=False).data)
        content.update(self.values.data.data)
        return content.hexdigest()[:32]

    def sizes(self) -> dict[str, int]:
        return {"cells": len(self), "genes": len(self.genes), "non-zero values": self.values.nnz}

    def stored(self) -> Tables:
        cells = pd.DataFrame({"cell": self.cells})
        if self.types is not None:
            cells["type"] = self.types
        metadata = {"holds": "counts", "kind": self.kind, "origin": asdict(self.origin)}
        tables = {
            "cells": cells,
            "genes": pd.DataFrame({"gene": self.genes}),
            "values": entries_of(self.values),
        }
        return metadata, tables

    @classmethod
    def restored(cls, metadata: Mapping[str, Any], tables: dict[str, pd.DataFrame]) -> Self:
        cells = tables["cells"]
        genes = tables["genes"]
        types = None
        if "type" in cells:
            types = pd.Categorical(cells["type"])
        return cls(
            values=matrix_of(tables["values"], (len(cells), len(genes))),
            cells=pd.Index(cells["cell"].to_numpy()),
            genes=pd.Index(genes["gene"].to_numpy()),
            kind=metadata["kind"],
            types=types,
            origin=Origin(**metadata["origin"]),
        )


def kind_of(values: sparse.csr_array) -> ValueKind:
    """Infer what the values are. Small fractions are logarithms, unless cells' totals are equal."""
    data = values.data
    if all((part == part.round()).all() for part in np.array_split(data, 1 + len(data) // BLOCK)):
        return "counts"
    totals = row_sums(values)
    equal_totals = len(totals) > 1 and np.allclose(totals[totals > 0], totals.max(), rtol=1e-3)
    if equal_totals or data.max() > _LARGEST_LOGARITHM:
        return "normalised"
    return "logged"


def row_blocks(values: sparse.csr_array) -> Iterator[slice]:
    """Cut the rows into slices that hold about `BLOCK` stored values each."""
    rows = values.shape[0]
    return slices(rows, BLOCK * rows // max(values.nnz, 1))


def slices(total: int, size: int) -> Iterator[slice]:
    """Cut `range(total)` into slices of `size`, or of 1 if that is less."""
    size = max(size, 1)
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def row_sums(values: sparse.csr_array) -> np.ndarray:
    return np.concatenate([values[rows].astype(np.float64).sum(1) for rows in row_blocks(values)])


def by_entry(values: sparse.csr_array, by_row: np.ndarray) -> np.ndarray:
    """Broadcast a value for each row to the matrix's stored entries."""
    return np.repeat(by_row.astype(np.float32), np.diff(values.indptr))


def with_data(values: sparse.csr_array, data: np.ndarray) -> sparse.csr_array:
    """Return a matrix of the same sparsity pattern with other values. It shares the indices."""
    return sparse.csr_array((data, values.indices, values.indptr), shape=values.shape)


def make_unique(names: pd.Index) -> pd.Index:
    """Number repeated names, as gene symbols often are: the second `TBCE` becomes `TBCE#2`."""
    seen = Counter[str]()
    keys = []
    for name in names:
        seen[name] += 1
        if seen[name] == 1:
            keys.append(name)
        else:
            keys.append(f"{name}#{seen[name]}")
    return pd.Index(keys, dtype=object)


def entries_of(values: sparse.csr_array) -> pd.DataFrame:
    entries = values.tocoo()
    return pd.DataFrame({"cell": entries.row, "gene": entries.col, "value": entries.data})


def matrix_of(entries: pd.DataFrame, shape: tuple[int, int]) -> sparse.csr_array:
    cells, genes, values = (entries[name].to_numpy() for name in ("cell", "gene", "value"))
    return sparse.csr_array((values, (cells, genes)), shape=shape)
