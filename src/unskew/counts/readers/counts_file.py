"""Read `Counts` from any supported source, and decide its orientation and its kind of values."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import KINDS, Axis, Counts, Origin, kind_of
from unskew.counts.readers import anndata_file, blocks, tenx
from unskew.counts.readers.feature_filter import FeatureFilter
from unskew.counts.readers.raw_matrix import RawMatrix, orientation
from unskew.errors import ConfigError, DataError, suggest
from unskew.io.file import File, as_file
from unskew.io.formats import UNREADABLE, as_frame, is_parquet
from unskew.io.remote import address_of, fetch_address

logger = logging.getLogger(__name__)

CountsSource: TypeAlias = Any
"""A path, a pandas frame, a SciPy or NumPy matrix, or an AnnData."""

_TYPE_HEADERS = r"cell.?types?", r".*(cell.?type|labels?|annotation)", r"leiden|louvain|.*clusters?"
"""Patterns for the annotation that holds the cells' types, the most telling first."""


def open_matrix(
    source: CountsSource, layer: str | None = None, default_layer: str | None = None
) -> RawMatrix:
    """Read a matrix as its file has it: `layer`, or `default_layer` if it is there, or else X."""
    layer_choices = [default_layer or "X", "X"]
    if layer:
        layer_choices = [layer]
    raw = _open_source(source, layer_choices)
    if layer and not raw.layer:
        raise ConfigError(f"{raw.origin} is {raw.form}, which has no layers. Leave out --layer.")
    _check_values(raw)

    if raw.other_layers and not layer and not default_layer:
        kind = kind_of(raw.values)
        if kind != "counts":
            logger.warning("X of %s holds %s. %s", raw.origin, KINDS[kind], _raw_counts_hint(raw))
    return raw


def counts_of(
    raw: RawMatrix, cells: str | None, types: str | None = None, genes: Collection[str] = ()
) -> Counts:
    """Put the cells in rows. `genes` are known names of genes, which help to orient the matrix.

    The result may share its values with `raw`, and change them.
    """
    if cells not in (None, "rows", "columns"):
        raise ConfigError(f"Cells are in rows or columns, not in {cells!r}. Correct --cells.")
    axis, reason = orientation(raw, cast(Axis | None, cells), genes)
    if axis == "rows":
        values = sparse.csr_array(raw.values, dtype=np.float32)
        cell_names = raw.rows
        gene_names = raw.columns
    else:
        values = sparse.csr_array(raw.values.T, dtype=np.float32)
        cell_names = raw.columns
        gene_names = raw.rows
    values.sum_duplicates()
    values.eliminate_zeros()
    if not values.nnz:
        raise DataError(f"{raw.origin} has no value above zero. Check the file, and --layer.")

    return Counts(
        values=values,
        cells=_names_or_numbers(cell_names, values.shape[0]),
        genes=_names_or_numbers(gene_names, values.shape[1]),
        kind=kind_of(values),
        types=_cell_types(raw.annotations.get(axis, pd.DataFrame()), types, raw.origin),
        origin=Origin(raw.origin, raw.form, raw.layer, axis, reason),
    )


def genes_of(
    raw: RawMatrix, cells: str | None, types: str | None = None, genes: Collection[str] = ()
) -> Counts:
    """Like `counts_of`, but drop the features that are not genes."""
    return FeatureFilter.of(raw, counts_of(raw, cells, types, genes), genes).counts


def read_counts(source: CountsSource, layer: str | None = None, cells: str | None = None) -> Counts:
    """Read a source with all of its features."""
    return counts_of(open_matrix(source, layer), cells)


def _names_or_numbers(names: Sequence[str] | None, size: int) -> pd.Index:
    if names is None:
        names = [str(number) for number in range(1, size + 1)]
    return pd.Index(names, dtype=object)


def _open_source(source: CountsSource, layers: Sequence[str]) -> RawMatrix:
    is_record_array = isinstance(source, np.ndarray) and source.dtype.names
    if is_record_array or isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__"):
        return blocks.read_frame(as_frame(source))
    if (sparse.issparse(source) or isinstance(source, np.ndarray)) and source.ndim == 2:
        values = sparse.csr_array(source, dtype=np.float32, copy=True)
        return RawMatrix("The matrix", "a matrix without names", values)
    if hasattr(source, "obs_names"):
        return anndata_file.read_anndata(source, layers)
    if not isinstance(source, str | os.PathLike):
        raise DataError(
            f"A {type(source).__name__} is not a count matrix. Give a path, a frame, a "
            "two-dimensional matrix or an AnnData."
        )
    file = as_file(source)
    if address := address_of(file):
        file = replace(file, path=fetch_address(address))
    path = Path(file)
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    try:
        return _open_file(file, layers)
    except (*UNREADABLE, KeyError) as error:
        raise DataError(
            f"Cannot read {path}: {str(error).rstrip('.')[:300]}. Give a whole .h5ad, 10x folder "
            "or .h5, or a matrix as CSV or Parquet."
        ) from error


def _open_file(source: File, layers: Sequence[str]) -> RawMatrix:
    path = Path(source)
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if path.is_dir() or ".mtx" in suffixes:
        return tenx.read_folder(path)
    if is_parquet(path):
        return blocks.read_parquet(path)
    if path.suffix.lower() in (".h5mu", ".loom", ".rds"):
        raise ValueError(f"unskew does not read {path.suffix}, so export its RNA counts")
    if path.suffix.lower() not in (".h5ad", ".h5", ".hdf5"):
        return blocks.read_rows(source)
    import h5py

    with h5py.File(path) as file:
        if "obs" in file:
            return anndata_file.read_h5ad(path, file, layers)
        return tenx.read_h5(path, file)


def _check_values(raw: RawMatrix) -> None:
    data = raw.values.data
    if not np.isfinite(data).all():
        entries = sparse.coo_array(raw.values)
        first = np.argmin(np.isfinite(entries.data))
        row = _name_position(raw.rows, entries.row[first])
        column = _name_position(raw.columns, entries.col[first])
        raise DataError(
            f"{raw.origin}, row {row}, column {column}: expected a plain number, and 0 for a gene "
            f"that was not detected. Correct such values ({np.sum(~np.isfinite(data)):,} in all)."
        )
    if data.min(initial=0) < 0:
        where = raw.origin
        if raw.layer:
            where = f"{raw.layer} of {raw.origin}"
        raise DataError(
            f"{where} has negative values, so it is scaled and holds no counts. "
            + _raw_counts_hint(raw)
        )


def _name_position(names: Sequence[str] | None, position: int) -> str:
    if names is None:
        return str(position + 1)
    return repr(names[position])


def _raw_counts_hint(raw: RawMatrix) -> str:
    if not raw.other_layers:
        return "Give the raw counts: as a file of their own, or in an .h5ad with --layer."
    likely = sorted(raw.other_layers, key=lambda name: "count" not in name.lower())
    return f"For raw counts, give {' or '.join(f'--layer {name}' for name in likely)}."


def _cell_types(annotations: pd.DataFrame, name: str | None, origin: str) -> pd.Categorical | None:
    """Return the annotation `name`, or else the first whose header suggests cell types."""
    headers = [str(header) for header in annotations.columns]
    if name and name not in headers:
        raise ConfigError(f"The cells of {origin} have no {name!r}. {suggest(name, headers)}")
    if not name:
        name = _likely_type_header(headers)
    if name is None:
        return None
    return pd.Categorical(annotations.iloc[:, headers.index(name)].astype(str))


def _likely_type_header(headers: list[str]) -> str | None:
    for pattern in _TYPE_HEADERS:
        for header in headers:
            if re.fullmatch(pattern, header, re.I):
                return header
    return None
