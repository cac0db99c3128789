"""What counting tools and other assays put among the cells and genes changes no result."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import unskew
from support.cells import cells
from unskew.kinds.readers import read_given

FRAME = cells(12, 14)
GENES = FRAME.T.rename_axis("Geneid")
QUICK = {"counts": True, "method": "gene-mean"}


def beside(**columns):
    return pd.concat([pd.DataFrame(columns, GENES.index), GENES], axis=1)


def among(*names):
    others = pd.DataFrame(9000, pd.Index(names, name="Geneid"), GENES.columns)
    return pd.concat([others[:1], GENES[:5], others[1:-1], GENES[5:], others[1:][-1:]])


TABLES = {
    "featureCounts": beside(Chr=1, Start=range(14), End="30;90", Strand="+;+", Length=700),
    "BioMart": beside(entrezgene_id=range(14), chromosome_name=2, strand=-1, GC=0.4),
    "a total": GENES.assign(Total=GENES.sum(axis=1)),
    "HTSeq": among("__no_feature", "__ambiguous", "__alignment_not_unique"),
    "STAR": among("N_unmapped", "N_noFeature"),
    "spike-ins and antibodies": among("ERCC-00002", "CD3_TotalSeqB", "CD4:SK3|CD4|AHS0032|pAbO"),
    "peaks": among("chr1:100-200", "chr2-5-90"),
    "typed": among("CD3", "CD8").assign(
        feature_type=lambda rows: np.where(
            rows.index.isin(GENES.index), "Gene Expression", "Antibody Capture"
        )
    ),
    "Seurat": FRAME.assign(nCount_RNA=5000, seurat_clusters=3, **{"percent.mt": 2.5}),
    "numbered": GENES.reset_index().rename_axis(None),
}


@pytest.mark.parametrize("name", TABLES)
def test_cells_and_genes_come_out_as_they_do_alone(name, tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.counts.imputing.imputed.BLOCK", 50)
    table = TABLES[name]
    path = tmp_path / "counts.txt"
    path.write_text(
        '# Program:featureCounts; Command:"featureCounts" "-a"\n' + table.to_csv(sep="\t")
    )
    clean = read_given(FRAME, {"counts": True}).data
    for source in table, path:
        assert read_given(source, {"counts": True}).data.digest == clean.digest
    alone = unskew.impute(FRAME, **QUICK).values
    result = unskew.impute(table, **QUICK).values
    expected = table.astype(object)
    expected.update(
        alone
        if name == "Seurat"
        else alone.T.reset_index(drop=name == "numbered").set_axis(
            table.index if name == "numbered" else GENES.index
        )
    )
    pd.testing.assert_frame_equal(result.astype(object), expected, check_exact=False)


def test_another_assay_keeps_its_place_in_an_anndata_and_leaves_the_layer_empty(tmp_path):
    table = among("CD3", "CD8").T
    kinds = np.where(table.columns.isin(GENES.index), "Gene Expression", "Antibody Capture")
    data = anndata.AnnData(table, var=pd.DataFrame({"feature_types": kinds}, table.columns))
    data.write_h5ad(tmp_path / "in.h5ad")
    unskew.impute(tmp_path / "in.h5ad", out=tmp_path / "out.h5ad", **QUICK)
    result = anndata.read_h5ad(tmp_path / "out.h5ad")
    layer = result.to_df("imputed")
    assert_array_equal(result.X, table)
    assert_array_equal(layer[FRAME.columns], unskew.impute(FRAME, **QUICK).values)
    assert not layer[["CD3", "CD8"]].any(axis=None)
    model = unskew.fit(FRAME, **QUICK)
    assert model.predict(data).equals(model.predict(FRAME))


def test_a_line_without_end_is_refused_in_mid_file(tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.io.delimited._WIDEST_MATRIX_ROW", 500)
    (tmp_path / "counts.csv").write_text(GENES.to_csv() + "x" * 600 + "\n")
    with pytest.raises(unskew.DataError, match="line 16 has over 500"):
        read_given(tmp_path / "counts.csv", {"counts": True})


def test_a_gene_may_be_called_gc():
    assert "GC" in read_given(FRAME.rename(columns={"gene3": "GC"}), {"counts": True}).data.genes


def test_names_that_would_run_as_formulas_are_guarded(command):
    GENES.rename(index={"gene1": "=1+1"}, columns={"cell1": "@SUM(A1)"}).to_csv("in.csv")
    for option, mark in ("", "'"), ("--no-guard", ""):
        command(f"impute in.csv --counts --method gene-mean --out out.csv {option}")
        result = pd.read_csv("out.csv", index_col=0)
        assert (result.index[1], result.columns[1]) == (f"{mark}=1+1", f"{mark}@SUM(A1)")
