import json
import logging
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from scipy import sparse

import unskew
from support.cells import cells, fit, logs
from unskew.counts.imputing import imputed, size
from unskew.counts.imputing.impute import Fitting, impute_counts
from unskew.errors import ConfigError, DataError

FRAME = cells(30, 24)
FRAME.loc["cell7"] = 0
FRAME["gene20"] = 0
MISSING = Fitting(lambda counts: fit(counts, zeros="missing"))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(imputed, "BLOCK", 200)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    return fit(FRAME, genes=15)


@pytest.fixture(scope="module")
def expected(model):
    """The modelled genes' estimates, and the others on the same scale."""
    return logs(FRAME).assign(**model.predict(FRAME).set_index(FRAME.index)[model.genes])


def same(found, expected):
    assert list(found.index) == list(expected.index)
    assert list(found.columns) == list(expected.columns)
    return np.allclose(found, expected, atol=1e-4)


def annotated():
    types = pd.DataFrame({"type": ["a", "b"] * 15}, FRAME.index)
    parts = {"obsm": {"umap": np.ones((30, 2))}, "uns": {"study": "made"}}
    layers = {"counts": sparse.csr_matrix(FRAME), "imputed": np.ones(FRAME.shape)}
    return anndata.AnnData(-FRAME.to_numpy(), types, FRAME.T[[]], layers=layers, **parts)


@pytest.mark.parametrize("out", ["out.csv", "out.tsv.gz", "out.parquet", None])
@pytest.mark.parametrize(
    "turn", [lambda frame: frame, lambda frame: frame.T], ids=["cells", "genes"]
)
def test_a_table_keeps_its_orientation_names_and_other_columns(out, turn, model, expected):
    table = turn(FRAME).rename_axis("name")
    table.insert(2, "note", "kept")
    facts = impute_counts(table, out, model)
    if out is None:
        found = facts["imputed"]
    elif out == "out.parquet":
        found = pd.read_parquet(out)
        assert json.loads(parquet.read_schema(out).metadata[b"unskew"])["scale"] == facts["scale"]
    else:
        found = pd.read_csv(out, index_col="name", sep="\t" if "tsv" in out else ",")
    assert found.iloc[:, 2].equals(table["note"])
    assert same(found.drop(columns="note"), turn(expected))
    assert (facts["empty_cells"], facts["empty_genes"]) == (["cell7"], ["gene20"])


def test_a_header_that_is_one_field_short_stays_so(model, tmp_path):
    FRAME.T.to_csv("in.csv", index_label=False)
    impute_counts("in.csv", "out.csv", model)
    assert (tmp_path / "out.csv").read_text().startswith("cell0,cell1,")


@pytest.mark.parametrize("given", ["file", "object", "object, returned"])
def test_anndata_gains_a_layer_and_loses_nothing(given, model, expected, caplog):
    caplog.set_level(logging.INFO)
    (data := annotated()).write_h5ad("in.h5ad")
    out = None if given == "object, returned" else "out.h5ad"
    facts = impute_counts(data if "object" in given else "in.h5ad", out, model, "counts")
    found = anndata.read_h5ad(out) if out else facts["imputed"]
    assert same(found.to_df("imputed_2"), expected)
    assert found.uns["unskew"]["imputed_2"]["scale"].startswith("log2(1 + x)")
    for layer in None, "counts", "imputed":
        assert found.to_df(layer).equals(data.to_df(layer))
    assert found.obs.equals(data.obs)
    assert (found.uns["study"], sorted(found.obsm)) == ("made", ["X_unskew_2", "umap"])
    assert set(found.var.query("unskew_modelled_2").index) == set(model.genes)
    assert (list(data.uns), set(data.layers) - {None}) == (["study"], {"counts", "imputed"})
    assert "The result takes about" in caplog.text


def test_raw_with_more_genes_gives_a_layer_for_the_genes_of_x(model, expected):
    data = anndata.AnnData(FRAME)
    data.raw = data
    data[:, ["gene9", "gene2"]].copy().write_h5ad("in.h5ad")
    impute_counts("in.h5ad", "out.h5ad", model, "raw")
    assert same(anndata.read_h5ad("out.h5ad").to_df("imputed"), expected[["gene9", "gene2"]])


def test_a_table_of_genes_becomes_anndata_with_cells_in_rows(model, expected):
    impute_counts(FRAME.T, "out.h5ad", model)
    found = anndata.read_h5ad("out.h5ad")
    assert same(found.to_df(), FRAME)
    assert same(found.to_df("imputed"), expected)


def test_a_bare_matrix_of_logarithms_is_not_logged_again():
    values = logs(FRAME).to_numpy().T
    facts = impute_counts(values, None, MISSING, cells="columns")
    assert np.allclose(facts["imputed"].toarray()[values > 0], values[values > 0])


def test_repeated_gene_names_stay_apart():
    frame = FRAME.rename(columns={"gene12": "gene0"})
    found = impute_counts(frame, None, MISSING)["imputed"]
    assert np.allclose(found.to_numpy()[FRAME > 0], logs(FRAME).to_numpy()[FRAME > 0], atol=1e-4)


def test_a_bad_destination_is_refused_before_fitting():
    FRAME.to_csv("in.csv")
    with pytest.raises(ConfigError, match="h5ad"):
        impute_counts("in.csv", "out.xlsx", Fitting(pytest.fail))
    with pytest.raises(DataError, match="would change"):
        impute_counts("in.csv", "./in.csv", Fitting(pytest.fail))


@pytest.mark.parametrize("out", ["out.h5ad", "out.csv", "out.parquet"])
def test_an_interrupted_write_leaves_the_old_file(out, model, tmp_path):
    def interrupt(label, done, total):
        if done == total:
            raise KeyboardInterrupt

    (tmp_path / out).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        impute_counts(FRAME, out, model, progress=interrupt)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_commands_check_fit_predict_audit_and_impute(command, expected):
    annotated().write_h5ad("in.h5ad")
    FRAME.T.to_csv("in.csv")
    given = "in.h5ad --counts --layer counts"
    quick = f"{given} --method low-rank --set genes=15 --set rank=4 --set iterations=3"
    assert "--layer counts" in command("check in.h5ad --counts", 2).stderr
    assert "30 cells in rows" in command(f"check {given}").stdout
    assert "log2(1 + x)" in command(f"impute {quick} --set penalty=10 --out out.csv").stdout
    assert same(pd.read_csv("out.csv", index_col="cell"), expected)
    command(f"fit {quick} --out model")
    command("predict model in.csv --out scores.csv")
    assert pd.read_csv("scores.csv").shape == (30, 17)
    assert json.loads(command("audit model in.csv --json").stdout)["drift"]["high"] < 0


def test_by_default_no_gene_stays_raw_however_many_there_are():
    frame = cells(60, 2500)
    result = unskew.impute(frame, counts=True)
    unchanged = np.isclose(result.values, logs(frame), atol=1e-3).all(0)
    assert not unchanged.any()
    assert "all 2,500 detected genes" in result.facts["sentence"]
    assert result.facts["sentence"].startswith("Imputing beats not imputing")


def test_an_h5ad_needs_no_flag_to_be_imputed(command):
    anndata.AnnData(FRAME).write_h5ad("in.h5ad")
    command("impute in.h5ad --out out.h5ad")
    assert anndata.read_h5ad("out.h5ad").uns["unskew"]["imputed"]["method"] == "auto"


def test_genes_that_stay_raw_are_counted(model):
    assert "lacks 8 more, which stay raw" in impute_counts(FRAME, None, model)["sentence"]


@pytest.mark.parametrize("out", ["out.h5ad", "out.csv", "out.parquet"])
def test_the_size_is_stated_before_the_fit_and_is_about_right(out, caplog, tmp_path):
    def after_the_size(counts):
        assert "The result takes about" in caplog.text
        return fit(counts, "pca")

    caplog.set_level(logging.INFO)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(imputed, "BLOCK", 10**6)
        facts = impute_counts(cells(1000, 100), out, Fitting(after_the_size))
    assert (tmp_path / out).stat().st_size == pytest.approx(facts["bytes"], rel=0.3)


@pytest.mark.parametrize("out", ["out.h5ad", "out.csv", "new/out.parquet"])
def test_a_full_disk_is_refused_before_the_fit(out, monkeypatch, tmp_path):
    monkeypatch.setattr(size.shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    with pytest.raises(DataError, match=r"would take about .* free\. Write to another disk"):
        impute_counts(FRAME, out, Fitting(lambda counts: pytest.fail("it was fitted")))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("out", ["out.h5ad", None])
def test_a_large_layer_is_dense_with_the_same_values(out, model, expected, monkeypatch):
    monkeypatch.setattr(size, "_LARGEST_SPARSE_LAYER", 100)
    facts = impute_counts(anndata.AnnData(FRAME), out, model)
    found = anndata.read_h5ad(out) if out else facts["imputed"]
    assert isinstance(found.layers["imputed"], np.ndarray)
    assert same(found.to_df("imputed"), expected)


def test_a_saved_model_imputes_new_cells_from_the_layer_that_it_learned(command):
    annotated().write_h5ad("in.h5ad")
    annotated()[::-2, ::-1].copy().write_h5ad("new.h5ad")
    annotated()[:, :18].copy().write_h5ad("fewer.h5ad")
    command("fit in.h5ad --counts --layer counts --out model")
    command("impute new.h5ad --model model --out out.h5ad")
    expected = unskew.load("model").predict("new.h5ad").set_index("cell").drop(columns="fallback")
    assert same(anndata.read_h5ad("out.h5ad").to_df("imputed_2")[expected.columns], expected)

    assert "lacks 5 of" in command("impute fewer.h5ad --model model --out o.h5ad", 2).stderr
    refused = command("impute new.h5ad --model model --method pca --out o.h5ad", 2)
    assert "fitted already" in refused.stderr
