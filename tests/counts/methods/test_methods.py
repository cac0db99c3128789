"""The contract that every imputer keeps, and what each one claims."""

from dataclasses import replace
from functools import cache

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import unskew
from support.cells import MARKERS, candidate, cells, estimates, fit, logs, with_rare_type
from unskew.core.model import record_of
from unskew.counts.data.scale import LogCounts
from unskew.counts.diagnostics.sparsity_audit import audit_imputer
from unskew.counts.problem import CountsProblem
from unskew.counts.readers.counts_file import read_counts
from unskew.counts.task import COUNTS
from unskew.errors import DataError
from unskew.progress import silent

FRAME = cells()
FRAME.loc["cell7"] = 0
FRAME["gene20"] = 0
EVERY = [(name, zeros) for name in COUNTS.names() for zeros in ("measured", "missing")]
every_method = pytest.mark.parametrize(("method", "zeros"), EVERY)


@cache
def fitted(method, zeros):
    return fit(FRAME, method, zeros=zeros)


@every_method
def test_a_fit_repeats_whatever_the_order_of_the_genes(method, zeros):
    # The order decides which entries validate, and so the weights of `auto`.
    again = fit(FRAME if method == "auto" else FRAME.iloc[:, ::-1], method, zeros=zeros)
    assert np.allclose(estimates(again, FRAME), estimates(fitted(method, zeros), FRAME), atol=1e-4)


@every_method
def test_it_saves_and_loads(method, zeros, tmp_path):
    (model := fitted(method, zeros)).save(tmp_path / "model")
    loaded = unskew.load(tmp_path / "model")
    assert loaded.predict(FRAME).equals(model.predict(FRAME))
    assert (loaded.settings, loaded.zeros) == (model.settings, zeros)


@every_method
def test_a_cell_needs_neither_its_batch_nor_the_genes_in_order(method, zeros):
    model = fitted(method, zeros)
    alone = estimates(model, FRAME.iloc[[5, 2], ::-1].T)
    assert np.allclose(alone, estimates(model, FRAME).iloc[[5, 2]], atol=1e-4)


@every_method
def test_an_empty_cell_is_flagged_and_all_is_finite(method, zeros):
    model = fitted(method, zeros)
    found = model.predict(FRAME)
    values = estimates(model, FRAME)
    assert list(found["cell"][found["fallback"]]) == ["cell7"]
    assert np.isfinite(values).all(axis=None)
    assert not values.loc["cell7"].any()


@every_method
def test_non_zeros_are_kept_only_if_zeros_are_missing(method, zeros):
    values = estimates(fitted(method, zeros), FRAME)
    observed = logs(FRAME)[values.columns].to_numpy()
    assert np.allclose(values.to_numpy()[observed > 0], observed[observed > 0], atol=1e-4) == (
        zeros == "missing" or method == "none"
    )


def test_other_genes_or_another_scale_are_refused(caplog):
    model = fitted("low-rank", "measured")
    with pytest.raises(DataError, match="matched by name"):
        model.predict(FRAME.add_prefix("other "))
    with pytest.raises(DataError, match="`layer=`"):
        model.predict(logs(FRAME))
    assert model.predict(FRAME.drop(columns="gene3")).equals(model.predict(FRAME.assign(gene3=0)))
    assert "lacks 1 modelled genes" in caplog.text


def test_it_reads_new_cells_as_it_read_its_own():
    bare = FRAME.to_numpy().T
    layered = anndata.AnnData(logs(FRAME), layers={"counts": FRAME.to_numpy()})
    for source, roles in (bare, {"cells": "columns"}), (layered, {"layer": "counts"}):
        model = fit(read_counts(source, **roles))
        assert list(model.predict(source)["fallback"]) == list(FRAME.index == "cell7")
    assert model.predict(anndata.AnnData(FRAME)).equals(model.predict(layered))


def test_the_default_keeps_markers_to_their_type_and_says_what_it_chose():
    model = fit(FRAME, "auto")
    markers = estimates(model, FRAME)[FRAME.columns[:MARKERS]].to_numpy()
    assert markers[1::2].mean() < 0.1 * markers[::2].mean()
    assert record_of(model).notes[0].startswith("auto weighs pca")


@pytest.mark.parametrize(("n_rare", "kept"), [(3, 0.75), (12, 0.85)])
def test_the_default_keeps_a_rare_types_markers_to_it(n_rare, kept):
    frame, is_rare = with_rare_type(n_rare)
    markers = frame.columns[:MARKERS]
    imputed = unskew.impute(frame, counts=True).values[markers].to_numpy()
    observed = logs(frame)[markers].to_numpy()
    assert imputed[is_rare].mean() > kept * observed[is_rare].mean()
    assert imputed[~is_rare].max() < 0.1 * observed[is_rare].mean()


def test_the_default_keeps_a_high_count_in_a_cell_like_none_that_it_learned():
    frame, _ = with_rare_type(0)
    model = unskew.fit(frame, counts=True)
    gene = frame.sum()[model.genes].idxmin()
    new = frame[:1].assign(**{gene: 25})
    factor = model.scale.library / new.sum(axis=1).item()
    assert model.predict(new)[gene].item() == pytest.approx(np.log2(1 + 16 * factor), rel=1e-3)


def test_the_default_denoises_new_cells_as_well_as_its_best_member():
    frame, _ = with_rare_type(12)
    first = pd.DataFrame(np.random.default_rng(1).binomial(frame, 0.5), frame.index, frame.columns)
    new = first[400:]
    errors = {}
    for method in "none", "gene-mean", "neighbours", "pca", "auto":
        model = unskew.fit(first[:400], counts=True, method=method)
        factors = model.scale.library / new.sum(axis=1)
        targets = np.log2(1 + (frame - first)[400:].mul(factors, axis=0))
        errors[method] = ((estimates(model, new) - targets) ** 2).mean(axis=None, skipna=True)
    assert errors["auto"] < 1.01 * min(errors["pca"], errors["neighbours"])
    assert max(errors["pca"], errors["neighbours"]) < errors["gene-mean"] < errors["none"]


def test_a_threshold_lowers_small_estimates_and_is_saved(tmp_path):
    fit(FRAME, "auto", threshold=0.5).save(tmp_path / "model")
    plain = estimates(fitted("auto", "measured"), FRAME)
    lowered = plain * (1 - np.exp(-plain / 0.5))
    assert np.allclose(estimates(unskew.load(tmp_path / "model"), FRAME), lowered, atol=1e-5)


@every_method
def test_single_entries_are_scored_as_the_whole_matrix_is(method, zeros):
    model = fitted(method, zeros)
    inputs = model.inputs(read_counts(FRAME))
    whole = model.blend(inputs)
    rows, columns = np.indices(whole.shape).reshape(2, -1)
    assert np.allclose(model.blend.at(inputs, rows, columns), whole.ravel(), atol=1e-4)


def test_auto_keeps_to_its_budget():
    record = record_of(fit(FRAME, "auto", budget=1e-9))
    assert list(record.members) == ["pca"]
    assert "neighbours is left out: it needs a budget" in record.notes[1]


@pytest.mark.parametrize("zeros", ["measured", "missing"])
@pytest.mark.parametrize("method", ["neighbours", "low-rank", "autoimpute-sn"])
def test_it_beats_the_gene_means_on_validation_entries(method, zeros, device):
    settings = {"steps": 100} if "auto" in method else {}
    model = fit(FRAME, method, device=device, refit=False, zeros=zeros, **settings)
    baseline = fit(FRAME, "gene-mean", refit=False, zeros=zeros)
    (trial,) = record_of(model).trials
    (means,) = record_of(baseline).trials
    assert trial["loss"] < 0.9 * means["loss"]


@pytest.mark.parametrize("zeros", ["measured", "missing"])
@pytest.mark.parametrize("recipe", ["quick", "paper"])
@pytest.mark.parametrize("method", ["autoimpute", "autoimpute-sn", "autoimpute-scaled"])
def test_the_sparse_loss_is_the_dense_error_of_the_saved_network(method, recipe, zeros):
    values = logs(FRAME).to_numpy(np.float32)
    rows = LogCounts(sparse.csr_array(values), np.linspace(0.5, 2, len(values)))
    still = candidate(
        method, recipe=recipe, steps=1, learning_rate=1e-12, library_size=recipe == "quick"
    )
    learner = still.method.learner(
        CountsProblem(rows, zeros, 0, torch.device("cpu")), still.settings
    )
    trained = learner.train(still.settings, silent)
    coder = trained.predictor
    curves = trained.curves
    errors = coder.encode(rows) @ coder.decoder.T + coder.bias - values
    errors = errors[values > 0] if zeros == "missing" else errors
    assert curves["training"] == pytest.approx([np.sqrt(np.mean(errors**2))], rel=1e-3)


def test_only_sn_gives_the_same_code_to_a_cell_with_fewer_like_values():
    few, many = np.zeros((2, 1, 39), np.float32)
    few[0, :5] = 2
    many[0, :20] = 2
    for method in "autoimpute", "autoimpute-scaled", "autoimpute-sn":
        (coder,) = fitted(method, "missing").blend.coders
        level = replace(coder, encoder=np.full_like(coder.encoder, 0.01))
        codes = [level.encode(LogCounts(sparse.csr_array(row), np.ones(1))) for row in (few, many)]
        assert np.allclose(*codes) == method.endswith("-sn")


def test_the_audit_finds_the_drift_that_sn_removes():
    rng = np.random.default_rng(0)
    levels = rng.normal(4, 0.7, (200, 1)) + rng.normal(0, 0.2, (200, 80))
    counts = read_counts(pd.DataFrame(levels * (rng.random((200, 80)) < 0.8)), cells="rows")
    plain, normalised = (
        audit_imputer(fit(counts, method, zeros="missing", steps=100), counts)
        for method in ("autoimpute-scaled", "autoimpute-sn")
    )
    assert plain.outcome == "sparsity bias"
    assert abs(normalised.drift.value) < 0.2 * abs(plain.drift.value)
