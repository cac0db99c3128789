"""AnnData, in memory or as .h5ad. Of a file, only the matrix that is asked for is read."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.readers.grid import Grid
from unskew.errors import DataError, suggest


def is_current(file: Any) -> bool:
    """Whether an open .h5ad has the layout that anndata has written since version 0.8."""
    return "encoding-type" in file.attrs


def load_whole(path: Path) -> Any:
    import anndata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old layouts and repeated names, which are handled
        return anndata.read_h5ad(path)


def read_h5ad(path: Path, file: Any, wanted: Sequence[str]) -> Grid:
    from anndata.io import read_elem

    if not is_current(file):
        return read_anndata(load_whole(path), wanted, str(path), "AnnData in an older layout")
    places = {"X": "X", **{name: f"layers/{name}" for name in file.get("layers", ())}}
    places.setdefault("raw", "raw/X")
    places = {name: place for name, place in places.items() if place in file}

    def load(name: str) -> tuple[sparse.sparray, pd.DataFrame]:
        stored = file[places[name]]
        genes = read_elem(file["raw/var" if places[name] == "raw/X" else "var"])
        return _sparse(stored if hasattr(stored, "shape") else read_elem(stored)), genes

    return _grid(
        str(path),
        "AnnData",
        read_elem(file["obs"]),
        read_elem(file["var"]),
        list(places),
        wanted,
        load,
    )


def read_anndata(
    data: Any, wanted: Sequence[str], origin: str = "The AnnData", form: str = "AnnData"
) -> Grid:
    data = data.to_memory() if data.isbacked else data
    matrices: dict[Any, Any] = {"X": data.X, **data.layers}
    matrices.pop(None, None)  # since anndata 0.13, X is also the layer None
    found = {name: (matrix, data.var) for name, matrix in matrices.items()}
    if data.raw is not None:
        found.setdefault("raw", (data.raw.X, data.raw.var))

    def load(name: str) -> tuple[sparse.sparray, pd.DataFrame]:
        return _sparse(found[name][0]).copy(), found[name][1]

    names = [name for name, (matrix, _) in found.items() if matrix is not None]
    return _grid(origin, form, data.obs, data.var, names, wanted, load)


def _sparse(matrix: Any) -> sparse.sparray:
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix, dtype=np.float32)
    blocks = slices(matrix.shape[0], BLOCK // max(1, matrix.shape[1]))
    parts = [sparse.csr_array(np.asarray(matrix[rows], np.float32)) for rows in blocks]
    return sparse.vstack(parts, "csr") if parts else sparse.csr_array(matrix.shape)


def _grid(
    origin: str,
    form: str,
    cells: pd.DataFrame,
    genes_of_x: pd.DataFrame,
    layers: list[str],
    wanted: Sequence[str],
    load: Callable[[str], tuple[sparse.sparray, pd.DataFrame]],
) -> Grid:
    """It reads the first of `wanted` that there is."""
    name = next((name for name in wanted if name in layers), wanted[0])
    if name not in layers:
        raise DataError(f"{origin} has no {name!r}. Give --layer. {suggest(name, layers)}")
    values, genes = load(name)
    return Grid(
        origin,
        form,
        values,
        list(cells.index.astype(str)),
        list(genes.index.astype(str)),
        "rows",
        layer=name,
        other_layers=[other for other in layers if other != name],
        genes_of_x=list(genes_of_x.index.astype(str)),
        annotations={"rows": cells, "columns": genes},
    )
