"""Whole experiments, without Kedro."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pytest

from support.generated import PENALTIES, confounded
from unskew.core.comparison import Comparison
from unskew.core.diagnostics import Run
from unskew.core.model import record_of
from unskew.errors import ConfigError
from unskew.experiments.experiment import Experiment
from unskew.experiments.predictions import predict_held_out
from unskew.experiments.verdict import compare
from unskew.io.download import fetch
from unskew.kinds.readers import published
from unskew.logs.data.observations import Observations
from unskew.logs.data.prepare import prepare
from unskew.logs.data.profile import LogProfile
from unskew.logs.data.splits import split
from unskew.logs.diagnostics.comparison import ExposureDiagnostics, exposure_diagnostics
from unskew.progress import silent
from unskew.report.answer import answer
from unskew.report.page import render
from unskew.report.text import summary

QUICK = PENALTIES | {"rank": 4, "epochs": 20}
USUAL = {
    "name": "trial",
    "source": {"simulated": {}},
    "task": "debiasing",
    "split": {"validation": 0.1, "test": 0.7},
    "seeds": 1,
    "methods": "naive ips",
    "settings": {"all": QUICK},
}


@dataclass
class Result:
    comparison: Comparison
    evidence: ExposureDiagnostics
    scores: np.ndarray
    page: str


def run(data, tamper=lambda split: split, **changes):
    experiment = Experiment.parse(USUAL | changes, "Experiment")
    splits = {seed: tamper(split(data, experiment.split, seed)) for seed in experiment.seeds}
    profiles = {seed: LogProfile.of(parts.training.log) for seed, parts in splits.items()}
    trained = experiment.train(splits, profiles, silent)
    models = {(record_of(model).label, record_of(model).seed): model for model in trained}
    predictions = predict_held_out(experiment, splits, lambda *key: models[key])
    comparison = compare(experiment, predictions, splits[0])
    evidence = exposure_diagnostics(Run(experiment, splits[0], {}, predictions, comparison))
    json.dumps([evidence.json(comparison), comparison.verdict_json()], allow_nan=False)
    records = {label: record_of(models[label, 0]) for label in experiment.methods}
    page = render(experiment, comparison, evidence, splits[0], records)
    said = summary(experiment, comparison, evidence, answer(experiment, comparison, evidence))
    assert comparison.verdict.sentence in said
    return Result(comparison, evidence, predictions.filter(like="score.").to_numpy(), page)


@pytest.mark.slow
def test_uncalibrated_the_plus_methods_come_far_closer_to_the_truth_by_their_level():
    data = confounded(users=400, items=300, density=0.1, random_rows=10_000, propensities=True)
    methods = "pooled ips dr res-ips-plus res-dr-plus"
    shares = {"validation": 0.1, "test": 0.8, "logged_test": 0.1}
    settings = {"all": QUICK | {"penalty": 5, "epochs": 40, "calibrate": False}}
    result = run(data, methods=methods, split=shares, settings=settings)
    error = {label: row["true_mse"].value for label, row in result.comparison.metrics.items()}
    assert max(error["res-ips-plus"], error["res-dr-plus"]) < 0.75 * min(error["ips"], error["dr"])
    verdict, evidence = result.comparison.verdict, result.evidence
    assert verdict.level.low > 3 * abs(verdict.order.value)
    assert evidence.propensity_test.fails
    assert evidence.propensity_test.gamma > 1.2
    assert evidence.random_sample.looks_random
    # The log cannot see the confounder, so by its own account the biased model is the better.
    assert evidence.sensitivity.better == "pooled"
    assert "hidden confounding, or the propensity model is poor" in result.page


def test_without_confounding_the_logs_estimates_agree_with_the_random_rows():
    size = {"users": 800, "items": 100, "random_rows": 20_000}
    data = confounded(**size, confounding=0, propensities=True)
    shares = {"validation": 0.1, "test": 0.8, "logged_test": 0.3}
    # A model that remembered the log would do better on random rows that are also in it.
    result = run(
        data,
        split=shares,
        settings={"all": QUICK | {"rank": 0, "offset_penalty": 10, "calibrate": False}},
    )
    measured, risks = result.comparison.metrics["ips"]["log_loss"], result.evidence.risks["ips"]
    assert risks["naive"].low > measured.value
    assert all(
        risks[name].low < measured.value < risks[name].high for name in ("ips", "snips", "dr")
    )
    assert result.evidence.propensity_test.fails is False
    assert not result.evidence.warnings


def test_debiasing_brings_no_gain_when_exposure_is_already_uniform():
    rows = confounded(random_rows=6000).random
    data = prepare(
        Observations(rows[np.arange(6000) % 2 == 0], rows[np.arange(6000) % 2 == 1]), None
    )
    result = run(data, methods="naive pooled ips dr")
    assert result.comparison.verdict.outcome != "gain"
    assert not any(pair.gain.low > 0 for pair in result.comparison.gains)


def test_thirty_test_rows_cannot_tell():
    result = run(confounded(random_rows=43), methods="pooled res-ips-plus")
    assert result.comparison.verdict.outcome == "cannot tell"


def test_flipping_the_test_labels_changes_no_score_and_no_choice():
    def flipped(parts):
        return replace(parts, test=replace(parts.test, labels=1 - parts.test.labels))

    searched = {"propensity": "naive-bayes", "penalty": "auto"}
    options = {"methods": "naive pooled ips dr", "settings": {"all": QUICK, "ips": searched}}
    honest, tampered = run(confounded(), **options), run(confounded(), flipped, **options)
    assert (honest.scores == tampered.scores).all()
    assert honest.comparison.verdict.method == tampered.comparison.verdict.method
    assert honest.evidence.propensities == tampered.evidence.propensities


def test_each_method_meets_the_strongest_baseline():
    by_label = {"method": "ips", "propensity": "naive-bayes"}
    settings = {"all": QUICK, "by-label": by_label, "blind": by_label | {"penalty": 1e6}}
    settings["naive"] = {"penalty": 1e6, "offset_penalty": 1e6}
    result = run(confounded(), methods="naive pooled blind by-label", settings=settings)
    pairs = {pair.method: pair.baseline for pair in result.comparison.gains}
    assert pairs == {"blind": "pooled", "by-label": "pooled"}
    assert "by construction" in result.evidence.propensity_test.sentence


def test_without_a_random_sample_the_figures_are_called_biased():
    data = Observations(confounded().log)
    result = run(data)
    assert result.comparison.biased
    assert "share their bias" in result.page
    assert list(result.evidence.risks["ips"]) == ["naive", "ips", "snips", "dr"]
    with pytest.raises(ConfigError, match="trains on a sample of randomly exposed pairs"):
        run(data, methods="naive res-dr")


def test_ranking_scores_get_no_log_loss():
    log = confounded().log
    positives = prepare(Observations(log[log.targets == 1]), None)
    result = run(positives, methods="popular ease ips", settings={"ips": QUICK})
    assert not any("log_loss" in row for row in result.comparison.metrics.values())
    assert result.comparison.verdict.metric == "catalogue_ndcg_10"
    assert "10 sampled negatives" in result.page
    mixed = run(confounded(), methods="popular naive ips").comparison
    assert ["log_loss" in row for row in mixed.metrics.values()] == [False, True, True]


def test_conversions_are_weighted_up_to_the_impressions():
    data, rng = confounded(), np.random.default_rng(0)
    log, random = (
        replace(rows, extras={"conversion": rows.labels * (rng.random(len(rows)) < 0.4)})
        for rows in (data.log, data.random)
    )
    shares = {"validation": 0.2, "test": 0.6, "logged_test": 0.3}
    result = run(
        prepare(Observations(log, random), None),
        split=shares,
        methods="naive ips esmm",
        settings={"all": QUICK | {"calibrate": False}},
    )
    assert result.evidence.risks["naive"]["ips"].value == pytest.approx(0.68, abs=0.12)
    assert "does not randomise who clicks" in result.page


def test_a_sample_that_follows_the_log_does_not_pass_as_random():
    data = confounded(users=600)
    part = np.arange(len(data.log)) % 4 == 0
    check = run(
        Observations(data.log[~part], data.log[part]), methods="naive"
    ).evidence.random_sample
    assert not check.looks_random
    assert "popular in the log" in check.sentence


def test_protocol_b_states_its_convention():
    result = run(confounded(), split={"protocol": "B", "validation": 0.1})
    assert "Tested on the whole random sample" in result.page
    assert "score 1 in NDCG and 0 in recall" in result.page
    assert not result.comparison.biased


def test_on_coat_res_ips_ranks_well_and_memory_is_worth_something(mirror, tmp_path):
    data = prepare(published("coat").read(fetch(published("coat"), tmp_path)), ">=4")
    settings = {"all": {"softness": 0.35, "penalty": 2.4, "offset_penalty": 0.7}}
    settings["res-ips"] = {"weights.uniform": 0.1}
    options = {"split": {"validation": 0.05, "test": 0.9}, "settings": settings}
    comparison = run(data, methods="pooled res-ips", **options).comparison
    auc, unseen = (t["res-ips"]["auc"] for t in (comparison.metrics, comparison.without_overlap))
    assert auc.value > max(0.77, unseen.value)
    assert comparison.overlap == pytest.approx(366 / 4640, abs=0.005)
