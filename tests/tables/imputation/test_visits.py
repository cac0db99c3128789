"""Repeated visits in long rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import unskew
from benchmarks import imputation_coverage as benchmark
from benchmarks import study_designs as designs

OPTIONS = {"formula": "y ~ arm * C(visit)", "group": "person", "draws": 3, "effect": "arm"}
LAST = "1 - 0 at visit=3"


@pytest.fixture(scope="module")
def trial():
    return designs.dropout(np.random.default_rng(0), "ar1").reset_index(drop=True)


@pytest.mark.parametrize("form", ["absent", "empty", "shuffled"])
def test_dropout_by_the_last_value_leaves_no_bias_with_no_flag(form):
    random = np.random.default_rng(0)
    whole = designs.trial(random, "slopes", 3000)
    is_gone = designs.has_left(whole, random)
    table = {
        "absent": whole[~is_gone],
        "empty": whole.assign(y=whole["y"].mask(is_gone)),
        "shuffled": whole[~is_gone].sample(frac=1, random_state=0),
    }[form]
    result, full = (
        unskew.estimate(rows, formula="y ~ arm * visit", group="person", draws=3)
        for rows in (table, whole)
    )
    assert result.rows == len(whole)
    assert result.terms["visit"].value == pytest.approx(full.terms["visit"].value, abs=0.03)
    assert result.complete_cases["visit"].value < full.terms["visit"].value - 0.08


def test_a_baseline_with_gaps_keeps_its_interaction_with_the_arm():
    random = np.random.default_rng(0)
    table = designs.trial(random, "ar1", 1200)
    base = random.normal(size=1200)[table["person"]]
    table["y"] += base * (2 * table["arm"] - 1)
    table["base"] = np.where(table["person"] % 5 < 2, np.nan, base)
    result = unskew.estimate(table, formula="y ~ arm * (visit + base)", id="person", draws=3)
    assert result.terms["arm:base"].value == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    ("kind", "options"), [("jump", {"reference": "arm=0"}), ("shift", {"shift": "y[arm=1]=1"})]
)
def test_the_true_assumption_about_dropout_restores_the_effect(kind, options):
    table, whole = (
        designs.departure(np.random.default_rng(0), kind, 4000, hide) for hide in (True, False)
    )
    restored, at_random, truth = (
        unskew.estimate(rows, **OPTIONS, **given).effects.differences[LAST].value
        for rows, given in [(table, options), (table, {}), (whole, {})]
    )
    assert restored == pytest.approx(truth, abs=0.08)
    assert abs(at_random - truth) > 0.3


def test_a_shift_moves_only_its_arms_values_after_dropout_and_each_by_its_size(trial):
    plain, shifted = (
        unskew.impute(trial, group="person", time="visit", draws=1, shift=shift).values
        for shift in (None, "y[arm=1]=2")
    )
    last_seen = plain["person"].map(trial.dropna().groupby("person")["visit"].max())
    expected = 2 * ((plain["visit"] > last_seen) & (plain["arm"] == 1))
    np.testing.assert_allclose(shifted["y"] - plain["y"], expected, atol=1e-9)


def test_missed_visits_get_rows_that_keep_what_their_person_or_visit_decides(trial, command):
    table = trial.assign(
        site="s" + (trial["person"] % 7).astype(str),
        age=30 + trial["person"] / 9 + trial["visit"] / 2,
        week=2 ** trial["visit"],
        score=trial["y"] + trial["person"] / 9 + trial["visit"] / 2,
    )
    table.to_csv("trial.csv", index=False)
    command("impute trial.csv --group person --time visit --drop site --draws 2 --out draws.csv")
    drawn = pd.read_csv("draws.csv")
    assert drawn.groupby([".imp", "person"])["visit"].apply(sorted).tolist() == [[0, 1, 2, 3]] * 400
    given = drawn.loc[: len(table) - 1, list(table)].mask(table.isna())
    pd.testing.assert_frame_equal(given, table, check_dtype=False)
    assert drawn["site"].equals("s" + (drawn["person"] % 7).astype(str))
    np.testing.assert_allclose(drawn["week"], 2 ** drawn["visit"])
    np.testing.assert_allclose(drawn["age"], 30 + drawn["person"] / 9 + drawn["visit"] / 2)
    np.testing.assert_allclose(drawn["score"], drawn["y"] + drawn["age"] - 30, atol=1e-6)
    assert len(pd.read_csv("draws.mask.csv")) == 800
    assert LAST in unskew.estimate("draws.csv", **OPTIONS).effects.differences


@pytest.mark.parametrize(
    "labels", [["Baseline", "Week 2", "Week 10", "Week 12"], ["start", "early", "mid", "end"]]
)
def test_visits_in_words_take_their_order_from_their_numbers_or_the_rows(trial, labels):
    worded = trial.assign(visit=np.take(labels, trial["visit"]))
    words, numbers = (
        unskew.estimate(table, **OPTIONS, reference="arm=0").effects for table in (worded, trial)
    )
    assert list(words.differences) == [f"1 - 0 at visit={label}" for label in labels]
    np.testing.assert_allclose(words.table["value"], numbers.table["value"], atol=0.1)


def test_persons_within_sites_have_visits_and_the_sites_are_the_clusters(trial):
    table = trial.assign(
        site=trial["person"] // 10,
        person=trial["person"] % 10,
        lab=np.sin(trial.index).where(trial["visit"] != 2),
    )
    result = unskew.estimate(table, **OPTIONS | {"group": "site"}, id="person", iterations=2)
    assert (result.rows, result.terms["arm"].n) == (800, 20)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"formula": "y ~ arm"}, "'visit' seems to name each person's visits"),
        (lambda t: t.assign(visit=t["visit"] + t.index / 999), {}, "irregular times"),
        (lambda t: pd.concat([t, t[:3]]), {"time": "visit"}, "3 rows repeat"),
        (lambda t: t[(t["visit"] < 3) | (t["person"] < 9)], {}, "persons have 'y' at visit=3"),
        (lambda t: t.assign(w=1 + t.index % 3), {"weight": "w"}, "missed visit has no weight"),
        (lambda t: t.assign(y=(t["y"] > 0) * 1), {"reference": "arm=0"}, "numeric outcome"),
        (lambda t: t, {"reference": "visit=0"}, "one of a few arms"),
        (
            lambda t: t.assign(visit=np.take(list("abcd"), t["visit"])),
            {"reference": "arm=0"},
            "visits' order",
        ),
    ],
)
def test_visits_that_cannot_be_imputed_are_refused_by_name(trial, change, options, message):
    options = {"formula": "y ~ arm * visit", "group": "person", "draws": 2} | options
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.estimate(change(trial), **options)


def test_time_none_says_that_a_groups_rows_are_no_visits(trial):
    result = unskew.estimate(trial, formula="y ~ arm", group="person", time="none", draws=2)
    assert result.rows == len(trial)


def test_the_command_tips_the_last_visits_difference_after_dropout(trial, command):
    trial.dropna().query("visit != 1").to_csv("trial.csv", index=False)
    line = "estimate trial.csv --formula 'y ~ arm * C(visit)' --group person --time visit --draws 3"
    line += " --effect arm --tipping 'y[arm=1]' --iterations 2 --json --report page.html"
    tipping = json.loads(command(line).stdout)["tipping"]
    assert tipping["term"] == LAST
    assert -4 < tipping["shifts"][0] < -1
    assert "after dropout where arm is 1" in tipping["sentence"]
    assert "Joint test" in Path("page.html").read_text()


@pytest.mark.slow
def test_intervals_cover_a_change_over_visits():
    scenario = benchmark.scenarios()["Visits, AR(1) errors"]
    pooled, complete = (
        benchmark.covered(results, scenario.truth) for results in benchmark.study(scenario, 40)
    )
    assert complete.min() < 0.7
    assert pooled.mean() > 0.88


@pytest.mark.slow
@pytest.mark.parametrize(("reference", "published"), [(None, 2.802), ("THERAPY=PLACEBO", 2.126)])
def test_the_antidepressant_trial_gives_rbmis_figures(mirror, reference, published):
    table = pd.read_csv(mirror / "antidepressant/antidepressant_data.csv")
    result = unskew.estimate(
        table[["PATIENT", "VISIT", "THERAPY", "BASVAL", "CHANGE"]],
        formula="CHANGE ~ (THERAPY + BASVAL) * C(VISIT)",
        group="PATIENT",
        reference=reference,
        effect="THERAPY",
        draws=150,
        iterations=3,
    )
    difference = result.effects.differences["PLACEBO - DRUG at VISIT=7"]
    assert difference.value == pytest.approx(published, abs=0.1)  # three Monte Carlo errors
    assert difference.standard_error == pytest.approx(1.12, abs=0.05)
