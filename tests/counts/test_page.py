"""A comparison's page is true of the user's file, and of what its model writes."""

import anndata
import numpy as np
import pytest

import unskew
from support.cells import logs, with_rare_type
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
