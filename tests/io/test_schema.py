"""A cell means what it says, whatever its batch or format. Where it may not, unskew asks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import unskew
from support.generated import EVENTS, ROLES, TABLE, patients, ratings, stays
from unskew import DataError
from unskew.kinds.readers import read_given
from unskew.tables.data import splits
from unskew.tables.readers.panel_file import read_alike

nan = np.nan
QUICK = {"method": "boosting", "settings": {"trees": 10, "penalty": 1}}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, **roles):
    return read_given(source, roles).data


def table_of(cells, rows=60):
    x = pd.Series(np.resize(np.array(cells, object), rows))
    return pd.DataFrame({"x": x, "z": np.arange(rows) % 7 + 0.5, "y": np.arange(rows) % 2})


def from_csv(cells, **roles):
    table_of(cells).to_csv("table.csv", index=False)
    return read("table.csv", label="y", **roles)


@pytest.mark.parametrize(
    ("cells", "roles", "levels"),
    [
        (["-", "+", "++"], {}, ["+", "++", "-"]),
        (["-", "1+", "2+"], {}, ["-", "1+", "2+"]),
        (["-", "pos"], {}, ["-", "pos"]),
        (["-", "red", "blue"], {}, ["blue", "red"]),
        (["-", "red", "blue"], {"categories": "x"}, ["-", "blue", "red"]),
        (["AA", "Aa", "aa"], {}, ["AA", "Aa", "aa"]),
        (["AaBb", "AABB", "aabb", "AaBB"], {}, ["AABB", "AaBB", "AaBb", "aabb"]),
        (["Male"] * 9 + ["male", "Female"], {}, ["Female", "Male"]),
        (["Male", "MALE", "Female"], {"categories": "x"}, ["Female", "Male"]),
        (["250", "250.0", "250.00"], {"categories": "x"}, ["250", "250.0", "250.00"]),
        (["1", "2", "NA"], {"categories": "x"}, ["1", "2"]),
        (["US", "NA", "DE", "FR", "GB"], {"categories": "x"}, ["DE", "FR", "GB", "NA", "US"]),
        (["K", "Na", "Cl", "NA"], {}, ["Cl", "K", "Na"]),
        (["006", "124", "999"], {}, ["006", "124", "999"]),
        (["0", "1", "2", "3+"], {}, ["0", "1", "2", "3+"]),
        (["1", "2", "3", "3B"], {}, ["1", "2", "3", "3B"]),
    ],
)
def test_levels(cells, roles, levels):
    rows = from_csv(cells, **roles)
    assert rows.layout.variables[0].levels == levels
    for cell, value in zip(cells, rows.values[:, 0, 0], strict=False):
        if cell in levels:
            assert levels[int(value)] == cell


@pytest.mark.parametrize("save", [None, "to_parquet", "to_feather"])
@pytest.mark.parametrize("levels", [["low", "?", "-", "Low", "NA"], [3, 1, 2]])
def test_a_formats_own_categories_keep_every_cell(levels, save):
    source = table_of(levels).astype({"x": pd.CategoricalDtype(levels)})
    if save:
        getattr(source, save)(path := f"table.{save[3:]}")
        source = path
    rows = read(source, label="y")
    found = np.array(rows.layout.variables[0].levels)[rows.values[:, 0, 0].astype(int)]
    assert found.tolist() == table_of(levels)["x"].astype(str).tolist()


BMI = [str(20 + step / 2) for step in range(30)]
DOUBTS = {
    "not detected": ([*BMI, "not detected"], {"missing": "x=not detected"}),
    "mostly not detected": ([*BMI[:12], *["ND"] * 30], {"missing": "x=ND"}),
    "-999": ([*BMI, "-999", "-99"], {"missing": ["x=-99", "x=-999"]}),
    "-999 among negatives": ([*BMI, "-3.5", "-999"], {"missing": "*=-999"}),
    "999": ([*BMI, "999"], {"numbers": "x"}),
    "a survey's 7 and 9": (["1", "2", "1", "2", "7", "9"], {"missing": ["x=7", "x=9"]}),
    "a survey's -9": (["1", "2", "3", "-9"], {"missing": "x=-9"}),
    "a scale's 8 and 9": ([*"1234589"], {"missing": ["x=8", "x=9"]}),
    "99.99": ([*BMI, "99.99"], {"missing": "x=99.99"}),
    "None among counts": (["None", *"1234"], {"missing": "x=None"}),
    "North America": (["EMEA", "NA", "APAC"], {"categories": "x"}),
    "fractions and percentages": ([f"0.{n}" for n in range(50, 70)] + ["60%"], {"drop": "x"}),
    "a laboratory's flags": (
        [f"{value} {flag}" for value in BMI[:8] for flag in "HL"],
        {"categories": "x"},
    ),
    "years first": ([f"24-06-{day:02}" for day in range(1, 29)], {"dates": "day-first"}),
    "three spellings": (["250", "250.0", "250.00", "401.9"], {"categories": "x"}),
    "case": (["Rr", "RR", "Gg", "GG"], {"categories": "x"}),
    "Namibia": (["US", "NA", "DE", "FR", "GB"], {"missing": "x=NA"}),
    "halves beside points": (["1", "2,5", "3,5"], {"decimal": "comma"}),
    "two units": ([f"{n} {unit}" for n in range(15) for unit in ("kg", "lb")], {"drop": "x"}),
    "dates": (
        [f"0{d}/0{m}/2024" for d in range(1, 7) for m in range(1, 7)],
        {"dates": "day-first"},
    ),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_two_readings_get_a_question_that_the_named_flag_settles(doubt):
    cells, answer = DOUBTS[doubt]
    with pytest.raises(DataError) as question:
        from_csv(cells)
    assert "'x'" in question.value.message
    assert f"--{next(iter(answer))}" in question.value.message
    from_csv(cells, **answer)


@pytest.mark.parametrize(
    "cells",
    [range(18, 100), range(-2, 3), range(-3, 30), [-1, 1], [0, 1, 2, 3, 5, 8, 9], [0, 5, 70, 99]],
)
def test_ordinary_numbers_get_no_question(cells):
    table = table_of(list(cells), 200)
    assert_array_equal(read(table, label="y").values[:, 0, 0], table["x"])


def test_a_century_is_not_guessed():
    with pytest.raises(DataError, match="century"):
        from_csv([f"19-Sep-{year}" for year in range(40, 95)])


def test_points_may_group_thousands_among_tabs_too():
    table_of(["850", "2.886", "1.147"]).drop(columns="z").to_csv("a.tsv", sep="\t", index=False)
    with pytest.raises(DataError, match="groups thousands"):
        read("a.tsv", label="y")


def test_a_labelled_code_above_a_scale_gets_a_question_in_any_language():
    labels = {"x": {1: "Schlecht", 5: "Gut", 7: "Weiß nicht"}}
    x = np.resize([1, 2, 3, 4, 5, 7], 60)
    with pytest.raises(DataError, match="x=7"):
        read(labelled(pyreadstat.write_sav, "a.sav", labels, x=x, y=x % 2), label="y")


def test_a_doubtful_column_outside_the_formula_needs_no_answer():
    table = table_of(["1", "2", "1", "7", "9"])
    assert "y" in unskew.estimate(table, formula="z ~ y").terms
    with pytest.raises(DataError, match="x=7"):
        unskew.estimate(table, formula="z ~ x")


def test_events_need_one_unit_for_each_variable_and_most_cases():
    lines, outcomes = stays()
    with pytest.raises(DataError, match="mg/dl and mmol/l"):
        read(
            lines.assign(unit=np.resize(["mg/dL", "mmol/L", "mg/dL"], len(lines))),
            **EVENTS,
            outcomes=outcomes,
        )
    with pytest.raises(DataError, match="have no event"):
        read(lines[lines["stay"] < 30], **EVENTS, outcomes=outcomes)


def test_all_questions_come_in_one_message():
    table = table_of([*BMI, "-999"]).assign(crp=np.resize([*BMI, "trace"], 60))
    with pytest.raises(DataError, match=r"(?s)2 columns.*'x' has -999.*'crp' has 'trace'"):
        read(table, label="y")


def test_several_choices_beside_decimal_points_are_flags():
    rows = from_csv(["1", "2", "3", "1,2", "2,4"])
    assert [v.name for v in rows.layout.variables] == ["z", "x=1", "x=2", "x=3", "x=4"]
    assert rows.values[4, 0, 1:].tolist() == [0, 1, 0, 1]
    with pytest.raises(DataError, match="categories"):
        unskew.estimate("table.csv", formula="y ~ x")


@pytest.mark.parametrize("form", ["%d %b %Y", "%B %d, %Y", "%d%b%Y", "%Y-%m-%d", "%d.%m.%y", None])
def test_dates_are_days(form):
    days = pd.date_range("2023-07-01", periods=60, freq="3D")
    table = table_of([0]).assign(x=days.strftime(form) if form else days)
    assert_array_equal(read(table, label="y").values[:, 0, 0], 19_539 + 3 * np.arange(60))


COLUMNS = {
    "signs": ["-", "+", "++", ""],
    "genotype": ["AA", "Aa", "aa"],
    "drug": ["None", "aspirin", "Statin", "?"],
    "smoker": ["y", "n", "Y", "NA"],
    "weight": ["70 kg", "<40 kg", "81.5", "not done"],
    "fee": ["1,250", "$3,400.50", "12", "(17)"],
    "tags": ["a|b", "b", "c|a", ""],
    "seen": [f"{day:02}/03/2024" for day in range(1, 29)],
    "code": ["250", "250.0", "250.00", "007"],
    "lactate": ["1.5", "2.25", "-1", "0.125"],
}
WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "tsv": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
    "parquet": lambda rows, path: rows.to_parquet(path, index=False),
    "jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "xlsx": lambda rows, path: rows.to_excel(path, index=False),
}


@pytest.fixture(scope="module")
def trained():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(cells, 200) for name, cells in COLUMNS.items()})
    table = table.astype(object).assign(y=rng.integers(2, size=200))
    return table, read(table, label="y", categories="code", missing="lactate=-1")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 199), min_size=1, max_size=6), st.sampled_from([None, *WRITERS]))
def test_a_row_has_the_same_values_in_any_batch_and_format(trained, tmp_path_factory, rows, form):
    table, panel = trained
    source = table.iloc[rows]
    if form:
        path = tmp_path_factory.getbasetemp() / f"batch.{form}"
        WRITERS[form](source, path)
        source = path
    assert_array_equal(read_alike(source, panel.layout).values, panel.values[rows])


@pytest.mark.parametrize(
    ("column", "cell"),
    [("weight", "150 lb"), ("lactate", "high"), ("lactate", "F"), ("seen", "03/25/2024")],
)
def test_a_later_cell_that_its_type_cannot_read_is_refused(trained, column, cell):
    table, panel = trained
    with pytest.raises(DataError, match=f"{column}.*{cell}"):
        read_alike(table[:1].assign(**{column: cell}), panel.layout)


def test_a_later_file_may_have_its_own_decimal_mark_unless_that_leaves_doubt():
    layout = from_csv(["1.5", "2"]).layout
    later = pd.DataFrame({"x": ["1,250", "0,5"], "z": 1})
    assert read_alike(later, layout).values[:, 0, 0].tolist() == [1.25, 0.5]
    with pytest.raises(DataError, match="groups thousands"):
        read_alike(later[:1], layout)
    with pytest.raises(DataError, match="in doubt"):
        read_alike(later, from_csv(["1,250.5", "2"]).layout)


@pytest.mark.parametrize(
    ("times", "later", "same"),
    [
        (lambda n: np.linspace(0, 90_000, n), 40_000, None),
        (lambda n: [f"{1 + k % 28:02}/03/2024" for k in range(n)], "05/03/2024", "2024-03-05"),
    ],
)
def test_a_time_keeps_the_scale_of_training(times, later, same):
    log = ratings(30, 20)
    log["at"] = times(len(log))
    model = unskew.fit(log, **ROLES, time="at", method="offsets")
    table = unskew.io.read_table(pd.DataFrame({"at": [later]}), {"time": "at"})
    expected = later if same is None else pd.Timestamp(same).timestamp() / 3600
    assert unskew.io.times.read_times(table, model._record.time_scale) == [expected]


def labelled(write, path, labels, **columns):
    write(pd.DataFrame(columns), path, variable_value_labels=labels)
    return path


@pytest.mark.parametrize(
    ("names", "event"), [({0: "Survived", 1: "Died"}, 1), ({1: "Yes", 2: "No"}, 1)]
)
@pytest.mark.parametrize(("write", "path"), [("write_dta", "a.dta"), ("write_sav", "a.sav")])
def test_fit_and_estimate_model_the_same_event(write, path, names, event):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    other = next(code for code in names if code != event)
    y = np.where(x + rng.logistic(size=300) > -1, event, other)
    labelled(getattr(pyreadstat, write), path, {"y": names}, x=x, y=y)
    assert unskew.estimate(path, formula="y ~ x").terms["x"].value > 0.5
    rows = read(path, label="y")
    assert_array_equal(rows.targets, y == event)
    for cells in y, pd.Series(y).map(names):
        later = read_alike(pd.DataFrame({"x": x, "y": cells}), rows.layout, labelled=True)
        assert_array_equal(later.targets, rows.targets)


def test_value_labels_name_codes_and_mark_gaps():
    labels = {
        "pain": {0: "None", 10: "Worst", 98: "Don't know"},
        "smoke": {1: "Never", 2: "Former", 3: "Current", 9: "Other"},
    }
    pain = np.resize([0, 4, 6, 10, 98], 60)
    smoke = np.resize([1, 2, 3, 9], 60)
    path = labelled(pyreadstat.write_dta, "a.dta", labels, pain=pain, smoke=smoke, y=pain % 4)
    rows = read(path, label="y", missing="smoke=9")
    assert rows.layout.variables[1].levels == ["Never", "Former", "Current"]
    assert_array_equal(rows.values[:5, 0].T, [[0, 4, 6, 10, nan], [0, 1, 2, nan, 0]])

    ends = labelled(pyreadstat.write_dta, "b.dta", labels, pain=[0, 10], smoke=[3, 9])
    as_codes = pd.DataFrame({"pain": [0, 10], "smoke": [3, 9]})
    as_words = pd.DataFrame({"pain": ["0", "Worst"], "smoke": ["current", ""]})
    for source in ends, as_codes, as_words:
        assert_array_equal(read_alike(source, rows.layout).values[:, 0], [[0, 2], [10, nan]])


@pytest.mark.parametrize("name", ["_Imputation_", "Imputation_", "_mi_m", "imputation"])
def test_stacked_imputations_are_pooled_whoever_stacked_them(name):
    stacked = unskew.impute(patients(150), id="visit", draws=3).values.drop(columns=".id")
    ours = unskew.estimate(stacked, formula="sodium ~ age", id="visit")
    renamed = stacked.rename(columns={".imp": name})
    assert unskew.estimate(renamed, formula="sodium ~ age", id="visit").terms == ours.terms
    with pytest.raises(DataError, match="several imputations"):
        read(renamed.drop(columns="visit"), label="died")


@pytest.mark.parametrize("positive", [None, ">50K"])
def test_labels_may_look_like_rules(positive):
    table = table_of(BMI).assign(y=np.resize(["<=50K", "<=50K", ">50K"], 60))
    rows = read(table, label="y", positive=positive)
    assert_array_equal(rows.targets, table["y"] == ">50K")
    assert_array_equal(read_alike(table[:3], rows.layout, labelled=True).targets, [0, 0, 1])


@pytest.mark.parametrize("numbers", [np.arange(60), np.random.default_rng(0).permutation(60) + 7])
def test_a_column_that_numbers_the_rows_is_left_out(numbers):
    table = table_of(numbers)
    assert [v.name for v in read(table, label="y").layout.variables] == ["z"]
    assert len(read(table, label="y", numbers="x").layout.variables) == 2
    assert "x" in unskew.estimate(table, formula="z ~ x").terms


def test_context_follows_the_same_rules():
    log = ratings(30, 20)
    log = log.assign(store=np.resize([101, 7, 230], len(log)), sign=np.resize(["-", "+"], len(log)))
    context = read(log, **ROLES, context="store,sign", categories="store").context
    assert context.levels == {"store": ["101", "230", "7"], "sign": ["+", "-"]}


def test_events_that_run_to_the_end_of_each_stay_get_a_question():
    lines, outcomes = stays()
    whole = lines[lines["hour"] <= lines["hour"].max() * (lines["stay"] % 10 + 1) / 10]
    with pytest.raises(DataError, match="until"):
        read(whole, **EVENTS, outcomes=outcomes)
    assert read(whole, **EVENTS, outcomes=outcomes, until=2).layout.grid.until == 2


@pytest.mark.parametrize("seed", range(5))
def test_a_users_table_is_split_with_its_rare_class_spread_evenly(seed):
    table = table_of(BMI, 1000).assign(id=range(1000), y=np.arange(1000) < 40)
    config = splits.SplitConfig(validation=0.15, test=0.25, stable=True)
    split = splits.split(read(table, label="y", id="id"), config, seed)
    assert [part.targets.sum() for part in split.parts().values()] == [24, 6, 10]


@pytest.mark.parametrize("factor", [88, 1 / 88])
def test_a_file_in_other_units_is_refused_and_a_lone_row_flagged(factor):
    table = patients()
    model = unskew.fit(table, **TABLE, **QUICK)
    converted = table.assign(sodium=table["sodium"] * factor)
    with pytest.raises(DataError, match="other units or codes: 'sodium'"):
        model.predict(converted)
    is_far = model.predict(converted, force=True)["fallback"]
    assert is_far.equals(table["sodium"].notna())
    lone = pd.concat([table, converted[is_far][:1]])
    assert np.flatnonzero(model.predict(lone)["fallback"]).tolist() == [len(table)]


def test_check_prints_the_schema(trained):
    text = str(unskew.check(trained[0], label="y", categories="code", missing="lactate=-1"))
    for line in "3 categories (AA, Aa, aa)", "a number, in kg", "a date, day-first", "-1 for a gap":
        assert line in text


def test_dollar_signs_in_a_name_are_text():
    table = patients(100).rename(columns={"lactate": "cost_$_per_$"})
    fit = unskew.estimate(table, formula="age ~ `cost_$_per_$`", draws=2, report="page.html")
    assert "cost_$_per_$" in Path("page.html").read_text()
    assert_allclose(fit.terms["Intercept"].value, 55, atol=15)
