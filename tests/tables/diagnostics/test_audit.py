"""The sparsity audit of models and of plain functions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

import unskew
from support.generated import EVENTS, TABLE, patients, ratings, stays
from unskew.core.audit import thin_mask
from unskew.core.remedy import Remedy


def incomplete_table(rows=400, columns=60, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.uniform(1, 5, (rows, columns))
    shares = rng.uniform(0.2, 0.9, rows)
    return np.where(rng.random(values.shape) < shares[:, None], values, np.nan)


def total(values):
    return np.nansum(values, 1) / 100


def test_it_flags_an_untrained_network_and_sn_removes_nine_tenths_of_the_drift():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(60, 30), nn.ReLU(), nn.Linear(30, 1))
    for layer in network[::2]:
        nn.init.normal_(layer.weight, 0.05, 0.05)
    rows = torch.tensor(incomplete_table(), dtype=torch.float32)
    normalised = nn.Sequential(unskew.SparsityNorm().fit(~rows.isnan()), network)
    plain = unskew.audit_sparsity(lambda x: network(x.nan_to_num()), rows)
    cured = unskew.audit_sparsity(normalised, rows)
    assert plain.outcome == "sparsity bias"
    assert max(-cured.drift.low, cured.drift.high) < 0.1 * abs(plain.drift.value)


def test_the_drift_is_the_change_at_a_quarter():
    rows = incomplete_table()
    audit = unskew.audit_sparsity(total, rows)
    assert audit.drift.value == pytest.approx(-0.75 * total(rows).mean(), rel=0.01)
    assert [point.at for point in audit.prediction_by_share] == [0.1, 0.25, 0.5, 0.75, 1]


def test_a_predictor_without_drift_is_seldom_flagged():
    audits = [
        unskew.audit_sparsity(lambda x: np.nanmean(x, 1), incomplete_table(80, 30, seed), seed=seed)
        for seed in range(60)
    ]
    assert sum(audit.outcome == "sparsity bias" for audit in audits) <= 7
    constant = unskew.audit_sparsity(lambda x: np.ones(len(x)), incomplete_table())
    assert constant.outcome == "no sparsity bias"


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(("level", "unit"), [(0.05, 1), (0.5, 1), (0.5, 1e-4), (0.5, 1e4)])
def test_a_sure_drift_is_bias_only_at_a_size_that_matters(level, unit, labelled):
    rows = incomplete_table()
    targets = unit * (np.random.default_rng(1).random(len(rows)) < level) if labelled else None

    def drifting(by):
        return unskew.audit_sparsity(lambda x: unit * (level + by * total(x)), rows, targets)

    tiny = drifting(1.3e-4)
    large = drifting(0.05)
    assert tiny.drift.high < 0
    assert (tiny.outcome, large.outcome) == ("no sparsity bias", "sparsity bias")
    assert abs(tiny.drift.value) < tiny.threshold < abs(large.drift.value)


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        (1, 0, "removed"),
        (1, -0.5, "reduced"),
        (1, -1.5, "not reduced"),
        (0, 1, "added"),
        (0, 0, "not needed"),
    ],
)
def test_a_remedy_is_judged_by_the_drift_that_is_left(before, after, outcome):
    audits = (
        unskew.audit_sparsity(lambda x, w=w: 3 + w * total(x), incomplete_table(60))
        for w in (before, after)
    )
    assert Remedy("zero", "zero-sn", *audits).outcome == outcome


@pytest.mark.parametrize(("link", "cause"), [(0, "artefact"), (0.3, "both"), (1.1, "information")])
def test_it_tells_an_artefact_from_a_count_that_carries_information(link, cause):
    rows = incomplete_table(1000)
    targets = link * total(rows) + np.random.default_rng(1).normal(0, 0.3, len(rows))
    assert unskew.audit_sparsity(total, rows, targets).cause == cause


def test_a_pipeline_is_audited_through_its_probabilities_on_a_frame():
    rows = pd.DataFrame(incomplete_table(), columns=[f"x{n}" for n in range(60)])
    sick = np.random.default_rng(1).random(len(rows)) < expit(4 * total(rows) - 4)
    model = make_pipeline(SimpleImputer(strategy="constant"), LogisticRegression(C=0.01))
    audit = unskew.audit_sparsity(model.fit(rows, sick).predict_proba, rows, sick)
    assert audit.drift.high < -0.1


def test_copies_of_a_group_do_not_narrow_the_interval():
    rows = incomplete_table(60)
    once = unskew.audit_sparsity(total, rows).drift
    copied = unskew.audit_sparsity(total, rows.repeat(20, 0), groups=np.arange(60).repeat(20)).drift
    assert copied.high - copied.low == pytest.approx(once.high - once.low, rel=0.2)


def test_thinning_keeps_a_random_share_of_what_is_observed_and_never_nothing():
    observed = ~np.isnan(incomplete_table(2000, 12))
    kept = thin_mask(observed, 0.25, np.random.default_rng(0))
    assert not (kept & ~observed).any()
    assert (kept.any(1) == observed.any(1)).all()
    assert (np.abs(kept.sum(1) - observed.sum(1) / 4) < 1).all()
    assert np.ptp(kept.mean(0)) < 0.04


@pytest.mark.parametrize(
    ("predict", "rows", "message"),
    [
        (lambda x: x.sum(1), incomplete_table(), "NaN or infinity"),
        (np.nan_to_num, incomplete_table(), "one number for each row"),
        (total, incomplete_table(columns=3), "four observed values"),
        (total, np.ones(5), "one axis"),
        (total, [["a", "b"]], "frame, an array or a tensor"),
    ],
)
def test_what_cannot_be_audited_says_why(predict, rows, message):
    with pytest.raises(unskew.DataError, match=message):
        unskew.audit_sparsity(predict, rows)


@pytest.mark.parametrize("task", ["table", "series", "rating"])
def test_the_command_audits_a_saved_model_and_draws_it(command, task):
    events, outcomes = stays()
    rows, roles, method = {
        "table": (patients(), TABLE, "zero"),
        "series": (events, EVENTS | {"outcomes": outcomes}, "lstm"),
        "rating": (ratings(), {"user": "user", "item": "item", "label": "label"}, "autorec-item"),
    }[task]
    unskew.fit(rows, **roles, method=method, settings={"epochs": 5, "penalty": 1}).save("model")
    rows.to_csv("rows.csv", index=False)
    outcomes.to_csv("outcomes.csv", index=False)
    line = "audit model rows.csv --json --out a.html"
    if task == "series":
        line += " --outcomes outcomes.csv"
    audit = json.loads(command(line).stdout)
    assert audit["drift"]["low"] < audit["drift"]["value"] < audit["drift"]["high"]
    assert audit["count_effect"]
    assert Path("a.html").read_text().count("<img") == 3
