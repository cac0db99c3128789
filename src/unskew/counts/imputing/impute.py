"""`unskew impute --counts`: from a file of counts to a file with imputed values."""

import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import Counts, make_unique
from unskew.counts.imputing import writing
from unskew.counts.imputing.annotations import Annotations, batches_of
from unskew.counts.imputing.imputed import LazyMatrix
from unskew.counts.imputing.latent import latent_space
from unskew.counts.imputing.summary import announce, summarise
from unskew.counts.model import CountsModel
from unskew.counts.readers.account import account
from unskew.counts.readers.counts_file import CountsSource, counts_of, open_matrix
from unskew.counts.readers.feature_filter import FeatureFilter
from unskew.counts.readers.raw_matrix import RawMatrix, SheetLayout
from unskew.errors import ConfigError, DataError
from unskew.files import check_writable, staged
from unskew.progress import Progress, silent

logger = logging.getLogger(__name__)

_LAYER = "imputed"
_COMPRESSED = ".gz", ".bz2", ".zst"
_FORMATS = ".h5ad", ".parquet", *writing.SEPARATORS


def impute_counts(
    source: CountsSource,
    out: str | os.PathLike[str] | None,
    model_for: Callable[[Counts], CountsModel],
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

    raw = open_matrix(source, layer)
    features = FeatureFilter.of(raw, counts_of(raw, cells))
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

    imputed = LazyMatrix(counts, model_for(counts), progress)
    summary = summarise(imputed, suffix, layer_name)
    annotations = None
    if layer_name:
        annotations = Annotations(
            suffix=layer_name.removeprefix(_LAYER),
            latent=latent_space(imputed.model.blend, imputed.cells, batches),
            modelled=features.expand_mask(imputed.modelled)[layer_genes],
        )
        summary |= annotations.keys
        summary["sentence"] += _describe_latent_space(annotations, batch)
    announce(summary, path)

    # A new AnnData has its cells in rows, whichever way the input had them.
    cells_in_rows = (is_anndata and not raw.layer) or counts.origin.cells == "rows"
    blocks = features.put_back(imputed.blocks(cells_in_rows), cells_in_rows, as_zeros=is_anndata)
    if not isinstance(layer_genes, slice):
        blocks = (block[:, layer_genes] for block in blocks)

    if path is None:
        result = _in_memory(source, raw, features.full, blocks, summary)
        if annotations:
            annotations.add_to(result)
        return summary | {"imputed": result}

    with staged(path) as draft:
        if annotations:
            writing.start_h5ad(draft, source, raw, features.full)
            writing.add_layer(draft, blocks, summary)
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
    name = _LAYER
    number = 1
    while name == raw.layer or name in raw.other_layers:
        number += 1
        name = f"{_LAYER}_{number}"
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


def _describe_latent_space(annotations: Annotations, batch: str | None) -> str:
    sentence = f" obsm[{annotations.keys['obsm']!r}] has a latent space for neighbours"
    if batch:
        sentence += f", less the effect of {batch!r}"
    return f"{sentence}."


def _in_memory(
    source: CountsSource,
    raw: RawMatrix,
    counts: Counts,
    blocks: Iterator[sparse.csr_array],
    summary: dict[str, Any],
) -> Any:
    if "layer" in summary:
        data = writing.as_anndata(source, raw, counts)
        data.layers[summary["layer"]] = sparse.csr_matrix(sparse.vstack(list(blocks), "csr"))
        data.uns.setdefault(writing.KEY, {})[summary["layer"]] = dict(summary)
        return data
    if not raw.layout:
        return sparse.vstack(list(blocks), "csr")
    frame = pd.concat(writing.frames(blocks, raw.layout), ignore_index=True)
    frame = writing.indexed(frame, raw.layout)
    if isinstance(source, pd.DataFrame):
        frame.index = source.index
        frame.columns = source.columns
    frame.attrs[writing.KEY] = dict(summary)
    return frame
