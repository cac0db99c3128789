"""`unskew impute --counts`: from a file of counts to a file with imputed values."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import Counts, make_unique
from unskew.counts.data.scale import variable_genes
from unskew.counts.imputing import writing
from unskew.counts.imputing.annotations import LAYER, Annotations, batches_of
from unskew.counts.imputing.imputed import LazyMatrix
from unskew.counts.imputing.size import OutputSize
from unskew.counts.imputing.summary import summarise, warn_of_empty
from unskew.counts.latent import latent_space
from unskew.counts.likeness import require_like_cells
from unskew.counts.model import CountsModel
from unskew.counts.readers.account import account
from unskew.counts.readers.counts_file import CountsSource, counts_of, open_matrix
from unskew.counts.readers.feature_filter import FeatureFilter
from unskew.counts.readers.raw_matrix import RawMatrix, SheetLayout
from unskew.errors import ConfigError, DataError
from unskew.files import check_writable, staged
from unskew.progress import Progress, silent

logger = logging.getLogger(__name__)

_COMPRESSED = ".gz", ".bz2", ".zst"
_FORMATS = ".h5ad", ".parquet", *writing.SEPARATORS


@dataclass(frozen=True)
class Fitting:
    """A model that is still to be fitted, on the counts that it will impute."""

    fit: Callable[[Counts], CountsModel]
    genes: int | None = None
    """The most genes that it will model."""


def impute_counts(
    source: CountsSource,
    out: str | os.PathLike[str] | None,
    model: CountsModel | Fitting,
    layer: str | None = None,
    cells: str | None = None,
    progress: Progress = silent,
    batch: str | None = None,
    guard: bool = True,
) -> dict[str, Any]:
    """Impute counts, write them to `out`, and return a summary.

    With no `out`, the result is in the summary as `imputed`. It is a frame for a table, a sparse
    matrix for a bare one, and otherwise an AnnData.
    """
    path = None
    suffix = None
    if out:
        path = Path(out)
        suffix = _check_output(path, source)

    raw, features, modelled = _read(source, model, layer, cells)
    counts = features.counts
    logger.info("%s", " ".join(account(counts).lines[:3]))

    # Whatever can be refused is refused here, before the model is fitted.
    if suffix:
        is_anndata = suffix == ".h5ad"
    else:
        is_anndata = raw.cells is not None
    layer_name = None
    layer_genes: np.ndarray | slice = slice(None)
    if is_anndata:
        layer_name = _unused_layer_name(raw)
        layer_genes = _genes_of_x(raw)
    layout = _layout(raw, counts)
    if suffix == ".parquet" and pd.Index(layout.header or []).has_duplicates:
        raise DataError(
            f"Names repeat in {raw.origin}, which Parquet forbids. Write .h5ad or .csv."
        )
    if batch and not is_anndata:
        raise ConfigError("--batch acts on the latent space, which only an .h5ad holds. Write one.")
    batches = None
    if batch:
        batches = batches_of(raw, counts, batch)

    is_written = features.genes_among(layer_genes)
    size = OutputSize.of(counts, modelled, is_written, suffix, is_anndata)
    size.announce()
    if path and path.suffix not in _COMPRESSED:  # a compressed file's size is not known
        size.require_room(path)

    if isinstance(model, Fitting):
        imputed = LazyMatrix(counts, model.fit(counts), progress)
    else:
        imputed = LazyMatrix(counts, model, progress)
        require_like_cells(model.blend, model.genes, imputed.cells, counts.origin.file)
    annotations = None
    dense_shape = None
    if layer_name:
        annotations = Annotations(
            layer=layer_name,
            latent=latent_space(counts, batches),
            modelled=features.expand_mask(imputed.modelled)[layer_genes],
        )
        if size.is_dense:
            dense_shape = len(counts), len(annotations.modelled)
    summary = summarise(imputed, is_written, annotations, batch) | {"bytes": size.n_bytes}
    warn_of_empty(summary)

    # A new AnnData has its cells in rows, whichever way the input had them.
    cells_in_rows = (is_anndata and not raw.layer) or counts.origin.cells == "rows"
    blocks = features.put_back(imputed.blocks(cells_in_rows), cells_in_rows, as_zeros=is_anndata)
    if not isinstance(layer_genes, slice):
        blocks = (block[:, layer_genes] for block in blocks)

    if path is None:
        result = _in_memory(source, raw, features.full, blocks, dense_shape, summary)
        if annotations:
            annotations.add_to(result)
        return summary | {"imputed": result}

    with staged(path) as draft:
        if annotations:
            writing.start_h5ad(draft, source, raw, features.full)
            writing.add_layer(draft, blocks, dense_shape, summary)
            annotations.write(draft)
        elif suffix == ".parquet":
            writing.write_parquet(draft, writing.frames(blocks, layout), layout, summary)
        else:
            assert suffix
            if guard:
                layout = layout.guarded()
            separator = writing.SEPARATORS[suffix]
            writing.write_text(draft, writing.frames(blocks, layout), layout, separator)
    return summary | {"file": str(out)}


def _read(
    source: CountsSource, model: CountsModel | Fitting, layer: str | None, cells: str | None
) -> tuple[RawMatrix, FeatureFilter, np.ndarray]:
    """Read the counts, and find the positions of the genes that will be modelled."""
    if isinstance(model, Fitting):
        raw = open_matrix(source, layer)
        features = FeatureFilter.of(raw, counts_of(raw, cells))
        return raw, features, variable_genes(features.counts, model.genes)

    raw, cells = model.open(source, layer, cells)
    features = FeatureFilter.of(raw, counts_of(raw, cells, genes=model.genes), model.genes)
    model.check_genes(features.counts, force=False)
    return raw, features, np.flatnonzero(features.counts.gene_keys.isin(model.genes))


def _check_output(out: Path, source: CountsSource) -> str:
    """Refuse a path that cannot be written, and return the suffix that names its format."""
    if out.suffix in _COMPRESSED:
        suffix = Path(out.stem).suffix.lower()
        is_supported = suffix in writing.SEPARATORS
    else:
        suffix = out.suffix.lower()
        is_supported = suffix in _FORMATS
    if not is_supported:
        raise ConfigError(f"Cannot write counts as {out.name}. End it in {', '.join(_FORMATS)}.")
    if out.is_dir():
        raise DataError(f"{out} is a folder, so it is left as it is. Name a file.")
    # An AnnData in backed mode reads its file as it goes.
    check_writable(out, inputs=[source, getattr(source, "filename", None)])
    return suffix


def _unused_layer_name(raw: RawMatrix) -> str:
    name = LAYER
    number = 1
    while name == raw.layer or name in raw.other_layers:
        number += 1
        name = f"{LAYER}_{number}"
    return name


def _genes_of_x(raw: RawMatrix) -> np.ndarray | slice:
    """Select the columns that a new layer holds: the genes of `X`, where `raw` may have more."""
    if raw.genes_of_x is None or list(raw.genes_of_x) == list(raw.columns or ()):
        return slice(None)
    columns = make_unique(pd.Index(raw.columns)).get_indexer(make_unique(pd.Index(raw.genes_of_x)))
    if columns.min() < 0:
        raise DataError(f"raw of {raw.origin} lacks genes of X, so no layer fits. Write a table.")
    return columns


def _layout(raw: RawMatrix, counts: Counts) -> SheetLayout:
    """Return the input's layout if it was a table, and otherwise a plain one."""
    if raw.layout:
        return raw.layout
    if raw.rows is None:
        return SheetLayout(None, pd.DataFrame(index=range(raw.values.shape[0])), [])
    title = "cell" if counts.origin.cells == "rows" else "gene"
    return SheetLayout(raw.columns, pd.DataFrame({0: raw.rows}), [title])


def _in_memory(
    source: CountsSource,
    raw: RawMatrix,
    counts: Counts,
    blocks: Iterator[np.ndarray],
    dense_shape: tuple[int, int] | None,
    summary: dict[str, Any],
) -> Any:
    if "layer" in summary:
        data = writing.as_anndata(source, raw, counts)
        data.layers[summary["layer"]] = writing.stacked(blocks, dense_shape)
        data.uns.setdefault(writing.KEY, {})[summary["layer"]] = dict(summary)
        return data
    if not raw.layout:
        return sparse.csr_array(writing.stacked(blocks, None))
    frame = pd.concat(writing.frames(blocks, raw.layout), ignore_index=True)
    frame = writing.indexed(frame, raw.layout)
    if isinstance(source, pd.DataFrame):
        frame.index = source.index
        frame.columns = source.columns
    frame.attrs[writing.KEY] = dict(summary)
    return frame
