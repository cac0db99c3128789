"""Write imputed values in the form of their input, a block at a time."""

import csv
import json
import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from unskew.counts.data.matrix import Axis, Counts
from unskew.counts.readers.anndata_file import is_current, load_whole
from unskew.counts.readers.counts_file import CountsSource
from unskew.counts.readers.raw_matrix import RawMatrix, SheetLayout

KEY = "unskew"
"""Where a result's summary goes, in an AnnData's `uns` and in Parquet's metadata."""
SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def frames(blocks: Iterable[np.ndarray], layout: SheetLayout) -> Iterator[pd.DataFrame]:
    """Yield each block as a frame, with the input's other columns back in their places."""
    start = 0
    for block in blocks:
        frame = pd.DataFrame(block, columns=layout.header)
        labels = layout.labels.iloc[start : start + len(frame)]
        start += len(frame)
        for number, (position, column) in enumerate(labels.items()):
            title = f"name {number + 1}"
            if layout.titles:
                title = layout.titles[number]
            frame.insert(position, title, column.array, allow_duplicates=True)
        yield frame


def indexed(frame: pd.DataFrame, layout: SheetLayout) -> pd.DataFrame:
    """Make the first column the index again, if it was one in the input."""
    if not layout.indexed:
        return frame
    return frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0]).rename(layout.titles[0] or None))


def write_text(
    path: Path, parts: Iterable[pd.DataFrame], layout: SheetLayout, separator: str
) -> None:
    with pa.output_stream(path) as stream:  # compressed if the name says so
        for number, frame in enumerate(parts):
            if not number and layout.header is not None:
                header = pd.DataFrame([frame.columns[int(layout.short) :]])
                stream.write(_text(header, separator))
            stream.write(_text(frame, separator))


def _text(frame: pd.DataFrame, separator: str) -> bytes:
    options = {"header": False, "index": False, "quoting": csv.QUOTE_MINIMAL}
    return frame.to_csv(sep=separator, lineterminator="\n", **options).encode()


def write_parquet(
    path: Path, parts: Iterable[pd.DataFrame], layout: SheetLayout, summary: Mapping[str, Any]
) -> None:
    named = (indexed(frame, layout).rename(columns=str) for frame in parts)
    tables = (pa.Table.from_pandas(frame, preserve_index=layout.indexed) for frame in named)
    first = next(tables)
    schema = first.schema.with_metadata(first.schema.metadata | {KEY: json.dumps(summary)})
    with parquet.ParquetWriter(path, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def as_anndata(source: CountsSource, raw: RawMatrix, counts: Counts) -> Any:
    """Return a copy of an AnnData, or a new one with cells in rows and the counts in `X`."""
    import anndata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about repeated names, which are the user's to keep
        if hasattr(source, "obs_names"):
            return source.to_memory(copy=True)
        if raw.layer:
            return load_whole(Path(source))
        obs = _annotations(raw, counts.origin.cells, counts.cells)
        var = _annotations(raw, counts.origin.genes, counts.genes)
        return anndata.AnnData(sparse.csr_matrix(counts.values), obs, var)


def _annotations(raw: RawMatrix, axis: Axis, names: pd.Index) -> pd.DataFrame:
    if axis in raw.annotations:
        return raw.annotations[axis].set_axis(names)
    return pd.DataFrame(index=names)


def start_h5ad(path: Path, source: CountsSource, raw: RawMatrix, counts: Counts) -> None:
    """Write the input as an .h5ad. A current one is copied byte for byte, so nothing can change."""
    import h5py

    if raw.layer and not hasattr(source, "obs_names"):
        with h5py.File(source) as file:
            current = is_current(file)
        if current:
            shutil.copyfile(source, path)
            return
    as_anndata(source, raw, counts).write_h5ad(path, convert_strings_to_categoricals=False)


def stacked(blocks: Iterable[np.ndarray], dense_shape: tuple[int, int] | None) -> Any:
    """Join the blocks in memory: into an array of that shape, or else into a sparse matrix."""
    if dense_shape is None:
        return sparse.vstack([sparse.csr_matrix(block) for block in blocks], "csr")
    values = np.empty(dense_shape, np.float32)
    _fill(values, blocks)
    return values


def add_layer(
    path: Path,
    blocks: Iterable[np.ndarray],
    dense_shape: tuple[int, int] | None,
    summary: Mapping[str, Any],
) -> None:
    """Append the blocks to an .h5ad as a new layer, and put the summary in `uns`."""
    import h5py
    from anndata.io import sparse_dataset, write_elem

    with h5py.File(path, "r+") as file:
        for parent, group in ("/", "layers"), ("/", "uns"), ("uns", KEY):  # a key may hold no "/"
            if group not in file[parent]:
                write_elem(file[parent], group, {})
        write_elem(file["uns"][KEY], summary["layer"], dict(summary))

        layers = file["layers"]
        name = summary["layer"]
        if dense_shape:
            layer = layers.create_dataset(name, dense_shape, np.float32)
            layer.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
            _fill(layer, blocks)
            return
        for block in map(sparse.csr_matrix, blocks):
            if name in layers:
                sparse_dataset(layers[name]).append(block)
            else:
                wide = {"indptr_dtype": np.int64}  # a layer may pass 2**31 values
                write_elem(layers, name, block, dataset_kwargs=wide)


def _fill(array: Any, blocks: Iterable[np.ndarray]) -> None:
    start = 0
    for block in blocks:
        array[start : start + len(block)] = block
        start += len(block)
