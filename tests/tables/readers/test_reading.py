import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import unskew
from support.generated import EVENTS, TABLE, patients, stays
from unskew.kinds.readers import read_given
from unskew.tables.readers.panel_file import read_alike

nan = np.nan


def read(source, **roles):
    return read_given(source, roles).data


def column(cells, **roles):
    table = pd.DataFrame({"x": cells, "y": np.arange(len(cells)) % 2})
    rows = read(table, label="y", **roles)
    return rows.values.ravel().tolist(), rows.layout.variables[0].levels


SAVED = {
    "commas": lambda t, p: t.to_csv(p, index=False),
    "German": lambda t, p: t.to_csv(p, index=False, sep=";", decimal=",", encoding="cp1252"),
    "UTF-16": lambda t, p: t.to_csv(p, index=False, sep="\t", encoding="utf-16", na_rep="NA"),
    "an index": lambda t, p: t.to_csv(p, na_rep="?"),
    "a title": lambda t, p: p.write_text("Export of May\n\n" + t.to_csv(index=False) + ",,\n"),
    "shouting": lambda t, p: p.write_text(t.to_csv(index=False).upper().replace(",", " , ")),
    "words": lambda t, p: t.replace({c: {0: "No", 1: "yes"} for c in ("died", "smoker")}).to_csv(
        p, index=False
    ),
    ".parquet": lambda t, p: t.to_parquet(p),
    ".xlsx": lambda t, p: t.to_excel(p, index=False),
    ".jsonl": lambda t, p: t.to_json(p, orient="records", lines=True),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(way, tmp_path):
    path, clean = tmp_path / f"table{way if way[0] == '.' else '.csv'}", read(patients(), **TABLE)
    SAVED[way](patients(), path)
    saved = read(path, **TABLE)
    assert_array_equal(saved.values, clean.values)
    assert saved.rows[["id", "target"]].equals(clean.rows[["id", "target"]])


@given(
    st.lists(st.integers(-(10**7), 10**7) | st.none(), min_size=2),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
)
def test_numbers_survive_any_grouping_and_decimal_mark(cents, marks):
    spelling = str.maketrans(dict(zip(",.", marks, strict=True)))
    cells = ["" if c is None else f"{c / 100:,.2f}".translate(spelling) for c in cents]
    expected = np.array([nan if c is None else c / 100 for c in cents], np.float32)
    assert_array_equal(column(cells)[0], expected)


@pytest.mark.parametrize(
    ("cells", "roles", "values", "warning"),
    [
        (["0", "", "3"], {}, [0, nan, 3], None),
        (["-1", "-1.0", "3"], {"missing": "x=-1"}, [nan, nan, 3], None),
        ([-1, 2, 3], {"missing": {"*": -1}}, [nan, 2, 3], None),
        (["ND", "2", "nd"], {"missing": ["X=ND"]}, [nan, 2, nan], None),
        (["<10", "12", ">= 50"], {}, [10, 12, 50], "read as their bound"),
        ([np.inf, 1, 2], {}, [nan, 1, 2], "infinite values count as gaps"),
        (["(5)", "2.5-", "1"], {}, [-5, -2.5, 1], None),
        (["$1,200.50", "-$3", "4"], {}, [1200.5, -3, 4], None),
        (["70 kg", "<40KG", "?"], {}, [70, 40, nan], "read as their bound"),
        (["5%", "7.5 %"], {}, [5, 7.5], None),
        (["1,234", "950"], {"decimal": "point"}, [1234, 950], None),
        ([-1, *range(50, 70)], {"numbers": "x"}, [-1, *range(50, 70)], None),
        ([1e7, *range(50, 70)], {}, [1e7, *range(50, 70)], "far from all others"),
    ],
)
def test_odd_cells_are_read_or_reported(cells, roles, values, warning, caplog):
    assert_array_equal(column(cells, **roles)[0], values)
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize(
    ("cells", "roles", "values", "levels"),
    [
        (["F", "M", "f ", "?"], {}, [0, 1, 0, nan], ["F", "M"]),
        (["caf\u00e9", "Cafe\u0301.", "tea"], {}, [0, 0, 1], ["caf\u00e9", "tea"]),
        (["None", "aspirin", ""], {}, [1, 0, nan], ["aspirin", "None"]),
        ([3.0, 1.0, nan], {"categories": "x"}, [1, 0, nan], ["1", "3"]),
    ],
)
def test_words_and_codes_are_categories(cells, roles, values, levels):
    assert_array_equal(column(cells, **roles)[0], values)
    assert column(cells, **roles)[1] == levels


def test_a_later_row_is_read_with_the_decimal_mark_of_training():
    layout = read(pd.DataFrame({"x": ["0,5", "1,250"], "y": [0, 1]}), label="y").layout
    assert read_alike(pd.DataFrame({"x": ["1,250"]}), layout).values.item() == 1.25


def test_a_sentinel_is_one_columns_only():
    table = pd.DataFrame({"pressure": [-1, 80], "excess": [-1, 2], "y": [0, 1]})
    assert_array_equal(read(table, label="y", missing="pressure=-1").values[0, 0], [nan, -1])


@pytest.mark.parametrize(
    ("labels", "positive", "targets"),
    [
        (["Alive", "dead", "alive "], None, [0, 1, 0]),
        (["Alive", "dead", "alive"], "ALIVE", [1, 0, 1]),
        (["F", "M", "M"], None, [1, 0, 0]),
        (["a", "b", "c"], "c", [0, 0, 1]),
        ([1, 2, 2], None, [0, 1, 1]),
        (["yes", "no", "no"], "no", [0, 1, 1]),
        ([1, 4, 5], ">3", [0, 1, 1]),
        ([1.5, 4, 5], None, [1.5, 4, 5]),
    ],
)
def test_labels(labels, positive, targets):
    table = pd.DataFrame({"x": [1, 2, 3], "y": labels})
    assert read(table, label="y", positive=positive).targets.tolist() == targets


@pytest.mark.parametrize(
    ("labels", "asked", "classes"),
    [(["b", "A", "c", "a "], False, ["A", "b", "c"]), ([9, 2, 10, 2.0], True, ["2", "9", "10"])],
)
def test_three_labels_are_classes(labels, asked, classes, caplog):
    table = pd.DataFrame({"x": range(8), "y": labels * 2})
    rows = read(table, label="y", classes=asked)
    assert (rows.layout.classes, rows.layout.positive) == (classes, None)
    assert rows.targets.tolist() == [1, 0, 2, 0] * 2
    assert "under 5 rows" in caplog.text
    later = table[:2].assign(y=[labels[2], 77])
    assert_array_equal(read_alike(later, rows.layout, labelled=True).targets, [2, nan])


@pytest.mark.parametrize(
    ("table", "roles", "message"),
    [
        (patients(), {"label": "dead"}, "Did you mean 'died'"),
        (patients(), TABLE | {"drop": "agee"}, "for --drop. Did you mean 'age'"),
        (patients(), TABLE | {"missing": "age"}, "weight=-1"),
        (patients(), {"label": "visit", "classes": True}, "400 classes, over 50"),
        (patients(9), {"label": "visit", "classes": True}, "most have one row"),
        (patients(), TABLE | {"classes": True, "positive": "1"}, "Give one"),
        (patients(), {}, "--label for a table"),
        (patients(), TABLE | {"layer": "raw"}, "--layer is for a count matrix"),
        (patients(), TABLE | {"value": "age"}, "needs --time and --variable"),
        (patients().assign(died=0), TABLE, "same outcome"),
        (patients()[["visit", "died"]], TABLE, "no column left"),
        (patients().rename(columns={"age": "Ward"}), TABLE, "two columns named"),
        (pd.DataFrame({"x": ["1,234", "950"], "y": [0, 1]}), {"label": "y"}, "--decimal"),
        (
            patients(2).assign(t=["01/02/2024", "03/04/2024"], died=[0, 1]),
            TABLE | {"time": "t"},
            "--dates",
        ),
    ],
)
def test_a_refusal_names_the_way_out(table, roles, message):
    with pytest.raises(unskew.UnskewError) as refusal:
        read(table, **roles)
    assert message in refusal.value.message


def test_new_rows_are_matched_by_name_and_keep_their_ids(caplog):
    table = patients()
    model = unskew.fit(table, **TABLE, method="boosting", settings={"trees": 20, "penalty": 1})
    shuffled = table[table.columns[::-1]].drop(columns="died").rename(columns={"age": " AGE"})
    assert model.predict(shuffled.assign(more=1)).equals(model.predict(table))
    assert model.predict(table)["visit"].equals(table["visit"])
    with pytest.raises(unskew.DataError, match="'ward' mostly lacks training's 3 categories"):
        model.predict(table.assign(ward="new"))
    assert np.isfinite(model.predict(table.assign(ward="new"), force=True)["score"]).all()
    assert "training did not see" in caplog.text
    with pytest.raises(unskew.DataError, match="such as 'age'"):
        model.predict(table.drop(columns="age"))


def events(times, **roles):
    lines = {"stay": [1, 1, 1, 1, 2], "hour": times, "name": ["HR", "hr ", "HR", "HR", "Na"]}
    table = pd.DataFrame(lines | {"value": [70, 80, -1, 90, 140]})
    outcomes = pd.DataFrame({"stay": [1, 2, 3], "died": [0, 1, 0], "leak": 1})
    return read(table, **EVENTS, outcomes=outcomes, missing="hr=-1", steps=2, **roles)


@pytest.mark.parametrize(
    "times",
    [
        [0, 0.5, 0.75, 2, 0],
        ["00:00", "0:30", "00:45:00", "02:00", "00:00"],
        [f"2024-03-0{t}" for t in ("1 08:00", "1T08:30", "1 08:45", "1 10:00", "7")],
        ["13/3/24 08:00", "13/3/24 08:30", "13/3/24 08:45", "13/3/24 10:00", "1/4/24"],
        1.7e9 + np.array([0, 1800, 2700, 7200, 1e6]),
    ],
)
def test_the_last_real_reading_of_a_step_wins_however_time_is_written(times):
    expected = [[[80, nan], [90, nan]], [[nan, 140], [nan, nan]], [[nan, nan]] * 2]
    assert_array_equal(events(times).values, expected)


def test_no_event_after_the_time_of_prediction_is_used():
    assert_array_equal(events([0, 0.5, 0.75, 2, 0], until=1).values[0, :, 0], [70, 80])


def test_check_proposes_roles_and_accounts_for_every_row(command):
    table, (lines, outcomes) = patients(), stays()
    table.loc[:4, "died"] = nan
    table.rename(columns={"visit": "visit_id"}).to_csv("table.csv", index=False)
    facts = json.loads(command("check table.csv --json").stdout)
    assert facts["proposed_roles"] == {"label": "died", "id": "visit_id"}
    assert facts["rows"] == {
        "read": 400,
        "dropped": {"no label": 5},
        "merged": 0,
        "kept": {"cases": 395},
    }

    lines.rename(columns={"name": "variable"}).to_csv("events.csv", index=False)
    outcomes[10:].to_csv("outcomes.csv", index=False)
    assert "--outcomes FILE" in command("check events.csv").stdout
    rows = json.loads(
        command("check events.csv --outcomes outcomes.csv --label died --json").stdout
    )["rows"]
    assert rows["read"] == len(lines) + 230
    assert rows["dropped"] == {"no outcome": (lines["stay"] < 10).sum()}


def test_check_recognises_counts_and_a_second_outcome(command):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (40, 30))).add_prefix("cell")
    counts.rename(index="gene{}".format).to_csv("counts.csv")
    patients().assign(outcome_2=1, outcome_3=0).to_csv("table.csv", index=False)
    assert command("check counts.csv").stdout.startswith("Proposed roles: --counts\n")
    assert "--label died --drop outcome_2,outcome_3" in command("check table.csv").stdout


@pytest.mark.parametrize("method", ["auto", "median", "knn"])
def test_impute_keeps_units_order_and_known_cells_and_marks_the_rest(command, method):
    table = patients().sample(frac=1, random_state=0).replace({"smoker": {0: "No", 1: "Yes"}})
    table = table.assign(crp=["<5", "8 mg", None, *range(397)], never=nan)
    table.iloc[5, 1:7] = nan
    table.to_csv("labs.csv", index=False)
    command(f"impute labs.csv --id visit --label died --method {method} --out full.csv")
    before, after = (pd.read_csv(name, dtype=str) for name in ("labs.csv", "full.csv"))
    mask = pd.read_csv("full.mask.csv")
    assert mask.equals(before.isna().assign(never=False))
    assert after.drop(columns="never").notna().all(axis=None)
    assert after.mask(mask).fillna("").equals(before.fillna("").replace(r"\.0$", "", regex=True))
    assert after["sodium"].astype(float).between(130, 150).all()
    assert set(after["smoker"]) == {"Yes", "No"}
    assert set(after["ward"]) == {"cardiac", "general", "surgical"}


def test_impute_learns_from_other_columns_but_never_from_the_label():
    table = patients().set_index("visit")
    result = unskew.impute(table, label="died")
    guessed = result.values[result.filled["sodium"] & table["age"].notna()]
    assert (guessed["sodium"] - 140 - (guessed["age"] - 55) / 6).abs().mean() < 1
    flipped = unskew.impute(table.assign(died=table["sodium"] > 140), label="died").values
    assert flipped.drop(columns="died").equals(result.values.drop(columns="died"))


def test_impute_never_overwrites_its_input(command):
    patients().to_csv("labs.csv", index=False)
    before = Path("labs.csv").read_bytes()
    assert "is the input" in command("impute labs.csv --out ./labs.csv", code=2).stderr
    assert Path("labs.csv").read_bytes() == before


def test_anyones_scores_for_a_table_are_measured():
    table = patients().assign(score=lambda rows: 0.1 + 0.8 * rows["died"])
    found = unskew.evaluate(table, label="died", group="ward")
    assert (found["auc"].value, found["auprc"].value) == (1, 1)
    assert found["brier"].value == pytest.approx(0.01)
    assert found["auc"].n == 3 + table["ward"].isna().sum()
