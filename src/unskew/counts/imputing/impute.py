"""`unskew impute --counts`: from a file of counts to a file with imputed values."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import sparse

from unskew.core.model import record_of
from unskew.counts.data.matrix import Counts, distinct
from unskew.counts.imputing import writing
from unskew.counts.imputing.annotations import Annotations, batches_of
from unskew.counts.imputing.imputed import LazyMatrix
from unskew.counts.imputing.latent import latent_space
from unskew.counts.model import NOT_FOR_TESTING, RULES, CountsModel
from unskew.counts.readers.account import account
from unskew.counts.readers.apart import Apart
from unskew.counts.readers.counts_file import CountsSource, counts_of, open_grid
from unskew.counts.readers.grid import Grid, SheetLayout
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
    """A summary of the result. With no `out`, the result itself is in it, as `imputed`.

    It is a frame for a table, a sparse matrix for a bare one, and otherwise an AnnData.
    """
    form = _format(Path(out), source) if out else None
    grid = open_grid(source, layer)
    apart = Apart.of(grid, counts_of(grid, cells))
    counts = apart.counts
    logger.info("%s", " ".join(account(counts).lines[:3]))
    annotated = form == ".h5ad" if form else grid.cells is not None
    kept = _genes_of_x(grid) if annotated else slice(None)
    layout = _layout(grid, counts)
    if form == ".parquet" and pd.Index(layout.header or []).has_duplicates:
        raise DataError(
            f"Names repeat in {grid.origin}, which Parquet forbids. Write .h5ad or .csv."
        )
    if batch and not annotated:
        raise ConfigError("--batch acts on the latent space, which only an .h5ad holds. Write one.")
    batches = batches_of(grid, counts, batch) if batch else None
    imputed = LazyMatrix(counts, model_for(counts), progress)
    summary = _summary(imputed, form, _free_layer(grid) if annotated else None)
    added = None
    if annotated:
        latent = latent_space(imputed.model.blend, imputed.cells, batches)
        modelled = apart.among_all(imputed.modelled)[kept]
        added = Annotations(summary["layer"].removeprefix(_LAYER), latent, modelled)
        summary |= added.keys
        summary["sentence"] += f" obsm[{added.keys['obsm']!r}] has a latent space for neighbours"
        summary["sentence"] += f", less the effect of {batch!r}." if batch else "."
    _announce(summary, Path(out) if out else None)

    def blocks() -> Iterator[sparse.csr_array]:
        cells_in_rows = (annotated and not grid.layer) or counts.origin.cells == "rows"
        found = apart.put_back(imputed.blocks(cells_in_rows), cells_in_rows, as_zeros=annotated)
        return found if isinstance(kept, slice) else (block[:, kept] for block in found)

    if not out:
        result = _in_memory(source, grid, apart.whole, blocks(), summary)
        if added:
            added.add_to(result)
        return summary | {"imputed": result}
    with staged(Path(out)) as draft:
        if added:
            writing.start_h5ad(draft, source, grid, apart.whole)
            writing.add_layer(draft, blocks(), summary)
            added.write(draft)
        elif form == ".parquet":
            writing.write_parquet(draft, writing.frames(blocks(), layout), layout, summary)
        else:
            separator, layout = (
                writing.SEPARATORS[form or ""],
                layout.guarded() if guard else layout,
            )
            writing.write_text(draft, writing.frames(blocks(), layout), layout, separator)
    return summary | {"file": str(out)}


def _format(out: Path, source: CountsSource) -> str:
    suffix = Path(out.stem).suffix.lower() if out.suffix in _COMPRESSED else out.suffix.lower()
    if suffix not in (writing.SEPARATORS if out.suffix in _COMPRESSED else _FORMATS):
        raise ConfigError(f"Cannot write counts as {out.name}. End it in {', '.join(_FORMATS)}.")
    if out.is_dir():
        raise DataError(f"{out} is a folder, so it is left as it is. Name a file.")
    # An AnnData in backed mode reads its file as it goes.
    check_writable(out, inputs=[source, getattr(source, "filename", None)])
    return suffix


def _free_layer(grid: Grid) -> str:
    names = (f"{_LAYER}_{number}" if number > 1 else _LAYER for number in count(1))
    return next(name for name in names if name not in (grid.layer, *grid.other_layers))


def _genes_of_x(grid: Grid) -> Any:
    """A layer has the genes of `X`, and `raw` may have more."""
    if grid.genes_of_x is None or list(grid.genes_of_x) == list(grid.columns or ()):
        return slice(None)
    places = distinct(pd.Index(grid.columns)).get_indexer(distinct(pd.Index(grid.genes_of_x)))
    if places.min() < 0:
        raise DataError(f"raw of {grid.origin} lacks genes of X, so no layer fits. Write a table.")
    return places


def _layout(grid: Grid, counts: Counts) -> SheetLayout:
    if grid.layout:
        return grid.layout
    if grid.rows is None:
        return SheetLayout(None, pd.DataFrame(index=range(grid.values.shape[0])), [])
    title = "cell" if counts.origin.cells == "rows" else "gene"
    return SheetLayout(grid.columns, pd.DataFrame({0: grid.rows}), [title])


def _summary(imputed: LazyMatrix, form: str | None, layer: str | None) -> dict[str, Any]:
    counts, model = imputed.counts, imputed.model
    notes = [*record_of(model).notes, NOT_FOR_TESTING]
    values = len(counts) * len(counts.genes)
    sizes = {".h5ad": 8 * (imputed.entries + counts.values.nnz), ".parquet": 6 * imputed.entries}
    return {
        "sentence": f"{imputed.modelled.sum():,} of {len(counts.genes):,} genes in {len(counts):,} "
        f"cells are imputed, by {model.method}, and the rest pass through. "
        f"{f'The new layer is {layer!r}. ' if layer else ''}Its scale is {model.scale.sentence}. "
        f"{RULES[model.zeros]} {' '.join(notes)}",
        "method": model.method,
        "cells": len(counts),
        "genes": len(counts.genes),
        "cells_in": counts.origin.cells,
        "scale": model.scale.sentence,
        "zeros": RULES[model.zeros],
        "modelled_genes": list(counts.genes[imputed.modelled]),
        "empty_cells": list(counts.cells[imputed.cells.empty]),
        "empty_genes": list(counts.genes[counts.cells_per_gene == 0]),
        "bytes": sizes.get(form or ".h5ad", 4 * values + 6 * imputed.entries),
        "notes": notes,
    } | ({"layer": layer} if layer else {})


def _announce(summary: dict[str, Any], out: Path | None) -> None:
    size = f"about {summary['bytes'] / 1e6:,.1f} MB"
    logger.info("The result takes %s, uncompressed. Its scale is %s.", size, summary["scale"])
    if cells := summary["empty_cells"]:
        logger.warning(
            "%d cells have no modelled gene, and are not imputed: %s", len(cells), _some(cells)
        )
    if genes := summary["empty_genes"]:
        logger.warning(
            "%d genes are in no cell, and are not learned from: %s", len(genes), _some(genes)
        )
    folder = out and next(folder for folder in out.absolute().parents if folder.exists())
    if folder and (free := shutil.disk_usage(folder).free) < summary["bytes"]:
        logger.warning(
            "%s has only %.0f MB free. Lower genes if writing fails.", folder, free / 1e6
        )


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else ".")


def _in_memory(
    source: CountsSource,
    grid: Grid,
    counts: Counts,
    blocks: Iterator[sparse.csr_array],
    summary: dict[str, Any],
) -> Any:
    if "layer" in summary:
        data = writing.as_anndata(source, grid, counts)
        data.layers[summary["layer"]] = sparse.csr_matrix(sparse.vstack(list(blocks), "csr"))
        data.uns.setdefault(writing.KEY, {})[summary["layer"]] = dict(summary)
        return data
    if not grid.layout:
        return sparse.vstack(list(blocks), "csr")
    frame = pd.concat(writing.frames(blocks, grid.layout), ignore_index=True)
    frame = writing.indexed(frame, grid.layout)
    if isinstance(source, pd.DataFrame):
        frame.index, frame.columns = source.index, source.columns
    frame.attrs[writing.KEY] = dict(summary)
    return frame
