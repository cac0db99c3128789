import csv
import gzip

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from generated import ROLES
from unskew import ConfigError, DataError
from unskew.readers.own import Roles, read_own

CLEAN = "user,item,label\nann,007,4\nbo,7,2.5\n"
ROWS = [["ann", "007", 4], ["bo", "7", 2.5]]


@pytest.fixture
def read(tmp_path):
    def rows(content, name="log.csv", **roles):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        data, _ = read_own(tmp_path / name, Roles(**ROLES | roles))
        return data.log.to_frame().to_numpy().tolist()

    return rows


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        "\n" + CLEAN + "\n\n",
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("user,item", "User,ITEM"),
        *(CLEAN.replace(",", separator) for separator in "\t;|"),
    ],
)
def test_spellings_of_one_file_read_alike(read, content):
    assert read(content) == ROWS


def test_compressed_and_parquet_files_read_alike(read):
    assert read(gzip.compress(CLEAN.encode()), "log.csv.gz") == ROWS
    assert read(pd.DataFrame(ROWS, columns=list(ROLES)).to_parquet(), "log.parquet") == ROWS


@pytest.mark.parametrize("content", [CLEAN, CLEAN.partition("\n")[2]], ids=["header", "none"])
def test_positions_work_with_or_without_a_header(read, content):
    assert read(content, user=1, item="2", label=3) == ROWS


def test_ids_that_look_like_numbers_or_gaps_stay_as_typed(read):
    ids = ["007", "7", "NA", "1e3", "9007199254740993", "null"]
    rows = read("user,item,label\n" + "".join(f"u,{name},1\n" for name in ids))
    assert [item for _, item, _ in rows] == ids


_ID = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).filter(
    lambda text: text == text.strip()
)


@given(st.lists(st.tuples(_ID, _ID, st.integers(-9, 9)), min_size=1), st.sampled_from(",\t;"))
def test_whatever_a_csv_writer_wrote_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([list(ROLES), *rows])
    data, _ = read_own(path, Roles(**ROLES))
    assert list(data.log.to_frame().itertuples(index=False, name=None)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,label\n", "no data rows"),
        ("user,item,lable\na,b,1\n", "no column 'label'.*Did you mean 'lable'"),
        ("user,item,label,label\na,b,1,2\n", "several columns named"),
        (CLEAN + "cy,8,good\n", "data row 3.*found 'good'"),
        (CLEAN + "cy,8,\n", "data row 3.*finite number"),
        (CLEAN + "cy,8,inf\n", "data row 3.*finite number"),
        (CLEAN + ",8,1\n", "column 'user', data row 3.*an id"),
        (CLEAN + "cy,8\n", "same number of columns"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode() + "é,8,1\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_frames_whole_floats_are_the_same_ids_as_integers():
    frame = pd.DataFrame({"user": [7.0, 8.0], "item": [7, 8], "label": [1, 0]})
    rows = read_own(frame, Roles(**ROLES))[0].log
    assert list(rows.users) == list(rows.items) == ["7", "8"]


def test_a_flag_column_marks_the_random_sample():
    frame = pd.DataFrame({"user": "u", "item": [*"abc"], "label": 1, "r": ["no", "TRUE", "0"]})
    roles = Roles(**ROLES, random_flag="r")
    data, _ = read_own(frame, roles)
    assert (list(data.log.items), list(data.random.items)) == (["a", "c"], ["b"])
    with pytest.raises(ConfigError, match="not both"):
        read_own(frame, roles, frame)
    with pytest.raises(DataError, match="flags 0 of 3"):
        read_own(frame.assign(r=0), roles)
