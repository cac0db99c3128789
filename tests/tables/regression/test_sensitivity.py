"""Shifts, and the tipping points that they give."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import unskew
from benchmarks import imputation_coverage as benchmark


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    arm = rng.choice(["active", "placebo"], 600)
    age = rng.normal(50, 10, 600)
    change = -0.6 * (arm == "active") + 0.02 * age + rng.normal(size=600)
    lost = rng.random(600) < np.where(arm == "active", 0.4, 0.2)
    return pd.DataFrame({"arm": arm, "age": age, "change": np.where(lost, np.nan, change)})


def estimate(trial, **options):
    return unskew.estimate(trial, formula="change ~ arm + age", draws=5, **options)


def test_a_shift_moves_only_the_gaps_that_it_names_by_that_much(trial):
    def drawn(**shift):
        return unskew.impute(trial, draws=2, shift=shift).values["change"].to_numpy().reshape(2, -1)

    gaps = trial["change"].isna()
    active = trial["arm"] == "active"
    np.testing.assert_array_equal(drawn(change=0), drawn())
    np.testing.assert_allclose(drawn(change=-1.5) - drawn(), [-1.5 * gaps] * 2)
    np.testing.assert_allclose(
        drawn(**{"Change[arm=Active]": 2}) - drawn(), [2 * (gaps & active)] * 2
    )


def test_a_shift_reports_the_difference_that_it_comes_to(trial):
    result = estimate(trial, shift="change=2")
    (column,) = result.drawn
    difference = column.imputed_mean - column.observed_mean
    assert difference == pytest.approx(2, abs=0.3)
    assert f"then average {difference:.3g} above" in result.method[1]


@pytest.mark.parametrize(("name", "levels"), [("grade", [0, 1]), ("grade[b]", ["a", "b", "c"])])
def test_a_category_is_shifted_in_log_odds(name, levels):
    rng = np.random.default_rng(0)
    grade = pd.Series(rng.choice(levels, 6000)).mask(rng.random(6000) < 0.5)
    table = pd.DataFrame({"x": rng.normal(size=6000), "grade": grade})
    drawn = unskew.impute(table, draws=5, shift={name: 1}).values["grade"][np.tile(grade.isna(), 5)]
    shares = (np.mean(cells == levels[1]) for cells in (grade.dropna(), drawn))
    assert np.diff(list(map(logit, shares))) == pytest.approx(1, abs=0.1)


def test_a_name_with_brackets_can_be_shifted_and_an_amount_stays_above_zero(trial):
    table = trial.assign(**{"dose [mg]": trial["change"].abs()}).drop(columns="change")
    imputed = unskew.impute(table, draws=1, shift={"dose [mg]": -1})
    assert imputed.values["dose [mg]"].min() == 0
    assert "but not below zero" in imputed.facts["sentence"]


def test_true_shifts_of_two_columns_give_the_true_terms():
    scenario = benchmark.scenarios()["Two columns not at random, true shifts"]
    table = benchmark.two_not_at_random(np.random.default_rng(0), rows=6000)
    result = unskew.estimate(table, formula=scenario.formula, draws=5, **scenario.options)
    for name, true in scenario.truth.items():
        assert abs(result.terms[name].value - true) < 3 * result.terms[name].standard_error
    assert abs(result.complete_cases["Intercept"].value - scenario.truth["Intercept"]) > 0.1


def test_at_the_tipping_point_the_interval_touches_zero(trial):
    result = estimate(trial, tipping="change[arm=active]", term="arm")
    (shift,) = result.tipping.shifts
    term = "arm[T.placebo]"
    assert result.tipping.unshifted == result.terms[term]
    lows = [
        estimate(trial, shift={"change[arm=active]": share * shift}).terms[term].low
        for share in (0.9, 1, 1.1)
    ]
    assert lows[0] > 0 > lows[2]
    assert lows[1] == pytest.approx(0, abs=0.005)
    assert f"where arm is active lie {shift:.3g} above" in result.tipping.sentence
    assert "No shift the other way" in result.tipping.sentence
    assert not result.warnings


def test_a_conclusion_within_the_draws_own_noise_gets_a_warning(trial):
    edge = estimate(trial).terms["arm[T.placebo]"].low - 0.002
    table = trial.assign(change=trial["change"] + edge * (trial["arm"] == "active"))
    result = estimate(table, tipping="change[arm=active]", term="arm")
    assert "another seed could change" in result.warnings[0]
    assert result.tipping.shifts[0] != 0


def test_a_conclusion_of_no_effect_can_tip_too_and_a_firm_one_need_not(trial):
    levelled = trial.assign(change=trial["change"] + 0.6 * (trial["arm"] == "active"))
    null = estimate(levelled, tipping="change[arm=active]", term="arm").tipping
    assert "It first excludes zero" in null.sentence
    assert "The other way, it takes" in null.sentence
    steep = trial.assign(change=trial["change"] + trial["age"] / 2).dropna().reset_index(drop=True)
    steep.loc[:5, "change"] = np.nan
    firm = estimate(steep, tipping="change", term="age").tipping
    assert firm.shifts is None
    assert "holds for every shift" in firm.sentence


@pytest.mark.parametrize("arms", [["active"], ["active", "placebo"]])
def test_the_command_draws_a_curve_for_one_shift_and_a_map_for_two(command, trial, arms):
    trial.to_csv("trial.csv", index=False)
    line = "estimate trial.csv --formula 'change ~ arm + age' --draws 5 --json"
    swept = " ".join(f"--tipping 'change[arm={arm}]'" for arm in arms)
    result = json.loads(command(f"{line} {swept} --term arm --out page.html").stdout)["tipping"]
    pairs = zip(result["columns"], result["shifts"], strict=True)
    shifts = " ".join(f"--shift '{name}={shift}'" for name, shift in pairs)
    tipped = json.loads(command(f"{line} {shifts}").stdout)["terms"][result["term"]]
    assert tipped["low"] == pytest.approx(0, abs=0.02)
    plot = base64.b64decode(re.search('base64,([^"]+)', Path("page.html").read_text())[1]).decode()
    assert all(f"Shift of change[arm={arm}]" in plot for arm in arms)
