"""The fillers, encodings, learners and splits of tables."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import average_precision_score

import unskew
from support.generated import TABLE, patients
from unskew.core.model import record_of
from unskew.core.split_config import SplitConfig
from unskew.stats.bootstrap import resample
from unskew.stats.metrics import auprc
from unskew.stats.scored import Scored
from unskew.tables import fillers
from unskew.tables.data.profile import PanelProfile
from unskew.tables.data.splits import split
from unskew.tables.methods import made
from unskew.tables.readers.panel_file import read_panel
from unskew.tables.readers.roles import TableRoles

QUICK = {"epochs": 15, "penalty": 1}


def panel(table, **roles):
    return read_panel(table, TableRoles(**TABLE | roles))[0]


def correlated(rows=300):
    rng = np.random.default_rng(0)
    complete = (rng.normal(size=(rows, 2)) @ rng.normal(size=(2, 8))).astype(np.float32)
    complete = (complete + rng.normal(0, 0.1, complete.shape).astype(np.float32)) / complete.std(0)
    return complete, np.where(rng.random(complete.shape) < 0.2, np.nan, complete)


@pytest.mark.parametrize("name", ["knn", "mice", "softimpute", "gain"])
def test_a_filler_halves_the_means_error_on_new_rows_and_keeps_what_is_known(name):
    complete, incomplete = correlated()
    filled = fillers.filler_class(name).fit(incomplete[:200], 0)(incomplete[200:])
    gaps = np.isnan(incomplete[200:])
    truth = complete[200:]
    assert (filled[~gaps] == truth[~gaps]).all()
    assert np.mean((filled - truth)[gaps] ** 2) < 0.5 * np.mean(truth[gaps] ** 2)


def test_the_stored_chain_fills_as_scikit_learn_does():
    _, incomplete = correlated()
    with pytest.warns(match="Early stopping"):
        expected = IterativeImputer(max_iter=5).fit(incomplete.astype(float)).transform(incomplete)
    assert fillers.filler_class("mice").fit(incomplete, 0)(incomplete) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize(("masks", "normalised"), [*product((1, 3), (False, True))])
def test_mades_probabilities_add_up_to_one(masks, normalised):
    torch.manual_seed(0)
    network = made.MadeNetwork(5, 12, masks, normalised).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    every_row = torch.tensor(list(product((0.0, 1.0), repeat=5)))
    assert network(every_row).exp().sum().item() == pytest.approx(1, abs=1e-5)


def test_sn_gives_each_of_mades_units_the_same_total_input():
    connected = torch.ones(3, 3).tril().bool()
    assert made.MadeNetwork(3, 3, 1, True)._to_mask(connected).sum(1).tolist() == pytest.approx(
        [2] * 3
    )


def test_auprc_is_scikit_learns_in_every_resample_and_with_ties():
    rng = np.random.default_rng(0)
    units = rng.integers(40, size=200)
    targets = rng.random(200) < 0.3
    scores = rng.random(200).round(1)
    draws = resample(40)[:, :3].copy()
    expected = [average_precision_score(targets, scores, sample_weight=d[units]) for d in draws.T]
    assert auprc(Scored(units, 40, targets, scores), draws).values == pytest.approx(expected)


def test_a_measured_zero_and_a_value_at_the_mean_are_counted_and_a_category_counts_once():
    table = pd.DataFrame({"a": [0, 0, 0], "b": [np.nan, 1, 3], "c": [3, 2, 4], "d": list("xyz")})
    rows = panel(table.assign(visit=[1, 2, 3], died=[0, 1, 0]))
    profile = PanelProfile.of(rows)
    mask = profile.observation_mask(profile.encode(rows.values))
    assert mask.sum((1, 2)).tolist() == [3, 4, 4]
    assert profile.k == pytest.approx(11 / 3)


@pytest.mark.parametrize("method", ["zero-sn", "mice", "boosting"])
def test_a_column_that_was_empty_in_training_changes_nothing_later(method):
    table = patients().assign(later=np.nan)
    model = unskew.fit(table, **TABLE, method=method, settings={"penalty": 1})
    assert model.predict(table.assign(later=7.0)).equals(model.predict(table))


@pytest.mark.parametrize("method", ["mean", "boosting"])
def test_a_first_gap_in_a_complete_column_is_not_taken_for_a_zero(method):
    table = patients().dropna(subset="age")
    model = unskew.fit(table, **TABLE, method=method, settings={"penalty": 1})
    with_gap = model.predict(table.assign(age=np.nan))["score"]
    at_mean = model.predict(table.assign(age=table["age"].mean()))["score"]
    assert with_gap.tolist() == pytest.approx(at_mean.tolist(), abs=1e-3)


def test_one_impossible_value_does_not_spoil_the_scale():
    table = patients()
    table.loc[0, "sodium"] = 1e7
    scale = PanelProfile.of(panel(table)).scales[2]
    assert 130 < scale.low < scale.mean < scale.high < 150


@pytest.mark.parametrize("method", ["zero-sn", "boosting", "auto"])
def test_a_numeric_label_is_predicted_in_its_own_units(method, monkeypatch):
    monkeypatch.setattr("unskew.tables.ensemble._FOLDS", 2)
    table, new = (patients(seed=seed).dropna(subset=["sodium", "age"]) for seed in (0, 1))
    model = unskew.fit(table, label="sodium", id="visit", method=method)
    assert (model.predict(new)["score"] - new["sodium"]).abs().mean() < 0.5 * new["sodium"].std()


def test_balancing_the_classes_leaves_the_scores_calibrated():
    table = patients(1500).query("died == 0 or index % 4 == 0")
    model = unskew.fit(table, **TABLE, method="mean", settings=QUICK | {"balanced": True})
    assert model.predict(table)["score"].mean() == pytest.approx(table["died"].mean(), abs=0.04)


def test_auto_stops_at_its_budget_and_says_so():
    notes = record_of(unskew.fit(patients(), **TABLE, settings={"budget": 1e-9})).notes
    assert notes[0].startswith("auto weighs boosting 100%")
    assert notes[1].startswith("linear is left out: it needs a budget")
    assert notes[-1].endswith("allows 1 of 5 folds.")


@pytest.mark.parametrize("by", ["random", "group", "time"])
def test_no_patient_is_in_two_parts(by):
    table = patients(60).assign(patient=np.arange(60) // 3, day=np.arange(60) % 29)
    parts = split(
        panel(table, group="patient", time="day"), SplitConfig(by=by, validation=0.2, test=0.3), 0
    )
    groups = [set(part.rows["group"]) for part in parts.parts().values()]
    assert list(map(len, groups)) == [10, 4, 6]
    assert len(set.union(*groups)) == 20


def test_by_time_the_latest_rows_test():
    days = pd.date_range("2024-01-01", periods=100).strftime("%d/%m/%Y")
    table = patients(100).assign(day=days).sample(frac=1, random_state=0)
    parts = split(
        panel(table, time="day"), SplitConfig(by="time", validation=0.1, test=0.2), 0
    ).parts()
    assert [int(part.rows["id"].min()) for part in parts.values()] == [0, 70, 80]


def test_rare_outcomes_reach_every_part_and_exact_copies_stay_together():
    table = patients(200).drop(columns="visit").assign(died=np.arange(200) < 10)
    rows = read_panel(pd.concat([table, table[20:40]]), TableRoles(label="died"))[0]
    for seed in range(5):
        parts = split(rows, SplitConfig(validation=0.2, test=0.2), seed).parts().values()
        assert [part.targets.sum() for part in parts] == [6, 2, 2]
        assert sum(part.rows["group"].nunique() for part in parts) == 200
