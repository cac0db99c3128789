"""Cell Ranger's output, as a folder or as HDF5, in the layouts before and since version 3."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.readers.grid import Grid
from unskew.errors import DataError

_FEATURE_COLUMNS = "gene_ids", "name", "feature_types"


def read_folder(path: Path) -> Grid:
    """`path` is a matrix file, or a folder with one in or below it. GEO prefixes their names."""
    from scipy.io import mmread

    found = [path] if path.is_file() else sorted(path.rglob("*matrix.mtx*"))
    if len(found) != 1:
        which = "".join(f" {file}" for file in found[:4])
        raise DataError(
            f"{path} holds {len(found)} files named matrix.mtx.{which} Give a folder with one, "
            "beside its barcodes.tsv and its features.tsv or genes.tsv."
        )
    (matrix,) = found
    values = sparse.coo_array(mmread(matrix), dtype=np.float32)
    barcodes, features = _beside(matrix, "barcodes"), _beside(matrix, "features", "genes")
    if barcodes is None and features is None and path.is_file():
        return Grid(str(path), "Matrix Market", values)
    if barcodes is None or features is None or (len(features), len(barcodes)) != values.shape:
        raise DataError(
            f"{matrix} needs a barcodes.tsv of {values.shape[1]:,} lines beside it, and a "
            f"features.tsv or genes.tsv of {values.shape[0]:,}. Copy the whole folder again."
        )
    features = features.iloc[:, :3].set_axis(_FEATURE_COLUMNS[: features.shape[1]], axis=1)
    return _grid(str(path), "a 10x folder", values, features, list(barcodes[0]))


def read_h5(path: Path, file: Any) -> Grid:
    groups = [group for group in file.values() if hasattr(group, "keys") and "barcodes" in group]
    if len(groups) != 1:
        raise DataError(
            f"{path} holds {len(groups)} of Cell Ranger's matrices. Give a file with one, or .h5ad."
        )
    (group,) = groups
    names = ("genes", "gene_names")
    if "features" in group:
        names = ("features/id", "features/name", "features/feature_type")  # type: ignore[assignment]
    columns = zip(_FEATURE_COLUMNS, names, strict=False)
    features = pd.DataFrame({column: _texts(group[name]) for column, name in columns})
    parts = group["data"].astype(np.float32)[:], group["indices"][:], group["indptr"][:]
    values = sparse.csc_array(parts, shape=tuple(group["shape"]))
    return _grid(str(path), "10x HDF5", values, features, _texts(group["barcodes"]))


def _texts(dataset: Any) -> list[str]:
    return list(dataset.asstr("utf-8")[:])


def _beside(matrix: Path, *names: str) -> pd.DataFrame | None:
    prefix = matrix.name.partition("matrix.mtx")[0]
    files = (matrix.with_name(f"{prefix}{name}.tsv{end}") for name in names for end in ("", ".gz"))
    file = next((file for file in files if file.is_file()), None)
    return file and pd.read_csv(file, sep="\t", header=None, dtype=str, keep_default_na=False)


def _grid(
    origin: str, form: str, values: sparse.sparray, features: pd.DataFrame, barcodes: list[str]
) -> Grid:
    names = list(features["name" if "name" in features else "gene_ids"])
    annotations = features.drop(columns="name", errors="ignore")
    return Grid(origin, form, values, names, barcodes, "columns", annotations={"rows": annotations})
