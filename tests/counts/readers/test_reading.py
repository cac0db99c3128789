import gzip
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

from support.cells import cells, logs
from unskew.counts.reader import CountsReader
from unskew.counts.readers.account import account
from unskew.counts.readers.counts_file import read_counts
from unskew.counts.readers.studies import STUDIES
from unskew.errors import ConfigError, DataError
from unskew.io import stored
from unskew.kinds.stored import load_data

FRAME = cells(12, 14)


def annotated(values, **parts):
    return anndata.AnnData(values, FRAME[[]], FRAME.T[[]], **parts)


def tenx_folder(path, features="features.tsv.gz"):
    (path := path / "outs").mkdir()
    io.mmwrite(path / "matrix.mtx", sparse.coo_array(FRAME.T))
    pd.Series(FRAME.index).to_csv(path / "barcodes.tsv", header=False, index=False)
    pd.Series(FRAME.columns).to_csv(path / features, header=False, sep="\t")


def tenx_h5(path, names):
    values = sparse.csr_array(FRAME)
    with h5py.File(path, "w") as file:
        for part in "data", "indices", "indptr":
            file[f"matrix/{part}"] = getattr(values, part)
        file["matrix/shape"] = FRAME.T.shape
        file["matrix/barcodes"] = FRAME.index.to_numpy("S")
        for name in names:
            file[f"matrix/{name}"] = FRAME.columns.to_numpy("S")


def titled(path):
    path.write_text("# Counts\nStudy 1" + "," * len(FRAME) + "\n\n" + FRAME.T.to_csv())


FILES = {
    "cells.csv": FRAME.to_csv,
    "genes.csv": FRAME.T.to_csv,
    "genes.tsv.gz": lambda path: FRAME.T.to_csv(path, sep="\t"),
    "genes.csv.zip": FRAME.T.to_csv,
    "short.txt": lambda path: FRAME.T.to_csv(path, sep=" ", index_label=False, quoting=2),
    "commas.csv": lambda path: FRAME.astype(float).to_csv(path, sep=";", decimal=","),
    "wide.txt": lambda path: FRAME.to_csv(path, sep="\t", encoding="utf-16"),
    "titled.csv": titled,
    "padded.csv": lambda path: path.write_text(FRAME.to_csv().replace("\n", ",\n") + ",,,\n"),
    "typed.csv": FRAME.assign(cell_type="T").to_csv,
    "cells.parquet": FRAME.to_parquet,
    "genes.parquet": FRAME.T.reset_index().to_parquet,
    "dense.h5ad": annotated(FRAME.to_numpy()).write_h5ad,
    "csc.h5ad": annotated(sparse.csc_matrix(FRAME)).write_h5ad,
    "new": lambda path: (path.mkdir(), tenx_folder(path)),
    "old": lambda path: (path.mkdir(), tenx_folder(path, "genes.tsv")),
    "new.h5": lambda p: tenx_h5(p, ["features/id", "features/name", "features/feature_type"]),
    "old.h5": lambda path: tenx_h5(path, ["genes", "gene_names"]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_counts(name, tmp_path):
    FILES[name](tmp_path / name)
    counts = read_counts(tmp_path / name)
    assert np.array_equal(counts.values.toarray(), FRAME)
    assert counts.digest == read_counts(FRAME).digest


@pytest.mark.parametrize(("separator", "large"), [(";", "1.234"), (";", "1,234"), ("\t", "12.005")])
def test_a_thousands_separator_is_not_read_as_a_decimal_point(separator, large, tmp_path):
    table = FRAME.astype(str)
    table.iloc[3, 4] = large
    table.to_csv(tmp_path / "counts.txt", sep=separator)
    with pytest.raises(DataError, match="thousands"):
        read_counts(tmp_path / "counts.txt")
    np.log1p(FRAME).round(3).to_csv(tmp_path / "logs.txt", sep=separator)
    assert np.allclose(
        read_counts(tmp_path / "logs.txt").values.max(), np.log1p(FRAME.max().max()), 1e-3
    )


@pytest.mark.parametrize("name", ["genes.tsv.gz", "genes.csv", "cells.parquet", "dense.h5ad"])
def test_a_file_cut_short_is_refused(name, tmp_path):
    FILES[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DataError, match=name):
        read_counts(path)


def test_stored_zeros_change_nothing_and_the_callers_matrix_keeps_them():
    full = sparse.csr_array(FRAME + 1.0, dtype=np.float32)
    full.data -= 1
    assert read_counts(annotated(full)).digest == read_counts(FRAME).digest
    assert read_counts(full, cells="rows").values.nnz == np.count_nonzero(FRAME)
    assert full.nnz == FRAME.size


def test_symbols_and_barcodes_each_show_the_orientation():
    symbols = ["CD3D", "XIST", "Actb", "MT-CO1", "TP53"]
    barcodes = [f"{b * 14}-1" for b in "ACG"]
    values = np.arange(15).reshape(5, 3)
    for frame in pd.DataFrame(values, symbols), pd.DataFrame(values, columns=barcodes):
        assert [read_counts(side).values.shape for side in (frame, frame.T)] == [(3, 5)] * 2
    lines = account(read_counts(pd.DataFrame(values, symbols, barcodes))).lines
    assert "3 cells in columns (by their names), and 5 genes." in lines


def test_an_unclear_orientation_needs_the_option(tmp_path):
    values = np.arange(9).reshape(3, 3)
    np.savetxt(tmp_path / "bare.csv", values, "%d", ",")
    wells = pd.DataFrame(values, ["A1", "B1", "C1"], ["x1", "x2", "x3"])
    backwards = anndata.AnnData(pd.DataFrame(values, FRAME.columns[:3], FRAME.index[:3]))
    for source in tmp_path / "bare.csv", sparse.csr_array(values), wells, backwards:
        with pytest.raises(DataError, match="cells="):
            read_counts(source)
        assert np.array_equal(read_counts(source, cells="columns").values.toarray(), values.T)


def test_scaled_values_point_to_the_layer(tmp_path, caplog):
    data = annotated(logs(FRAME).to_numpy() - 1, layers={"counts": FRAME.to_numpy()})
    data.raw = annotated(logs(FRAME).to_numpy())
    data.write_h5ad(path := tmp_path / "scaled.h5ad")
    for source in path, data:
        with pytest.raises(DataError, match="layer=` counts"):
            read_counts(source)
        with pytest.raises(DataError, match="Did you mean 'counts'"):
            read_counts(source, "count")
        assert [read_counts(source, n).kind for n in ("counts", "raw")] == ["counts", "logged"]
    data.X += 1
    assert read_counts(data).kind == "logged"
    assert "--layer counts" in caplog.text
    with pytest.raises(ConfigError, match="no layers"):
        read_counts(FRAME, "counts")


def test_small_shares_of_one_total_are_not_taken_for_logarithms():
    assert read_counts(FRAME.div(FRAME.sum(axis=1), axis=0)).kind == "normalised"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("cell", ["", "NA", "high", "inf", "-inf"])
def test_a_value_that_is_no_number_is_named(cell, tmp_path):
    frame = FRAME.astype(object)
    frame.loc["cell3", "gene5"] = cell
    frame.to_csv(tmp_path / "counts.csv")
    with pytest.raises(DataError, match="row 'cell3', column 'gene5'"):
        read_counts(tmp_path / "counts.csv")


@pytest.mark.parametrize(
    ("spelling", "count"), [("1,234", None), ("1,234.5", 1234.5), ("1,234,567", 1234567)]
)
def test_a_column_of_grouped_digits_is_not_taken_for_an_annotation(spelling, count, tmp_path):
    FRAME.assign(gene5=spelling).to_csv(tmp_path / "counts.csv")
    if count is None:
        with pytest.raises(DataError, match="column 'gene5'"):
            read_counts(tmp_path / "counts.csv")
    else:
        assert read_counts(tmp_path / "counts.csv").values.max() == count


def test_a_row_of_totals_is_refused():
    with pytest.raises(DataError, match="'Total'"):
        read_counts(pd.concat([FRAME, FRAME.sum().to_frame("Total").T]))


@pytest.mark.parametrize(
    "content",
    [b"", b"gene,a,b\n", b"gene,a\ngene1,0\n", gzip.compress(b"1")],
    ids=["empty", "header", "zeros", "packed"],
)
def test_a_file_without_counts_is_refused(content, tmp_path):
    (tmp_path / "counts.csv").write_bytes(content)
    with pytest.raises(DataError, match=r"counts\.csv"):
        read_counts(tmp_path / "counts.csv", cells="columns")


def test_counts_and_their_types_are_stored(tmp_path):
    FRAME.assign(lineage=["a", "b"] * 6).to_csv(tmp_path / "counts.csv")
    counts = CountsReader().read(tmp_path / "counts.csv", {"types": "lineage"}).data
    stored.write(tmp_path / "kept", counts)
    again = load_data(tmp_path / "kept")
    assert (again.digest, again.origin) == (counts.digest, counts.origin)
    assert list(again.types) == ["a", "b"] * 6


def test_cell_rangers_own_files(mirror):
    for folder, total in ("10x-3.0.0", 41_549), ("10x-1.2.0", 12):
        one, other = map(read_counts, (mirror / "scrna/formats" / folder).iterdir())
        assert (one.digest, one.values.sum()) == (other.digest, total)


def test_older_anndata_layouts(mirror):
    formats = mirror / "scrna/formats"
    assert read_counts(formats / "pbmc_10k_protein_v3.h5ad").values.shape == (200, 16_727)
    counts = read_counts(formats / "10x_pbmc68k_reduced.h5ad", "raw")
    assert (counts.kind, len(counts.types.categories)) == ("logged", 10)


def test_a_study_needs_no_labels(mirror, tmp_path):
    shutil.copy(mirror / "scrna/blakeley/Blakeley_raw_data.csv.gz", tmp_path)
    assert STUDIES[0].read(tmp_path).values.shape == (30, 23_794)
