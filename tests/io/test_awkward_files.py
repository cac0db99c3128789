"""Ordinary files that are easy to misread. Each gives the clean file's result, or a refusal."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from pyarrow import orc

import unskew
from support.generated import ROLES, TABLE, patients, ratings
from unskew import DataError
from unskew.io import read_whole
from unskew.io.writing import write_table
from unskew.kinds.readers import read_given

LOG = ratings(20, 15).assign(user=lambda rows: rows["user"].str[1:].astype(int))
VISITS = patients(120).sample(frac=1, random_state=0)
ITEMS = pd.DataFrame({"item": sorted(set(LOG["item"])), "price": np.arange(15) % 4 + 0.5})


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, **roles):
    return read_given(source, roles).data


def saved(text, name="file.txt"):
    Path(name).write_text(text)
    return name


def rows_of(source, **roles):
    return read(source, **ROLES | roles).log.to_frame().astype({"user": str, "item": str})


def assert_same_table(source, **roles):
    found, clean = read(source, **TABLE | roles), read(VISITS, **TABLE)
    assert [(v.name, v.levels) for v in found.layout.variables] == [
        (v.name, v.levels) for v in clean.layout.variables
    ]
    assert_array_equal(found.values, clean.values)
    assert_array_equal(found.targets, clean.targets)


def features_of(table, log=LOG, **roles):
    features = read(log, **ROLES, item_features=table, **roles).context.item_features
    entries = features.to_frame().astype({"id": str})
    entries["feature"] = entries["feature"].astype(str).str.partition(":")[2]
    return entries.pivot(index="id", columns="feature", values="value").fillna(0)


def as_r_does(frame, path, separator=" ", quoting=csv.QUOTE_NONNUMERIC):
    numbered = frame.set_axis([str(row + 1) for row in range(len(frame))])
    numbered.to_csv(path, sep=separator, index_label=False, quoting=quoting, na_rep="NA")


WITH_ROW_NAMES = {
    "r.txt": as_r_does,
    "r.tsv": lambda frame, path: as_r_does(frame, path, "\t"),
    "bare.txt": lambda frame, path: as_r_does(frame, path, quoting=csv.QUOTE_NONE),
    "pandas.csv": lambda frame, path: frame.to_csv(path),
    "twice.csv": lambda frame, path: frame.reset_index(names="Unnamed: 0").to_csv(path),
    "reset.csv": lambda frame, path: frame.reset_index().to_csv(path, index=False),
    "readr.csv": lambda frame, path: frame.to_csv(path, index_label="...1"),
    "x.csv": lambda frame, path: frame.reset_index(drop=True).to_csv(path, index_label="X"),
    "filtered.csv": lambda frame, path: frame.set_axis(range(2, 3 * len(frame), 3)).to_csv(
        path, index_label="X"
    ),
    "a.parquet": lambda frame, path: frame.to_parquet(path, index=True),
    "named.parquet": lambda frame, path: frame.rename_axis("n").to_parquet(path, index=True),
    "a.feather": lambda frame, path: frame.to_feather(path),
    "a.xlsx": lambda frame, path: frame.to_excel(path),
    "a.dta": lambda frame, path: frame.to_stata(path),
    "split.json": lambda frame, path: frame.to_json(path, orient="split"),
    "table.json": lambda frame, path: frame.to_json(path, orient="table"),
    "columns.json": lambda frame, path: frame.to_json(path),
    "000000_0": lambda frame, path: frame.to_parquet(path, index=True),
    "a.json": lambda frame, path: frame.reset_index().to_json(path, orient="records"),
}


@pytest.mark.parametrize("name", WITH_ROW_NAMES)
def test_a_writers_row_index_is_never_a_variable_or_an_id(name):
    write = WITH_ROW_NAMES[name]
    write(LOG, name)
    assert rows_of(name).equals(rows_of(LOG))
    assert unskew.check(name).summary["proposed_roles"] == ROLES
    write(VISITS, name)
    assert_same_table(name)
    write(ITEMS.rename(columns={"item": "sku"}), name)
    assert features_of(name).equals(features_of(ITEMS))


def test_positions_count_the_header_and_quoted_spaces_stay_in_their_cell():
    as_r_does(log := LOG.assign(item=LOG["item"] + " by Smith, J"), "log.txt")
    assert rows_of("log.txt", user=1, item=2, label=3).equals(rows_of(log))
    trailing = LOG.to_csv(index=False).replace("\n", ",\n").replace("label,", "label")
    assert rows_of(saved(trailing)).equals(rows_of(LOG))


@pytest.mark.parametrize("name", [None, "item"])
def test_an_index_may_hold_the_ids_of_features(name):
    indexed = ITEMS.set_index("item").rename_axis(name)
    indexed.to_parquet("items.parquet")
    indexed.to_csv("items.txt", sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    for source in indexed, "items.parquet", "items.txt":
        assert features_of(source).equals(features_of(ITEMS))


def titled(separator, titles, column=3):
    log = LOG.astype(str)
    log.insert(column, "title", pd.Series(titles, log.index, object).fillna("Album"))
    return saved("\n".join(map(separator.join, [log.columns, *log.to_numpy()])) + "\n")


@pytest.mark.parametrize("column", [0, 2, 3])
@pytest.mark.parametrize(
    "titles",
    [
        {3: '"Unfinished tape', 110: 'Single 12"'},
        {3: '"Unfinished tape', 4: 'Single 12"'},
        {3: '"One', 50: '"Two'},
        {3: '"Never closed', 9: 'A "B" side'},
        {len(LOG) - 1: '"The last'},
    ],
)
def test_a_quote_that_is_only_text_hides_no_row(titles, column):
    assert rows_of(titled("\t", titles, column)).equals(rows_of(LOG))
    with pytest.raises(DataError, match=f"quotation mark on line {min(titles) + 2} "):
        rows_of(titled(",", titles, column))


@pytest.mark.parametrize("separator", ",\t")
def test_a_quoted_cell_may_span_lines(separator, caplog):
    review = 'Good.\nWarm, light, cheap, and "dry"\n\nBye'
    LOG.assign(review=review).to_csv("log.csv", sep=separator, index=False)
    assert rows_of("log.csv").equals(rows_of(LOG))
    assert not caplog.text


@pytest.mark.parametrize("separator", ", \t")
def test_a_quote_may_be_escaped_as_r_and_spark_do(separator):
    log = LOG.assign(item=LOG["item"] + np.resize([' "Live", 1', ' 12"', r" AC\DC"], len(LOG)))
    text = log.to_csv(index=False, sep=separator, quoting=csv.QUOTE_NONNUMERIC)
    assert rows_of(saved(text)).equals(rows_of(log))
    escaped = text.replace('12"""', r'12\""').replace('""Live""', r"\"Live\"")
    assert rows_of(saved(escaped)).equals(rows_of(log))


@pytest.mark.parametrize("odd", ["007", "0x7", "-07", " 07", '"07"', "7.5", "NA", "9" * 20])
def test_an_id_far_below_whole_numbers_stays_as_typed(odd):
    text = "user,item,label\n" + "".join(f"{at},a,2\n" for at in range(200)) + f"{odd},a,3\n"
    assert rows_of(saved(text))["user"].tolist() == [*map(str, range(200)), odd.strip(' "')]


def test_batches_of_any_types_join_as_one_column(monkeypatch):
    monkeypatch.setattr("unskew.io.joining._FEWEST_AT_ONCE", 2)
    monkeypatch.setattr("unskew.io.formats._CELLS_AT_ONCE", 3 * 7)
    Path("parts").mkdir()
    log = LOG.assign(user=LOG["user"] + 2**53 * (LOG["user"] > 15))
    types = {"user": "int64"}, {"user": str}, {"item": "category", "label": float}
    for at, kinds in enumerate(types):
        log[at * 40 : (at + 1) * 40].astype(kinds).to_parquet(f"parts/{at}.parquet")
    log[:0].to_parquet("parts/3.parquet")
    log[:2].assign(item=[None, ""]).to_parquet("parts/4.parquet")
    assert rows_of("parts").equals(rows_of(log[:120]))


def test_every_digit_and_every_case_of_a_table_is_read():
    numbers = np.random.default_rng(0).normal(size=(40, 2)) / 1000
    numbers[[1, 2], 0] = numbers[[2, 3], 1] = np.nan
    table = read_whole(saved(pd.DataFrame(numbers, columns=["x", "y"]).to_csv(index=False)), {})
    assert_array_equal(np.transpose([table.parsed(role)[0] for role in table.columns]), numbers)


@pytest.mark.parametrize("mark", [".", ".a", "._", "#N/A", "NULL", r"\N", "#DIV/0!", "not done"])
def test_a_column_that_is_mostly_gaps_is_still_numbers(mark):
    crp = np.where(np.arange(120) % 10 < 7, np.nan, np.arange(120) / 4)
    VISITS.assign(crp=crp).to_csv("labs.csv", index=False, na_rep=mark)
    rows = read("labs.csv", **TABLE)
    assert rows.layout.variables[-1].levels is None
    assert_array_equal(rows.values[:, 0, -1], crp)


@pytest.mark.parametrize("mark", ["missing", "not asked", "*"])
def test_a_word_for_a_gap_makes_no_categories_of_a_few_numbers(mark):
    stage = np.where(np.arange(120) % 10 < 7, np.nan, np.arange(120) % 3)
    rows = read(VISITS.assign(stage=pd.Series(stage, VISITS.index, object).fillna(mark)), **TABLE)
    assert_array_equal(rows.values[:, 0, -1], stage)


def with_value_labels(write):
    def labelled(frame, path):
        wards = dict(enumerate(["cardiac", "general", "surgical"]))
        codes = frame["ward"].map({ward: code for code, ward in wards.items()})
        labels = {"ward": wards, "died": {0: "alive", 1: "dead"}, "age": {99: "refused"}}
        write(frame.assign(ward=codes), path, variable_value_labels=labels)

    return labelled


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.dta", with_value_labels(pyreadstat.write_dta)),
        ("a.sav", with_value_labels(pyreadstat.write_sav)),
        ("a.xpt", pyreadstat.write_xport),
        ("a.orc", lambda frame, path: orc.write_table(pa.Table.from_pandas(frame), path)),
    ],
)
def test_other_programs_own_formats(name, write):
    write(VISITS, name)
    assert_same_table(name)
    if name == "a.sav":
        assert_same_table(name, positive="dead")
    Path(name).write_bytes(Path(name).read_bytes()[:200])
    with pytest.raises(DataError, match=name):
        read(name, **TABLE)


def test_spss_knows_its_own_missing_values():
    pyreadstat.write_sav(VISITS.fillna({"age": 999}), "a.sav", missing_ranges={"age": [999]})
    assert_same_table("a.sav")


def test_a_delta_table_is_read_as_its_current_version(monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    for log in LOG.assign(label=1), LOG:
        deltalake.write_deltalake("lake", log.assign(day=1), mode="overwrite", partition_by="day")
    for source in "lake", "lake/day=1", "lake/**/*.parquet", ".":
        assert rows_of(source).equals(rows_of(LOG))
    monkeypatch.setitem(__import__("sys").modules, "deltalake", None)
    with pytest.raises(DataError, match="Delta Lake"):
        rows_of("lake")


@pytest.mark.parametrize(
    ("mark", "name"),
    [
        ("metadata/v2.metadata.json", "Iceberg"),
        (".hoodie/x", "Hudi"),
        ("_spark_metadata/0", "Spark"),
    ],
)
def test_other_lakes_are_refused_by_name(mark, name):
    for path in Path("lake", mark), Path("lake/data/part.parquet"):
        path.parent.mkdir(parents=True, exist_ok=True)
        LOG.to_parquet(path)
    for source in "lake", "lake/data", "lake/data/*.parquet":
        with pytest.raises(DataError, match=name):
            rows_of(source)


def test_a_folders_name_is_a_column_and_empty_parts_are_skipped():
    log = LOG.assign(bucket=np.arange(len(LOG)) >= 100)
    log.to_parquet("parts", partition_cols=["bucket"])
    Path("parts/bucket=true/idle.parquet").touch()
    data = read("parts", **ROLES, positive=">=4", random_flag="bucket")
    assert (len(data.log), len(data.random)) == (100, len(LOG) - 100)


def test_a_folder_that_may_hold_copies_is_refused():
    Path("both").mkdir()
    LOG.to_csv("both/log.csv")
    LOG.to_parquet("both/log.parquet")
    with pytest.raises(DataError, match="may be copies"):
        rows_of("both")
    assert rows_of("both/*.csv").equals(rows_of(LOG))


def test_parts_joined_end_to_end_repeat_their_header():
    text = LOG[:50].to_csv(index=False) + LOG[50:].to_csv(index=False)
    assert rows_of(saved(text), label=None).equals(rows_of(LOG, label=None))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_ids_that_passed_through_floats_are_the_same_ids(suffix):
    late = pd.concat([LOG[60:], LOG[:1].assign(user=np.nan)])
    Path("days").mkdir()
    for name, part in ("a", LOG[:60]), ("b", late):
        path = f"days/{name}{suffix}"
        if suffix == ".jsonl":
            part.to_json(path, orient="records", lines=True)
        else:
            getattr(part, f"to_{suffix[1:]}")(path, index=False)
    assert rows_of("days").equals(rows_of(LOG))


@pytest.mark.parametrize(
    ("ids", "distinct"),
    [
        (["7", "7.0", "007"], ["7", "007"]),
        (["100000", "1e+05", "0", "0.0E+00", "\uff10"], ["100000", "0"]),
        (["2", "1.5e+00"], ["2", "1.5e+00"]),
        (["1.0", "1.10", "1.1"], ["1.0", "1.10", "1.1"]),
        (["Ann Lee", "Ann\xa0Lee", "\u200bAnn Lee\xa0"], ["Ann Lee"]),
        (["Zo\u00eb", "Zoe\u0308"], ["Zo\u00eb"]),
        (["7", r"\N", "NULL"], ["7"]),
    ],
)
def test_spellings_of_one_id(ids, distinct):
    log = pd.DataFrame({"user": ids, "item": range(len(ids)), "label": 2})
    assert rows_of(log)["user"].unique().tolist() == distinct


def test_another_files_spelling_finds_the_same_user_and_item():
    log = LOG.assign(item="The " + LOG["item"])
    other = log.assign(user=log["user"].astype(str) + ".0", item="The\xa0" + LOG["item"])
    data = read(log, **ROLES, positive=">=4", random=other)
    assert (list(data.random.users), list(data.random.items)) == (
        list(data.log.users),
        list(data.log.items),
    )
    assert len(features_of(ITEMS.assign(item="The\xa0" + ITEMS["item"]), log)) == len(ITEMS)
    for trained, asked in (log, other), (other, log):
        scores = unskew.fit(trained, **ROLES, positive=">=4", method="popular").predict(asked)
        assert not scores["fallback"].any()
        assert scores["item"].equals(asked["item"])


@pytest.mark.parametrize("mark", [",", "\xa0"])
def test_an_id_that_a_spreadsheet_grouped_is_still_found(mark):
    log = LOG.assign(user=LOG["user"] + 1000)
    shown = log.assign(user=log["user"].map("{:,}".format).str.replace(",", mark))
    data = read(log, **ROLES, positive=">=4", random=shown)
    assert list(data.random.users) == list(data.log.users)


def test_ids_that_lost_digits_or_are_lists_are_refused():
    for user in "1.23457E+15", LOG["user"] + 1e18:
        with pytest.raises(DataError, match="long ids were saved as floats"):
            rows_of(LOG.assign(user=user))
    with pytest.raises(DataError, match="holds lists"):
        rows_of(LOG.assign(item=[[1, 2]] * len(LOG)))


GENRES = [["comedy", "noir"], ["noir"], ["noir", "science fiction"], ["comedy"], []] * 3
SPELLINGS = {
    "bars": "|".join,
    "semicolons": "; ".join,
    "commas": ", ".join,
    "slashes": "/".join,
    "Python": str,
    "JSON": json.dumps,
    "NumPy": lambda tags: str(np.array(tags)),
    "SQL": lambda tags: "{" + ",".join(f'"{tag}"' if " " in tag else tag for tag in tags) + "}",
    "lists": list,
    "sets": set,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_tag_in_a_cell_is_a_flag(spelling):
    items = ITEMS.assign(genres=list(map(SPELLINGS[spelling], GENRES)))
    sources = [items]
    if spelling == "lists":
        items.to_parquet("items.parquet")
        items.to_json("items.jsonl", orient="records", lines=True)
        sources += ["items.parquet", "items.jsonl", pl.from_pandas(items)]
    for source in sources:
        flags = features_of(source).drop(columns="price")
        assert list(flags) == ["genres=comedy", "genres=noir", "genres=science fiction"]
        assert flags[:5].to_numpy().tolist() == [
            [1, 1, 0],
            [0, 1, 0],
            [0, 1, 1],
            [1, 0, 0],
            [0] * 3,
        ]


@pytest.mark.parametrize(
    "cells",
    [["Salem, OR", "Bend, OR", "Troy, NY"], ["120/80", "80/60", "120/60"], ["1,5", "2,5", "5"]],
)
def test_not_every_separator_parts_tags(cells):
    assert read(VISITS.assign(x=cells * 40), **TABLE).layout.tags == {}


def test_objects_and_a_few_fixed_combinations_are_tags_too():
    objects = [[{"name": name} for name in names] for names in GENRES]
    assert "x=name: noir" in features_of(ITEMS.assign(x=objects))
    assert "x=war" in features_of(ITEMS.assign(x=["comedy|noir", "drama|war", "drama|war"] * 5))


def test_titles_alone_are_kept_to_show():
    titles = ITEMS[["item"]].assign(title="The " + ITEMS["item"])
    context = read(LOG, **ROLES, item_features=titles).context
    assert context.item_features is None
    assert context.item_table.equals(titles)


def test_a_narrow_file_with_a_label_is_a_table_unless_its_headers_name_ids():
    assert unskew.check(VISITS[["age", "ward", "died"]], label="died").summary["task"] == "table"
    assert unskew.check(LOG, label="label").summary["task"] == "rating"


def test_an_embedding_is_numbers():
    vectors = np.random.default_rng(0).normal(size=(len(ITEMS), 3))
    found = features_of(ITEMS[["item"]].assign(text=list(vectors)))
    assert np.allclose(found, (vectors - vectors.mean(0)) / vectors.std(0))


def test_a_table_understands_a_new_combination_of_tags():
    table = VISITS.assign(history=["gout|asthma", "asthma", "copd|gout", None] * 30)
    model = unskew.fit(table, **TABLE, method="boosting", settings={"trees": 5, "penalty": 1})
    layout = model._record.layout
    later = unskew.tables.readers.panel_file.read_alike(
        table[:2].assign(history=["COPD|asthma", ""]), layout
    )
    assert [v.name for v in layout.variables[-3:]] == [
        f"history={t}" for t in ("asthma", "copd", "gout")
    ]
    assert_array_equal(later.values[:, 0, -3:], [[1, 1, 0], [np.nan] * 3])


@pytest.mark.parametrize("missing", ["label=-1", "Stars=-1.0", "3=-1", "*=-1"])
def test_a_log_has_marks_for_gaps_too(missing):
    log = pd.concat([LOG, LOG[:7].assign(label=-1)]).rename(columns={"label": "stars"})
    rows = unskew.check(log, **ROLES | {"label": "stars"}, missing=missing).summary["rows"]
    assert (rows["dropped"], rows["kept"]) == ({"no label": 7}, {"log": len(LOG)})


def test_a_point_that_may_group_thousands_is_not_guessed():
    plays = np.resize([1400, 85, 2552], len(LOG))
    grouped = pd.Series(plays).map("{:,}".format)
    spaced = LOG.assign(plays=grouped.str.replace(",", "\xa0"))
    assert_array_equal(rows_of(spaced, weight="plays")["weight"], plays)
    LOG.assign(plays=grouped.str.replace(",", ".")).to_csv("log.csv", sep=";", index=False)
    for roles in ROLES | {"weight": "plays"}, {"label": "label"}:
        with pytest.raises(DataError, match=r"'1\.400' has a decimal mark or groups thousands"):
            read("log.csv", **roles)
    assert_array_equal(rows_of("log.csv", weight="plays", decimal="comma")["weight"], plays)
    assert_array_equal(read("log.csv", label="label", decimal="comma").values[:, 0, -1], plays)
    with pytest.raises(DataError, match="group thousands"):
        read(saved("gene;cell1;cell2\nA;1.400;3\nB;0;7\n"), counts=True)


def test_the_roles_for_cells_serve_ids_features_and_a_tables_label():
    assert len(rows_of(LOG, missing="user=0")) == (LOG["user"] != 0).sum()
    assert rows_of(LOG.assign(label="1,500"), decimal="comma")["label"].eq(1.5).all()
    marked = ITEMS.assign(price=ITEMS["price"].replace(0.5, -1))
    blank = marked.replace(-1, np.nan)
    assert features_of(marked, missing="price=-1").equals(features_of(blank))
    assert "price=0.5" in features_of(ITEMS, categories="price")
    assert features_of(ITEMS.assign(x=ITEMS["price"]), drop="x").equals(features_of(ITEMS))
    assert_same_table(pd.concat([VISITS, VISITS[:3].assign(died=9)]), missing="died=9")
    with pytest.raises(DataError, match="Did you mean 'label'"):
        rows_of(LOG, missing="lable=-1")


@pytest.mark.parametrize(
    "totals",
    [
        "Total,{age},{lactate},,,,,{died}",
        "Grand total:,,,,,,,{died}",
        ",{age},,,,,,{died}",
        "All patients,55,,,,,,0.45",
        "Yhteensä,{age},{lactate},,,,,{died}",
        "Sum,{age},,,,,,{died}\nMean,55,,,,,,0.4\nMax,89,,,,,,1",
    ],
)
def test_a_row_of_totals_is_no_case(totals, caplog):
    text = VISITS.to_csv(index=False) + totals.format(**VISITS.sum(numeric_only=True))
    assert_same_table(saved(text))
    assert "a total of other rows are left out" in caplog.text


def test_subtotals_and_a_logs_total_are_left_out_but_not_ids_of_that_name():
    halves = VISITS[:50], VISITS[50:]
    sums = (half.sum(numeric_only=True).to_frame().T.assign(visit="Ward total") for half in halves)
    assert_same_table(pd.concat(part for pair in zip(halves, sums, strict=True) for part in pair))
    text = LOG.to_csv(index=False)
    assert rows_of(saved(f"{text}Total,all,{LOG['label'].sum()}")).equals(rows_of(LOG))
    assert len(rows_of(saved(f"{text}total,Colgate Total,4\nmax,Mean Girls,5"))) == len(LOG) + 2


@pytest.mark.parametrize(
    ("positive", "stars"),
    [("purchase", [5]), ("Cart, purchase", [4, 5]), ("==purchase", [5]), (["cart"], [4])],
)
def test_a_logs_labels_may_be_words(positive, stars):
    log = LOG.assign(label=LOG["label"].map({4: "cart", 5: "PURCHASE "}).fillna("view"))
    assert_array_equal(read(log, **ROLES, positive=positive).log.targets, LOG["label"].isin(stars))
    in_a_table = read(log, label="label", positive=positive).targets
    assert_array_equal(in_a_table, LOG["label"].isin(stars))


def test_evaluate_reads_words_gaps_and_ids_as_fit_does():
    log = LOG.assign(item=LOG["item"].astype(int), score=np.arange(len(LOG)) / len(LOG))
    words = log.assign(label=np.where(log["label"] > 3, "cart", "view"))
    words = pd.concat([words, words[:5].assign(label="-1")])
    lists = log[["user", "item", "score"]][::2]
    floats = lists.assign(item=lists["item"].astype(float).astype(str))
    for clean, awkward in ({}, {}), ({"lists": lists}, {"lists": floats}):
        found = unskew.evaluate(words, **ROLES, positive="cart", missing="label=-1", **awkward)
        assert found == unskew.evaluate(log, **ROLES, positive=">3", **clean)


def test_words_need_a_rule_that_names_some_of_them():
    log = LOG.assign(label=np.where(LOG["label"] > 4, "purchase", "view"))
    assert unskew.check(log).summary["proposed_roles"] == ROLES | {"positive": "purchase"}
    for positive in None, ">=4":
        with pytest.raises(DataError, match="positive='purchase'"):
            read(log, **ROLES, positive=positive)
    with pytest.raises(unskew.ConfigError, match="Did you mean 'purchase'"):
        read(log, **ROLES, positive="view,purchse")
    assert_array_equal(read(LOG, **ROLES, positive="4,5").log.targets, LOG["label"] >= 4)


def test_a_label_that_may_not_be_meant_as_a_number_gets_a_notice_or_a_question(caplog):
    assert not read(VISITS.assign(died=[0, 1, 2] * 40), **TABLE).binary
    assert "give --classes" in caplog.text
    stray = VISITS.assign(died=[0, 1] * 59 + [9, 0])
    with pytest.raises(DataError, match="missing='died=9'"):
        read(stray, **TABLE)
    assert read(stray, **TABLE, numbers="died").targets.max() == 9


NOISE = np.random.default_rng(0).normal(size=120)


@pytest.mark.parametrize(
    ("column", "warning"),
    [
        (1 - VISITS["died"], "almost perfectly"),
        (np.exp(6 * VISITS["died"] + NOISE), "almost perfectly"),
        (
            np.where(VISITS["died"], "morgue", np.where(NOISE > 0, "home", "rehab")),
            "almost perfectly",
        ),
        (np.where(VISITS["died"], NOISE, np.nan), "almost perfectly"),
        (VISITS["died"] ^ (np.arange(120) == 0), "almost perfectly"),
        (VISITS["died"] + NOISE / 2, None),
        ((NOISE * 1e4).round(), None),
    ],
)
def test_check_warns_of_a_leak(column, warning, caplog):
    unskew.check(VISITS.assign(odd=column), **TABLE)
    assert [warning in text and "'odd'" in text for text in caplog.messages] == [True] * bool(
        warning
    )


def test_a_formula_is_guarded_wherever_it_starts():
    risky, safe = ["=1+1", " =1+1", "\t@SUM(A1)", "\r+A1", "\xa0-A1"], ["-1", " -2.5", "+", 'a,"b"']
    write_table(pd.DataFrame({" =x": risky + safe, "y": 3.0}), Path("out.csv"), guard=True)
    with Path("out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["' =x", "y"]
    assert rows == [[f"'{cell}", "3"] for cell in risky] + [[cell, "3"] for cell in safe]
