"""Cell Ranger's output, as a folder or as HDF5, in the layouts before and since version 3."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unskew.counts.readers.raw_matrix import RawMatrix
from unskew.errors import DataError

_FEATURE_COLUMNS = "gene_ids", "name", "feature_types"


def read_folder(path: Path) -> RawMatrix:
    """Read a Matrix Market file, or a folder with one in or below it. GEO prefixes its name."""
    from scipy.io import mmread

    if path.is_file():
        matrices = [path]
    else:
        matrices = sorted(path.rglob("*matrix.mtx*"))
    if len(matrices) != 1:
        examples = "".join(f" {file}" for file in matrices[:4])
        raise DataError(
            f"{path} holds {len(matrices)} files named matrix.mtx.{examples} Give a folder with "
            "one, beside its barcodes.tsv and its features.tsv or genes.tsv."
        )
    (matrix,) = matrices
    values = sparse.coo_array(mmread(matrix), dtype=np.float32)
    barcodes = _read_sibling(matrix, "barcodes")
    features = _read_sibling(matrix, "features", "genes")
    if barcodes is None and features is None and path.is_file():
        return RawMatrix(str(path), "Matrix Market", values)
    if barcodes is None or features is None or (len(features), len(barcodes)) != values.shape:
        raise DataError(
            f"{matrix} needs a barcodes.tsv of {values.shape[1]:,} lines beside it, and a "
            f"features.tsv or genes.tsv of {values.shape[0]:,}. Copy the whole folder again."
        )
    features = features.iloc[:, :3].set_axis(_FEATURE_COLUMNS[: features.shape[1]], axis=1)
    return _raw_matrix(str(path), "a 10x folder", values, features, list(barcodes[0]))


def read_h5(path: Path, file: Any) -> RawMatrix:
    """Read an open HDF5 file that Cell Ranger wrote."""
    groups = [group for group in file.values() if hasattr(group, "keys") and "barcodes" in group]
    if len(groups) != 1:
        raise DataError(
            f"{path} holds {len(groups)} of Cell Ranger's matrices. Give a file with one, or .h5ad."
        )
    (group,) = groups
    names = ["genes", "gene_names"]
    if "features" in group:
        names = ["features/id", "features/name", "features/feature_type"]
    columns = zip(_FEATURE_COLUMNS, names, strict=False)
    features = pd.DataFrame({column: _texts(group[name]) for column, name in columns})
    parts = group["data"].astype(np.float32)[:], group["indices"][:], group["indptr"][:]
    values = sparse.csc_array(parts, shape=tuple(group["shape"]))
    return _raw_matrix(str(path), "10x HDF5", values, features, _texts(group["barcodes"]))


def _texts(dataset: Any) -> list[str]:
    return list(dataset.asstr("utf-8")[:])


def _read_sibling(matrix: Path, *names: str) -> pd.DataFrame | None:
    """Read the first TSV of these names that lies beside the matrix and shares its prefix."""
    prefix = matrix.name.partition("matrix.mtx")[0]
    for name in names:
        for suffix in ".tsv", ".tsv.gz":
            file = matrix.with_name(f"{prefix}{name}{suffix}")
            if file.is_file():
                return pd.read_csv(file, sep="\t", header=None, dtype=str, keep_default_na=False)
    return None


def _raw_matrix(
    origin: str, form: str, values: sparse.sparray, features: pd.DataFrame, barcodes: list[str]
) -> RawMatrix:
    names = list(features["name" if "name" in features else "gene_ids"])
    annotations = features.drop(columns="name", errors="ignore")
    return RawMatrix(
        origin=origin,
        form=form,
        values=values,
        rows=names,
        columns=barcodes,
        cells="columns",
        annotations={"rows": annotations},
    )
