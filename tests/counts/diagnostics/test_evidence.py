import json

import numpy as np
import pandas as pd
import pytest
import yaml

from support.cells import candidate, cells
from support.pages import figures_in
from support.paths import ROOT
from unskew.core.diagnostics import Run
from unskew.core.model import record_of
from unskew.counts.readers.counts_file import read_counts
from unskew.counts.task import COUNTS
from unskew.experiments.experiment import Experiment
from unskew.experiments.predictions import predict_held_out
from unskew.experiments.verdict import compare
from unskew.progress import silent
from unskew.report.page import render

THIRDS = {"by": "thinning", "validation": 0.3333, "test": 0.3333}


def run(frame, shares, methods):
    values = {"name": "made", "source": {"counts": {"file": "made.csv"}}, "task": "counts"}
    settings = {name: candidate(name).settings.model_dump() for name in methods}
    values |= {"split": shares, "seeds": 1, "methods": methods, "settings": settings}
    experiment = Experiment.parse(values, "The test")
    split = COUNTS.split(read_counts(frame), experiment.split, 0)
    trained = experiment.train({0: split}, {0: COUNTS.profile(split.training)}, silent)
    models = dict(zip(methods, trained, strict=True))
    predictions = predict_held_out(experiment, {0: split}, lambda label, seed: models[label])
    comparison = compare(experiment, predictions, split)
    evidence = COUNTS.diagnose(Run(experiment, split, models, predictions, comparison))
    return experiment, comparison, evidence, split, {k: record_of(m) for k, m in models.items()}


def test_the_report_warns_of_correlations_among_independent_genes():
    values = np.random.default_rng(0).poisson(3, (200, 50))
    frame = pd.DataFrame(values).add_prefix("gene")
    _, comparison, evidence, *_ = results = run(
        frame, THIRDS, ["none", "gene-mean", "low-rank", "autoimpute"]
    )
    assert evidence.correlations["autoimpute"].inflated
    assert not evidence.correlations["gene-mean"].inflated
    assert list(evidence.audits) == ["low-rank", "autoimpute"]
    assert comparison.verdict.outcome == "no gain"
    pairs = zip(evidence.by_depth["gene-mean"], evidence.by_depth["none"], strict=True)
    assert [imputed.mean.high < none.mean.low for imputed, none in pairs] == [True] * 4
    page = render(*results)
    for words in "invents some", "differential expression", "log2(1 + x)", "cluster 1":
        assert words in page


def test_the_control_retrains_on_genes_that_keep_their_values_and_lose_their_cells():
    frame = cells(300, 60)
    control = run(frame, THIRDS, ["none", "pca", "auto"])[2].correlations
    assert control["none"].before == pytest.approx(control["none"].after)
    assert control["none"].shuffled_after == pytest.approx(0.8 / 300**0.5, rel=0.15)
    assert control["auto"].before > 2 * control["auto"].shuffled_before


def test_the_answer_says_when_the_chosen_method_follows_the_genes_detected():
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(0, 0.3, 60) + np.outer(rng.random(200), rng.normal(0, 2, 60)))
    evidence = run(pd.DataFrame(rng.poisson(rates)).add_prefix("gene"), THIRDS, ["pca"])[2]
    before, after = figures_in(evidence.outcomes[1], "from # to #")
    assert after - before == pytest.approx(evidence.audits["pca"].drift.value, abs=0.002)


def test_deep_counts_are_best_left_alone():
    deep = pd.DataFrame(np.random.default_rng(0).integers(9000, size=(40, 30))).add_prefix("gene")
    _, comparison, evidence, *_ = run(deep, THIRDS, ["none", "gene-mean"])
    assert comparison.chosen == "none"
    assert evidence.problems[0].startswith("Imputing is worse than not imputing: with gene-mean")
    assert "Every value stays" in evidence.outcomes[0]
    assert "amplified reads" in evidence.warnings[0]


def test_hiding_non_zeros_is_caveated_and_types_are_audited_apart():
    frame = cells().assign(cell_type=["even", "odd"] * 45)
    shares = {"validation": 0.1, "test": 0.2}
    _, comparison, evidence, *_ = run(
        frame, shares, ["low-rank", "autoimpute-scaled", "autoimpute-sn"]
    )
    scaled, normalised = (
        comparison.metrics[f"autoimpute-{candidate}"]["rmse"] for candidate in ("scaled", "sn")
    )
    assert evidence.against_control.gain.value == pytest.approx(scaled.value - normalised.value)
    assert any("rewards filling every zero" in warning for warning in evidence.warnings)
    assert [(found.name, found.cells) for found in evidence.types] == [("even", 45), ("odd", 45)]
    assert comparison.metrics["low-rank"]["rmse"].n == 90
    assert "A zero is a gap" in json.dumps(evidence.json(comparison))


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("conf/base/experiments/cells*")), ids=lambda p: p.stem
)
def test_the_experiment_files_are_valid(path):
    values = yaml.safe_load(path.read_text())[path.stem] | {"name": path.stem}
    points = Experiment.parse(values, path.name).sweep.experiments(path.stem, values)
    assert {Experiment.parse(point, path.name).task for point in points.values()} == {"counts"}


@pytest.mark.slow
def test_the_notebook_shows_what_it_says():
    names = {}
    for cell in json.loads((ROOT / "notebooks/impute_single_cells.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["errors"]["imputed"] < 0.8 * names["errors"]["normalised"]
    assert max(names["marker"][1:]) < 0.15 * names["marker"][0]
    assert names["after"] > 2 * names["before"]
    assert names["clusters"].max(axis=1).sum() > 0.98 * names["cells"]
    assert len(names["clusters"]) == 3
