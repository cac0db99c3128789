"""AnnData, in memory or as .h5ad. Of a file, only the matrix that is asked for is read."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.data.matrix import BLOCK, slices
from unskew.counts.readers.raw_matrix import RawMatrix
from unskew.errors import DataError, suggest


def is_current(file: Any) -> bool:
    """Whether an open .h5ad has the layout that anndata has written since version 0.8."""
    return "encoding-type" in file.attrs


def load_whole(path: Path) -> Any:
    import anndata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old layouts and repeated names, which are handled
        return anndata.read_h5ad(path)


def read_h5ad(path: Path, file: Any, layer_choices: Sequence[str]) -> RawMatrix:
    """Read from an open .h5ad the first of `layer_choices` that it has."""
    from anndata.io import read_elem

    if not is_current(file):
        form = "AnnData in an older layout"
        return read_anndata(load_whole(path), layer_choices, str(path), form)
    keys = {"X": "X", **{name: f"layers/{name}" for name in file.get("layers", ())}}
    keys.setdefault("raw", "raw/X")

    def load(name: str) -> tuple[sparse.sparray, pd.DataFrame]:
        genes = read_elem(file["raw/var" if keys[name] == "raw/X" else "var"])
        matrix = file[keys[name]]
        if not hasattr(matrix, "shape"):  # it is sparse; a dense one is read block by block
            matrix = read_elem(matrix)
        return _sparse(matrix), genes

    return _raw_matrix(
        origin=str(path),
        form="AnnData",
        cells=read_elem(file["obs"]),
        genes_of_x=read_elem(file["var"]),
        layers=[name for name, key in keys.items() if key in file],
        layer_choices=layer_choices,
        load=load,
    )


def read_anndata(
    data: Any, layer_choices: Sequence[str], origin: str = "The AnnData", form: str = "AnnData"
) -> RawMatrix:
    """Copy from an AnnData the first of `layer_choices` that it has."""
    if data.isbacked:
        data = data.to_memory()
    matrices: dict[Any, Any] = {"X": data.X, **data.layers}
    matrices.pop(None, None)  # since anndata 0.13, X is also the layer None
    layers = {name: (matrix, data.var) for name, matrix in matrices.items()}
    if data.raw is not None:
        layers.setdefault("raw", (data.raw.X, data.raw.var))

    def load(name: str) -> tuple[sparse.sparray, pd.DataFrame]:
        matrix, genes = layers[name]
        return _sparse(matrix).copy(), genes

    names = [name for name, (matrix, _) in layers.items() if matrix is not None]
    return _raw_matrix(origin, form, data.obs, data.var, names, layer_choices, load)


def _sparse(matrix: Any) -> sparse.sparray:
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix, dtype=np.float32)
    blocks = slices(matrix.shape[0], BLOCK // max(1, matrix.shape[1]))
    parts = [sparse.csr_array(np.asarray(matrix[rows], np.float32)) for rows in blocks]
    if not parts:
        return sparse.csr_array(matrix.shape)
    return sparse.vstack(parts, "csr")


def _raw_matrix(
    origin: str,
    form: str,
    cells: pd.DataFrame,
    genes_of_x: pd.DataFrame,
    layers: list[str],
    layer_choices: Sequence[str],
    load: Callable[[str], tuple[sparse.sparray, pd.DataFrame]],
) -> RawMatrix:
    """Load the first of `layer_choices` that is among the `layers`."""
    name = next((name for name in layer_choices if name in layers), layer_choices[0])
    if name not in layers:
        raise DataError(f"{origin} has no {name!r}. Give --layer. {suggest(name, layers)}")
    values, genes = load(name)
    return RawMatrix(
        origin=origin,
        form=form,
        values=values,
        rows=list(cells.index.astype(str)),
        columns=list(genes.index.astype(str)),
        cells="rows",
        layer=name,
        other_layers=[other for other in layers if other != name],
        genes_of_x=list(genes_of_x.index.astype(str)),
        annotations={"rows": cells, "columns": genes},
    )
