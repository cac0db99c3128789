"""Multiple imputation of a user's table."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import unskew
from support.generated import patients


def survey(rows=400):
    """Only those who ever smoked are asked whether they do now, and how much."""
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, rows)
    ever = rng.random(rows) < 0.5
    now = pd.Series(rng.choice(["Yes", "No"], rows)).where(ever).mask(rng.random(rows) < 0.1)
    return pd.DataFrame(
        {
            "age": age,
            "ever": pd.Series(ever.astype(float)).mask(rng.random(rows) < 0.1),
            "now": now,
            "brand": pd.Series(rng.choice(["red", "blue"], rows)).where(ever),
            "lung": 5 - age / 30 - (now == "Yes") + rng.normal(0, 0.3, rows),
        }
    )


def test_draws_are_stacked_as_r_stacks_them_and_keep_every_observed_cell(command):
    table = patients(200).assign(note="=kept", empty=np.nan)
    table.to_csv("visits.csv", index=False)
    line = "impute visits.csv --id visit --drop note --draws 3 --no-guard --json --out draws.csv"
    facts = json.loads(command(f"{line} --report draws.html").stdout)
    draws = pd.read_csv("draws.csv", dtype={"visit": str})
    gaps = table.isna().assign(empty=False)
    assert list(draws) == [".imp", ".id", *table]
    assert draws[".imp"].tolist() == [1] * 200 + [2] * 200 + [3] * 200
    assert draws[".id"].tolist() == list(range(1, 201)) * 3
    tables = [rows.iloc[:, 2:].reset_index(drop=True) for _, rows in draws.groupby(".imp")]
    for completed in tables:
        pd.testing.assert_frame_equal(completed.mask(gaps), table, check_dtype=False)
        assert completed.drop(columns="empty").notna().all(axis=None)
        for name in ("ward", "smoker", "excess"):
            assert set(completed[name]) == set(table[name].dropna())
    assert not tables[0].equals(tables[1])
    assert pd.read_csv("draws.mask.csv").equals(gaps)
    assert facts["imputed"]["age"]["gaps"] == gaps["age"].sum()
    assert "'empty' has no values" in facts["warnings"][0]
    assert Path("draws.html").read_text().count("<img") == 12


def test_the_seed_alone_decides_the_draws(monkeypatch):
    def drawn(seed=0):
        return unskew.impute(patients(150), id="visit", draws=4, iterations=3, seed=seed).values

    alone = drawn()
    monkeypatch.setattr("unskew.tables.imputation.chains.imputations._MIN_CELLS_FOR_THREADS", 0)
    with threadpool_limits(3):
        assert drawn().equals(alone)
    assert not drawn(seed=1).equals(alone)


def test_draws_keep_a_slope_and_a_spread_with_the_label_among_the_inputs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    y = 0.5 * x + rng.normal(size=4000)
    table = pd.DataFrame({"x": np.where(y + rng.normal(size=4000) > 0.3, np.nan, x), "y": y})
    draws = unskew.impute(table, label="y", draws=10).values
    assert np.polyfit(draws["x"], draws["y"], 1)[0] == pytest.approx(0.5, abs=0.05)
    assert (draws["x"].mean(), draws["x"].std()) == pytest.approx((0, 1), abs=0.06)


def test_a_formula_keeps_its_interaction_in_the_draws():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 2000))
    table = pd.DataFrame(
        {"x": np.where(np.arange(2000) % 2, x, np.nan), "z": z, "y": x * z + noise}
    )

    def interaction(**options):
        draws = unskew.impute(table, draws=3, **options).values
        return unskew.estimate(draws, formula="y ~ x * z").terms["x:z"].value

    assert interaction() < 0.7
    assert interaction(formula="y ~ x * z") == pytest.approx(1, abs=0.08)


def test_cells_are_filled_in_the_columns_own_spelling_and_bounds():
    rng = np.random.default_rng(0)
    level = rng.normal(size=300)
    table = pd.DataFrame(
        {
            "level": level,
            "dose": [f"{max(0, round(3 * x))} mg" for x in level],
            "scale": (3 + 2 * level + rng.normal(size=300)).round().clip(1, 5),
            "answer": np.where(level + rng.normal(size=300) > 0, "Yes", "No"),
            "code": [f"c{int(6 * x) + 30}" for x in level],
            "same": 7,
        },
        index=range(1000, 1300),
    )
    incomplete = table.mask((rng.random(table.shape) < 0.3) & (table.columns != "level"))
    imputed = unskew.impute(incomplete, draws=2)
    assert imputed.filled.equals(incomplete.isna())
    assert imputed.values["dose"].isin(range(15)).all()
    for name in ("scale", "answer", "code", "same"):
        assert set(imputed.values[name]) <= set(incomplete[name].dropna())
    codes = imputed.values["code"].str[1:].astype(int)  # too many for a multinomial model
    assert codes.corr(imputed.values["level"]) > 0.9


def test_codes_and_dates_keep_their_spelling(command):
    rng = np.random.default_rng(0)
    day = rng.integers(300, size=200)
    table = pd.DataFrame(
        {
            "day": day,
            "zip": rng.choice(["00123", "04567", "10001"], 200),
            "record": [str(10**19 + row) for row in range(200)],
            "seen": (pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")).strftime("%d/%m/%Y"),
        }
    )
    incomplete = table.mask((rng.random(table.shape) < 0.3) & table.columns.isin(["zip", "seen"]))
    incomplete.to_csv("visits.csv", index=False)
    command("impute visits.csv --draws 1 --out draws.csv")
    drawn = pd.read_csv("draws.csv", dtype=str).astype({"day": int})[list(table)]
    pd.testing.assert_frame_equal(drawn.mask(incomplete.isna()), incomplete)
    assert set(drawn["zip"]) == set(table["zip"])
    assert pd.to_datetime(drawn["seen"], dayfirst=True).dt.dayofyear.corr(table["day"]) > 0.99


def test_a_file_keeps_every_digit_and_the_rows_that_lack_everything(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 2)) / 1000, columns=["x", "y"])
    table = table.mask(rng.random(table.shape) < 0.3)
    table.to_csv(tmp_path / "table.csv", index=False)
    drawn = unskew.impute(tmp_path / "table.csv", draws=1).values
    assert drawn[["x", "y"]].mask(table.isna()).equals(table)


def test_a_groups_rows_inform_each_other_and_share_what_is_the_groups():
    rng = np.random.default_rng(0)
    patient = np.arange(100).repeat(5)
    born = rng.integers(1940, 2000, 100)[patient]
    level = rng.normal(0, 3, 100)[patient]
    table = pd.DataFrame({"patient": patient, "born": born, "level": level + rng.normal(size=500)})
    lost = np.c_[
        np.zeros(500, bool), (patient < 10) | (rng.random(500) < 0.3), rng.random(500) < 0.3
    ]
    draws = unskew.impute(table.mask(lost), group="patient", draws=2).values
    assert (draws.groupby([".imp", "patient"])["born"].nunique() == 1).all()
    assert np.corrcoef(draws["level"][:500][lost[:, 2]], level[lost[:, 2]])[0, 1] > 0.7


def test_more_columns_than_rows_and_columns_that_repeat_are_drawn():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(30, 40))).add_prefix("v")
    table = table.assign(total=table["v0"] + table["v1"], twin=table["v0"], huge=1e12 * table["v2"])
    draws = unskew.impute(table.mask(rng.random(table.shape) < 0.2), draws=2, iterations=3).values
    assert (draws[list(table)].abs().max() < 3 * table.abs().max()).all()


def test_a_chain_that_has_not_settled_is_named():
    """Shifts of two columns that are missing together feed each other for many iterations."""
    first, noise, other = np.random.default_rng(0).normal(size=(3, 600))
    table = pd.DataFrame({"first": first, "second": first + 0.3 * noise, "other": other})
    table.loc[:150, ["first", "second"]] = np.nan

    def warnings(**options):
        return unskew.impute(table, draws=6, **options).facts["warnings"]

    assert not warnings()
    assert "not settled for 'first', 'second'" in warnings(shift={"first": 0.1})[0]
    assert not warnings(shift={"first": 0.1}, iterations=60)


@pytest.mark.parametrize("options", [{"method": "mice"}, {"draws": 3}])
def test_a_skipped_question_is_found_and_once_declared_is_not_imputed(options):
    table = survey()
    warnings = unskew.impute(table, **options).facts["warnings"]
    assert ["--skip 'now if ever=0'" in warning for warning in warnings] == [True, False]
    imputed = unskew.impute(table, skip=["now=no if ever=0", "Brand if ever = 0"], **options)
    values = imputed.values
    never = values["ever"] == 0
    assert not imputed.facts["warnings"]
    assert set(values.loc[never, "now"]) == {"No"}
    assert values["brand"].isna().equals(never)
    assert values.drop(columns="brand").notna().all(axis=None)


def test_draws_leave_what_looks_skipped_empty_unless_told_otherwise():
    drawn = unskew.impute(survey(), draws=2).values
    assert drawn["brand"].isna().equals(drawn["ever"] == 0)
    assert unskew.impute(survey(), draws=2, skip="none").values.notna().all(axis=None)


def test_a_histogram_of_rounded_values_has_no_false_dips():
    values = np.tile(np.arange(31) / 10, 40)
    table = pd.DataFrame({"x": np.r_[values, [np.nan] * 5], "z": np.arange(1245) % 7})
    (column,) = unskew.impute(table, draws=1).drawn
    assert np.ptp(column.observed[1:-1]) == 0


def test_an_analysis_keeps_skipped_rows_only_if_their_answer_is_known():
    table = survey()
    options = {"formula": "lung ~ age + now", "draws": 3}
    with pytest.raises(unskew.DataError, match="'now' is empty in the 189 rows with ever=0"):
        unskew.estimate(table, **options)
    assert unskew.estimate(table, skip="none", **options).rows == 400
    known = unskew.estimate(table, skip="now=no if ever=0", **options)
    assert (known.rows, known.warnings) == (400, [])
    assert known.terms["now[T.Yes]"].value == pytest.approx(-1, abs=0.12)
    asked = unskew.estimate(table, skip="now if ever=0", **options)
    assert asked.rows == np.sum(table["ever"] != 0)
    assert "rows are left out" in asked.warnings[0]


def test_check_describes_the_gaps():
    table = survey(2000).assign(lung=lambda t: t["lung"].mask(t["age"] > 70), died=[0, 1] * 1000)
    table.loc[0, "age"] = np.nan
    account = unskew.check(table, label="died")
    gaps = account.summary["gaps"]
    text = str(account)
    assert gaps["complete_rows"] == len(table.dropna())
    counts = table.isna().value_counts()
    assert gaps["patterns"][0] == {
        "columns": ["now", "brand"],
        "rows": counts[False, False, True, True, False, False],
    }
    predictors = {c["name"]: [p["variable"] for p in c["predictors"]] for c in gaps["columns"]}
    assert (predictors["lung"], predictors["ever"]) == (["age"], [])
    lung = next(column for column in gaps["columns"] if column["name"] == "lung")["predictors"][0]
    assert lung["lacking"] == pytest.approx(table["age"][table["lung"].isna()].mean())
    assert [(s["column"], s["condition"]) for s in gaps["skipped"]] == [
        ("now", "ever=0"),
        ("brand", "ever=0"),
    ]
    assert "99.9% observed: age" in text
    assert "Where lung is missing, age averages 75 against" in text
    assert "gaps" not in unskew.check(table.dropna(), label="died").summary


def test_check_describes_the_labels_gaps_and_passes_over_an_empty_column():
    table = survey()[["age", "lung"]].assign(lung=lambda t: t["lung"].mask(t["age"] > 60), no=None)
    gaps = unskew.check(table.reset_index(), id="index", label="lung").summary["gaps"]
    assert gaps["patterns"] == [{"columns": ["lung"], "rows": np.sum(table["age"] > 60)}]
    assert gaps["incomplete_rows_differ"][0]["variable"] == "age"


@pytest.mark.parametrize("options", [{"method": "mean"}, {"draws": 2, "iterations": 2}])
def test_no_never_smoker_of_nhanes_is_made_to_smoke(mirror, options):
    table = pd.read_csv(mirror / "nhanes/nhanes_2017_2020.csv")
    table = table[["age", "female", "hdl", "drinks_per_day", "ever_smoked", "smokes_now"]]
    skipped = {"column": "smokes_now", "condition": "ever_smoked=0", "rows": 4979}
    assert unskew.check(table, label="female").summary["gaps"]["skipped"] == [skipped]
    filled = unskew.impute(table, skip="smokes_now=0 if ever_smoked=0", **options).values
    assert set(filled.query("ever_smoked == 0")["smokes_now"]) == {0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shift": {"age": 1}}, "`draws=20` too"),
        ({"report": "page.html"}, "`draws=20` too"),
        ({"draws": 2, "method": "knn"}, "draws need mice"),
        ({"draws": 0}, "draws"),
        ({"draws": 2, "counts": True}, "is for tables"),
        ({"skip": ["ever if now=yes", "now if ever=0"]}, "skip itself"),
        ({"skip": "age=old if ever=0"}, "holds numbers"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(unskew.ConfigError, match=message):
        unskew.impute(survey(40), **options)
