"""From whatever a user gives to `Counts`: which way round it is, and what its values are."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import KINDS, Axis, Counts, Origin, kind_of
from unskew.counts.readers import anndata_file, blocks, tenx
from unskew.counts.readers.apart import Apart
from unskew.counts.readers.grid import Grid, orientation
from unskew.errors import ConfigError, DataError, suggest
from unskew.io.formats import UNREADABLE, as_frame, is_parquet

logger = logging.getLogger(__name__)

CountsSource: TypeAlias = Any
"""A path, a pandas frame, a SciPy or NumPy matrix, or an AnnData."""

_USUAL_TYPES = r"cell.?types?", r".*(cell.?type|labels?|annotation)", r"leiden|louvain|.*clusters?"


def open_grid(source: CountsSource, layer: str | None = None, usual: str | None = None) -> Grid:
    """Without `layer`, the `usual` one is read where there is one, and otherwise X."""
    grid = _opened(source, [layer] if layer else [usual or "X", "X"])
    if layer and not grid.layer:
        raise ConfigError(f"{grid.origin} is {grid.form}, which has no layers. Leave out --layer.")
    _check_values(grid)
    if not (layer or usual) and grid.other_layers and (kind := kind_of(grid.values)) != "counts":
        logger.warning("X of %s holds %s. %s", grid.origin, KINDS[kind], _other_layers(grid))
    return grid


def counts_of(
    grid: Grid, cells: str | None, types: str | None = None, genes: Collection[str] = ()
) -> Counts:
    """`genes` are names known to be those of genes. The grid's values become the result's."""
    given: dict[str | None, Axis | None] = {None: None, "rows": "rows", "columns": "columns"}
    if cells not in given:
        raise ConfigError(f"Cells are in rows or columns, not in {cells!r}. Correct --cells.")
    axis, because = orientation(grid, given[cells], genes)
    values = sparse.csr_array(grid.values if axis == "rows" else grid.values.T, dtype=np.float32)
    values.sum_duplicates()
    values.eliminate_zeros()
    if not values.nnz:
        raise DataError(f"{grid.origin} has no value above zero. Check the file, and --layer.")
    names = (grid.rows, grid.columns) if axis == "rows" else (grid.columns, grid.rows)
    cell_names, gene_names = (
        pd.Index([str(at + 1) for at in range(size)] if known is None else known, dtype=object)
        for known, size in zip(names, values.shape, strict=True)
    )
    origin = Origin(grid.origin, grid.form, grid.layer, axis, because)
    found = _types(grid.annotations.get(axis, pd.DataFrame()), types, grid.origin)
    return Counts(values, cell_names, gene_names, kind_of(values), found, origin)


def genes_of(
    grid: Grid, cells: str | None, types: str | None = None, genes: Collection[str] = ()
) -> Counts:
    """As `counts_of`, without the features that are no genes."""
    return Apart.of(grid, counts_of(grid, cells, types, genes), genes).counts


def _opened(source: CountsSource, layers: Sequence[str]) -> Grid:
    records = isinstance(source, np.ndarray) and source.dtype.names
    if records or isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__"):
        return blocks.read_frame(as_frame(source))
    if (sparse.issparse(source) or isinstance(source, np.ndarray)) and source.ndim == 2:
        values = sparse.csr_array(source, dtype=np.float32, copy=True)
        return Grid("The matrix", "a matrix without names", values)
    if hasattr(source, "obs_names"):
        return anndata_file.read_anndata(source, layers)
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"A {type(source).__name__} is not a count matrix. Give a path, a frame, a "
            "two-dimensional matrix or an AnnData."
        )
    path = Path(source)
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    try:
        return _file(path, layers)
    except (*UNREADABLE, KeyError) as error:
        raise DataError(
            f"Cannot read {path}: {str(error).rstrip('.')[:300]}. Give a whole .h5ad, 10x folder "
            "or .h5, or a matrix as CSV or Parquet."
        ) from error


def _file(path: Path, layers: Sequence[str]) -> Grid:
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if path.is_dir() or ".mtx" in suffixes:
        return tenx.read_folder(path)
    if is_parquet(path):
        return blocks.read_parquet(path)
    if path.suffix.lower() in (".h5mu", ".loom", ".rds"):
        raise ValueError(f"unskew does not read {path.suffix}, so export its RNA counts")
    if path.suffix.lower() not in (".h5ad", ".h5", ".hdf5"):
        return blocks.read_rows(path)
    import h5py

    with h5py.File(path) as file:
        return (
            anndata_file.read_h5ad(path, file, layers)
            if "obs" in file
            else tenx.read_h5(path, file)
        )


def _check_values(grid: Grid) -> None:
    data = grid.values.data
    if not np.isfinite(data).all():
        entries = sparse.coo_array(grid.values)
        at = np.argmin(np.isfinite(entries.data))
        row, column = (
            f"{position + 1}" if names is None else repr(names[position])
            for names, position in ((grid.rows, entries.row[at]), (grid.columns, entries.col[at]))
        )
        raise DataError(
            f"{grid.origin}, row {row}, column {column}: expected a plain number, and 0 for a gene "
            f"that was not detected. Correct such values ({np.sum(~np.isfinite(data)):,} in all)."
        )
    if data.min(initial=0) < 0:
        where = f"{grid.layer} of {grid.origin}" if grid.layer else grid.origin
        raise DataError(
            f"{where} has negative values, so it is scaled and holds no counts. "
            + _other_layers(grid)
        )


def _other_layers(grid: Grid) -> str:
    if not grid.other_layers:
        return "Give the raw counts: as a file of their own, or in an .h5ad with --layer."
    likely = sorted(grid.other_layers, key=lambda name: "count" not in name.lower())
    return f"For raw counts, give {' or '.join(f'--layer {name}' for name in likely)}."


def _types(annotations: pd.DataFrame, name: str | None, origin: str) -> pd.Categorical | None:
    columns = [str(column) for column in annotations.columns]
    if name and name not in columns:
        raise ConfigError(f"The cells of {origin} have no {name!r}. {suggest(name, columns)}")
    usual = (c for pattern in _USUAL_TYPES for c in columns if re.fullmatch(pattern, c, re.I))
    name = name or next(usual, None)
    return pd.Categorical(annotations.iloc[:, columns.index(name)].astype(str)) if name else None


def read_counts(source: CountsSource, layer: str | None = None, cells: str | None = None) -> Counts:
    return counts_of(open_grid(source, layer), cells)
