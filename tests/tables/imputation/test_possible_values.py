"""Bounds, derived columns, ordered categories and limits of detection."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import unskew
from benchmarks import imputation_coverage as benchmark
from benchmarks import study_designs as designs


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("unit", [1, 100])
def test_a_share_stays_under_its_ceiling_unless_bounds_say_otherwise(random, unit):
    x = random.normal(size=600)
    share = unit * (0.75 + 0.15 * x + random.normal(0, 0.03, 600))
    table = pd.DataFrame(
        {"x": x, "share": np.where((x > 1) | (share > 0.96 * unit), np.nan, share)}
    )
    guessed = unskew.impute(table, draws=2)
    assert guessed.values["share"].max() == unit
    assert f"at most {unit}" in guessed.facts["sentence"]
    assert unskew.impute(table, draws=2, bounds="share=0:").values["share"].max() > unit
    stated = unskew.impute(table, draws=2, bounds={"share": (None, 0.97 * unit)})
    assert stated.values["share"].max() == pytest.approx(0.97 * unit)


def test_a_shifted_rating_stays_on_its_scale_and_moves_by_the_shift_where_it_can(random):
    table = pd.DataFrame({"rating": random.integers(1, 6, 2000), "x": random.normal(size=2000)})
    table.loc[:999, "rating"] = np.nan
    plain, shifted = (
        unskew.impute(table, draws=1, shift=shift).values["rating"][:1000]
        for shift in (None, "rating=0.4")
    )
    assert set(shifted) == {1, 2, 3, 4, 5}
    assert (shifted - plain)[plain < 5].mean() == pytest.approx(0.4, abs=0.06)


@pytest.mark.parametrize("has_column", [True, False])
def test_a_derived_column_follows_its_sources_and_keeps_its_slope(random, has_column):
    table = designs.body_mass(random, 2000)
    if not has_column:
        del table["bmi"]
    options = {"derive": "bmi=weight/height^2", "draws": 2, "formula": "y ~ bmi"}
    drawn = unskew.impute(table, **options).values
    np.testing.assert_allclose(drawn["bmi"], drawn["weight"] / drawn["height"] ** 2)
    assert unskew.estimate(table, **options).terms["bmi"].value == pytest.approx(0.2, abs=0.02)


def test_a_source_that_a_derived_value_decides_is_computed(random):
    table = designs.body_mass(random).dropna().reset_index(drop=True)
    hidden = table.assign(height=table["height"].mask(table.index < 50))
    drawn = unskew.impute(hidden, derive="bmi=weight/height^2", draws=1).values
    np.testing.assert_allclose(drawn["height"], table["height"])


@pytest.mark.parametrize("is_typed", [True, False])
def test_ordered_categories_are_compared_and_shifted_by_their_order(random, is_typed):
    table = designs.stages(random, 400)
    words = ["none", "mild", "moderate", "severe", "fatal"]
    table["stage"] = table["stage"].cat.rename_categories(words)
    options = {"draws": 2}
    if not is_typed:
        table["stage"] = table["stage"].astype(object)
        with pytest.raises(unskew.ConfigError, match="have no order"):
            unskew.estimate(table, formula="y ~ I(stage > 'mild')")
        options["bounds"] = f"stage={'<'.join(words)}"
    plain, shifted = (
        unskew.impute(table, shift=shift, **options).values["stage"].map(words.index)
        for shift in (None, "stage=1")
    )
    assert (
        plain[:400]
        .mask(table["stage"].isna())
        .equals(table["stage"].astype(object).map(words.index, na_action="ignore"))
    )
    assert (shifted >= plain).all()
    assert shifted.mean() > plain.mean() + 0.15
    result = unskew.estimate(table.dropna(), formula="I(stage > 'mild') ~ 1", **options)
    share = table["stage"].dropna().isin(words[2:]).mean()
    assert expit(result.terms["Intercept"].value) == pytest.approx(share)


def test_values_beyond_a_limit_are_drawn_there_with_no_warning(random, caplog):
    x = random.normal(size=3000)
    level = np.exp(2.6 + 0.4 * x + 0.4 * random.normal(size=3000))
    cells = np.select([level < 10, level > 30], ["<10", ">30"], level.round(2).astype(str))
    cells[random.random(3000) < expit(x - 2)] = ""
    imputed = unskew.impute(pd.DataFrame({"x": x, "level": cells}), draws=1)
    drawn = imputed.values["level"]
    assert drawn[cells == "<10"].between(0, 10, "neither").all()
    assert (drawn[cells == ">30"] > 30).all()
    for cell in "<10", ">30", "":
        assert drawn[cells == cell].mean() == pytest.approx(level[cells == cell].mean(), rel=0.06)
    assert imputed.filled["level"].tolist() == np.isin(cells, ["<10", ">30", ""]).tolist()
    assert not caplog.text


@pytest.mark.parametrize("role", ["the outcome", "an input", "a logged input"])
def test_a_regression_with_values_below_a_limit_is_unbiased(random, role):
    scenario = benchmark.scenarios()[f"Below a limit, {role}"]
    table = scenario.simulate(random, rows=4000)
    result = unskew.estimate(table, formula=scenario.formula, draws=2, iterations=4)
    for name, truth in scenario.truth.items():
        assert abs(result.terms[name].value - truth) < 3 * result.terms[name].standard_error


def test_a_limit_holds_at_every_visit(random):
    table = designs.dropout(random, "ar1").dropna().reset_index(drop=True)
    level = np.exp(table["y"])
    table["y"] = level.round(3).astype(str).mask(level < 0.6, "<0.6")
    drawn = unskew.impute(table, group="person", time="visit", draws=1).values["y"]
    assert drawn[: len(table)][level < 0.6].between(0, 0.6, "neither").all()
    assert drawn[len(table) :].median() > 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("formula", [None, "y ~ C(visit)"])
@pytest.mark.parametrize("seed", range(3))
def test_skewed_visits_with_a_limit_do_not_drive_each_other_upwards(seed, formula):
    table = designs.dropout(np.random.default_rng(seed), "ar1").dropna().reset_index(drop=True)
    level = np.exp(table["y"])
    table["y"] = level.round(3).astype(str).mask(level < 0.6, "<0.6")
    drawn = unskew.impute(table, group="person", time="visit", formula=formula, draws=2).values
    assert drawn["y"].max() < 100 * level.max()


def test_a_column_that_is_nearly_all_below_its_limit_is_refused_unless_it_is_auxiliary(random):
    table = designs.assay(random, "input")
    table.loc[20:, "level"] = "<10"
    table.loc[::9, "y"] = np.nan
    with pytest.raises(unskew.DataError, match="in 'level' cannot be imputed"):
        unskew.estimate(table, formula="y ~ level")
    assert unskew.estimate(table, formula="y ~ z", draws=2).rows == 400


def test_options_that_a_derived_column_would_escape_are_refused():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"before": rng.normal(size=80), "after": rng.normal(size=80)})
    table.loc[:19, "after"] = np.nan
    table["change"] = table["after"] - table["before"]
    with pytest.raises(unskew.ConfigError, match="would not move"):
        unskew.estimate(table, formula="change ~ before", shift="after=1")
    with pytest.raises(unskew.ConfigError, match="is derived"):
        unskew.impute(table, draws=2, bounds="change=-9:9", derive="change=after-before")
