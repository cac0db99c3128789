"""Encodings, separators, sheets, lakes and addresses give the clean file's rows, or a refusal."""

import json
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import unskew
from support.generated import ROLES, TABLE, patients, ratings
from unskew import DataError
from unskew.io import read_ids
from unskew.kinds.readers import read_given

LOG = ratings(20, 15)
VISITS = patients(60)
COLUMNS = "--user user --item item --label label"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(source, **roles):
    rows = read_given(source, ROLES | roles).data.log.to_frame()
    return rows.astype({"user": str, "item": str}).sort_values(["user", "item"], ignore_index=True)


def values_of(source, **roles):
    return read_given(source, TABLE | roles).data.values


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Мастер", "cp1251"), ("テスト", "shift_jis"), ("電影", "big5"), ("Ζωή", "cp1253")],
)
def test_a_legacy_encoding_is_asked_for_and_then_read(word, encoding, command):
    log = LOG.assign(item=word + LOG["item"])
    log.to_csv("log.csv", index=False, encoding=encoding)
    with pytest.raises(DataError, match="encoding"):
        rows_of("log.csv")
    assert rows_of("log.csv", encoding=encoding).equals(rows_of(log))
    command(f"fit log.csv {COLUMNS} --method offsets --encoding {encoding} --out model")
    command(f"predict model log.csv --encoding {encoding} --out scores.csv")
    assert pd.read_csv("scores.csv")["item"].equals(log["item"])


def test_zstandard_is_unpacked():
    with pa.output_stream("log.csv.zst") as file:
        file.write(LOG.to_csv(index=False).encode())
    assert rows_of("log.csv.zst").equals(rows_of(LOG))


@pytest.mark.parametrize("separator", ["^", "\x01", ":"])
def test_a_rare_separator_can_be_declared(separator):
    LOG.to_csv("log.txt", index=False, sep=separator)
    assert rows_of("log.txt", separator=separator).equals(rows_of(LOG))


@pytest.mark.parametrize(
    "ids", [["Toy Story", "The Big Sleep", "Heat"], ["sku:1", "sku:2"], ["12:30", "13:30"]]
)
def test_one_column_stays_one(ids):
    Path("ids.txt").write_text("\n".join(["item", *ids]))
    assert list(read_ids("ids.txt", "item", "item")) == ids


def test_a_header_may_look_like_an_answer():
    Path("a.csv").write_text("y,arm\n1.5,a\n2.5,b\n2,a\n3,b\n")
    assert unskew.estimate("a.csv", formula="y ~ arm").terms["Intercept"].value == pytest.approx(
        1.75
    )


@pytest.mark.parametrize("first", [range(40), [1, 2] * 20])
def test_an_unquoted_decimal_comma_is_refused(first):
    lines = (f"{case},{case % 3},1,50" for case in first)
    Path("a.csv").write_text("\n".join(["id,x,price", *lines]))
    with pytest.raises(DataError, match="1,50"):
        read_given("a.csv", {"label": "price"})


@pytest.mark.parametrize(
    "below",
    [
        lambda names: [["years" if name == "age" else "mmol/L" for name in names]],
        lambda names: [
            [f"What is your {name}?" for name in names],
            [json.dumps({"ImportId": name}) for name in names],
        ],
    ],
)
def test_rows_under_the_header_that_are_no_cases_are_left_out(below):
    export = pd.concat([pd.DataFrame(below(VISITS.columns), columns=VISITS.columns), VISITS])
    export.to_csv("a.csv", index=False)
    assert_array_equal(values_of("a.csv"), values_of(VISITS))


def test_redcaps_row_for_each_form_is_refused():
    export = VISITS.assign(redcap_repeat_instrument=np.resize([None, "labs"], len(VISITS)))
    with pytest.raises(DataError, match="REDCap"):
        unskew.estimate(export, formula="age ~ sodium")


def workbook(hidden=(), **sheets):
    with pd.ExcelWriter("a.xlsx", engine="openpyxl") as book:
        for name, rows in sheets.items():
            rows.to_excel(book, sheet_name=name, index=False)
            book.sheets[name].sheet_state = "hidden" if name in hidden else "visible"
    return "a.xlsx"


def test_the_visible_sheet_is_read_and_like_sheets_get_a_question():
    expected = values_of(VISITS)
    assert_array_equal(values_of(workbook(["old"], old=VISITS[:20], new=VISITS)), expected)
    assert_array_equal(values_of(workbook(data=VISITS, notes=LOG)), expected)
    with pytest.raises(DataError, match=r"'May', 'June'.*sheet"):
        values_of(workbook(May=VISITS[:20], June=VISITS))
    for sheet in "june", 2:
        assert_array_equal(values_of("a.xlsx", sheet=sheet), expected)


def test_cells_that_are_merged_down_a_column_keep_their_value():
    table = VISITS.dropna(subset="ward").sort_values("ward")
    table.set_index(["ward", "visit"]).to_excel("a.xlsx", merge_cells=True)
    assert_array_equal(values_of("a.xlsx"), values_of(table.set_index("ward").reset_index()))


@pytest.fixture
def lake():
    """Its first version was overwritten, and it has gained a column since the second."""
    deltalake = pytest.importorskip("deltalake")
    for rows in LOG.assign(label=1), LOG[:50]:
        deltalake.write_deltalake("lake", rows.assign(day=1), mode="overwrite", partition_by="day")
    later = LOG[50:].assign(day=2, plays=3).reset_index(drop=True)
    deltalake.write_deltalake("lake", later, mode="append", schema_mode="merge")
    return Path("lake")


@pytest.mark.parametrize("root", ["lake", "memory://bucket/lake"])
def test_delta_is_read_as_deltalake_reads_it(lake, root):
    memory = fsspec.filesystem("memory")
    memory.put(str(lake), "/bucket/lake", recursive=True)
    try:
        for part in "", "/*/*.parquet":
            assert rows_of(root + part).equals(rows_of(LOG))
        for part in "/day=1", "/day=1/*.parquet":
            assert rows_of(root + part).equals(rows_of(LOG[:50]))
        assert len(rows_of(root, weight="plays")) == len(LOG) - 50
    finally:
        memory.rm("/bucket", recursive=True)


def test_a_part_that_deltas_log_lists_must_exist(lake):
    shutil.rmtree(lake / "day=2")
    with pytest.raises(DataError, match="is missing"):
        rows_of("lake")


def test_commands_take_an_address(command):
    fsspec.filesystem("memory").pipe("/shop/log.csv", LOG.to_csv(index=False).encode())
    address = "memory://shop/log.csv"
    assert f"{len(LOG)} rows read" in command(f"check {address}").stdout
    command(f"fit {address} {COLUMNS} --method offsets --out model")
    command(f"predict model {address} --out scores.csv")
    command(f"compare {address} {COLUMNS} --methods offsets --seeds 1 --out results")
    assert len(pd.read_csv("scores.csv")) == len(LOG)
    assert "does not exist" in command("check memory://shop/lost.csv", code=2).stderr
