"""A comparison's page is true of the user's file, and of what its model writes."""

import json
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pytest

import unskew
from support.cells import cells, logs, with_rare_type
from support.pages import figures_in, opening, printed_commands
from unskew.counts.readers.counts_file import read_counts
from unskew.counts.task import COUNTS

FRAME, _ = with_rare_type(12)
COMPARE = "compare cells.h5ad --counts --seeds 1 --methods none,neighbours,auto --out results"


@pytest.fixture(autouse=True)
def in_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_no_imputation_and_a_smoother_are_compared_by_default():
    assert {"none", "neighbours", "pca"} < set(COUNTS.plan(read_counts(FRAME))["methods"])


def test_the_page_describes_the_file_and_the_output(command):
    anndata.AnnData(FRAME).write_h5ad("cells.h5ad")
    printed = command(COMPARE).stdout
    page = opening("results/report.html")
    answer = f"Imputing beats not imputing: with {unskew.load('results/model').method},"
    assert answer in page
    assert printed.startswith(answer)
    zeros, n_cells = figures_in(page, "# of the values of your # cells are zero")
    assert (zeros, n_cells) == (round((FRAME == 0).mean(axis=None), 2), len(FRAME))
    assert figures_in(page, "genes, and # counts") == [round(FRAME.sum(axis=1).median())]

    (impute,) = printed_commands("results/report.html")
    assert command(impute).stdout.startswith(answer)
    result = anndata.read_h5ad("denoised.h5ad")
    facts = result.uns["unskew"]["imputed"]
    assert facts["scale"] in page
    assert facts["zeros"] in page
    assert result.to_df().equals(FRAME)
    assert result.to_df("imputed").mean(axis=None) == pytest.approx(
        logs(FRAME).mean(axis=None), rel=0.02
    )


def test_the_stated_gain_is_what_other_molecules_show():
    first = FRAME * 0 + np.random.default_rng(1).binomial(FRAME, 0.5)
    factors = first.sum(axis=1).median() / first.sum(axis=1)
    targets = np.log2(1 + (FRAME - first).mul(factors, axis=0))
    imputed = unskew.impute(first, counts=True).values
    after, before = (((v - targets) ** 2).mean(axis=None) ** 0.5 for v in (imputed, logs(first)))
    sentence = unskew.impute(FRAME, counts=True).facts["sentence"]
    assert figures_in(sentence, "molecules is # lower") == pytest.approx(
        [1 - after / before], abs=0.015
    )


def test_without_counts_the_saved_model_treats_zeros_as_the_compared_one_did(command):
    anndata.AnnData(logs(FRAME)).write_h5ad("cells.h5ad")
    command(COMPARE)
    page = opening("results/report.html")
    assert "Whether imputing beats not imputing is not known" in page
    assert unskew.load("results/model").rule in page


@pytest.mark.parametrize("method", ["auto", "pca"])
def test_a_model_takes_new_cells_of_its_own_types_and_refuses_others(method):
    both = cells(400)
    own_type, other_type = both[::2], both[1::2]
    model = unskew.fit(own_type[:150], counts=True, method=method)
    assert len(unskew.impute(own_type[150:], model=model).values) == 50
    for apply in partial(unskew.impute, model=model), model.predict:
        with pytest.raises(unskew.DataError, match="unlike those that the model was fitted on"):
            apply(other_type)
    assert len(model.predict(other_type, force=True)) == 200

    of_both = unskew.fit(both[:300], counts=True, method=method)
    assert len(unskew.impute(other_type[150:], model=of_both).values) == 50


def test_a_matrix_in_text_is_not_passed_through_as_a_table_without_gaps(command):
    FRAME.T.to_csv("matrix.csv")
    assert "--counts" in command("impute matrix.csv --out filled.csv", 2).output
    assert not Path("filled.csv").exists()


def test_the_genes_that_only_raw_has_are_said_to_be_left_out(command):
    data = anndata.AnnData(FRAME)
    data.raw = data
    data[:, :100].copy().write_h5ad("cells.h5ad")
    found = json.loads(command("impute cells.h5ad --layer raw --out o.h5ad --json").stdout)
    pattern = "covers # detected genes in # cells. A layer holds only the genes of X, so # more"
    assert figures_in(found["sentence"], pattern) == [100, len(FRAME), 300]
    assert found["bytes"] == 8 * (np.count_nonzero(FRAME) + 100 * len(FRAME))
