import bz2
import contextlib
import csv
import gzip
import io
import lzma
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from support.generated import ROLES
from unskew import ConfigError, DataError
from unskew.logs.data.vocabulary import Vocabulary
from unskew.logs.readers.features import Descriptions
from unskew.logs.readers.log_file import read_own
from unskew.logs.readers.roles import LogRoles

CLEAN = "user,item,label\nann,007,4\nbo,7,2.5\n"
ROWS = [["ann", "007", 4], ["bo", "7", 2.5]]


@pytest.fixture
def read(tmp_path):
    def rows(content, name="log.csv", **roles):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        data, _ = read_own(tmp_path / name, LogRoles(**ROLES | roles))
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
        *(CLEAN.replace(",", separator) for separator in ("\t", ";", "|", "::", " ", "   ")),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("2.5", '"2,5"'),
        CLEAN.replace("\nbo", "\n,,\n   \nbo") + ",,\n",
        CLEAN.replace("\n", ",\n"),
        "sep=,\n" + CLEAN,
        "Ratings export,,\n,,\n" + CLEAN,
        "# made on Monday, by me\n# 2 rows\n" + CLEAN,
        CLEAN.encode("utf-16"),
    ],
)
def test_spellings_of_one_file_read_alike(read, content):
    assert read(content) == ROWS


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(frame):
    content = io.BytesIO()
    frame.to_excel(content, index=False, startrow=2)
    return content.getvalue()


FRAME = pd.DataFrame(ROWS, columns=list(ROLES))
FORMATS = {
    "log.csv.gz": gzip.compress(CLEAN.encode()),
    "log.csv.bz2": bz2.compress(CLEAN.encode()),
    "log.csv.xz": lzma.compress(CLEAN.encode()),
    "log.zip": zipped(log=CLEAN),
    "log.parquet": FRAME.to_parquet(),
    "log.jsonl": FRAME.to_json(orient="records", lines=True).encode(),
    "log.xlsx": workbook(FRAME.assign(item=["007", 7])),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_alike_and_is_refused_when_cut_short(read, name):
    assert read(FORMATS[name], name) == ROWS
    with pytest.raises(DataError, match=name):
        read(FORMATS[name][:-9], name)


@given(st.sampled_from([*FORMATS, "log.csv"]), st.integers(0, 10_000), st.binary(max_size=4))
def test_damage_anywhere_is_read_or_refused_but_never_crashes(tmp_path_factory, name, at, junk):
    content, path = FORMATS.get(name, CLEAN.encode()), tmp_path_factory.getbasetemp() / name
    at %= len(content)
    path.write_bytes(content[:at] + junk + content[at + 2 :])
    with contextlib.suppress(DataError):
        assert len(read_own(path, LogRoles(**ROLES))[0].log) <= 2


def test_an_archive_that_expands_without_end_is_refused(read):
    with pytest.raises(DataError, match="expands to over 200 times"):
        read(gzip.compress(b"0" * 30_000_000) * 10, "log.csv.gz")


@pytest.mark.parametrize("given_as", ["", "/*.csv"])
def test_parts_in_a_folder_join_by_header_and_name_their_own_rows(tmp_path, given_as):
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "a.csv").write_text("user,item,label\nann,007,4\n")
    (tmp_path / "b.csv").write_text("label;user;item\n2.5;bo;7\n")
    data, _ = read_own(f"{tmp_path}{given_as}", LogRoles(**ROLES))
    assert data.log.to_frame().to_numpy().tolist() == ROWS
    (tmp_path / "c.csv").write_text("user,item,label\ncy,8,good\n")
    with pytest.raises(DataError, match=r"c\.csv, column 'label', data row 1"):
        read_own(f"{tmp_path}{given_as}", LogRoles(**ROLES))


def test_a_sparse_matrix_keeps_its_stored_zeros():
    matrix = sparse.csr_array(([0.0, 3.0], ([0, 1], [2, 0])))
    rows = read_own(matrix, LogRoles(**ROLES))[0].log.to_frame()
    assert rows.to_numpy().tolist() == [["0", "2", 0], ["1", "0", 3]]


def test_windows_text_is_read_with_a_warning(read, caplog):
    assert read((CLEAN + "Zoë,8,1\n").encode("cp1252"))[-1] == ["Zoë", "8", 1]
    assert "Windows-1252" in caplog.text


@pytest.mark.parametrize("row", ["cy,8,", "cy,8,NA", "cy,8,?", "cy,8, n/a", ",8,1", "Total,,6.5"])
def test_an_incomplete_row_is_left_out_aloud(read, caplog, row):
    assert read(f"{CLEAN}{row}\n") == ROWS
    assert "left out: 1, the first in" in caplog.text
    assert "data row 3" in caplog.text


@pytest.mark.parametrize("name", ["log.parquet", "log.jsonl"])
def test_long_whole_number_ids_survive_a_gap_in_their_column(read, name):
    frame = FRAME.assign(item=pd.array([9007199254740993, None], "Int64"))
    lines = '{"user":"ann","item":9007199254740993,"label":4}\n{"user":"bo","label":2}'
    content = frame.to_parquet() if name.endswith("parquet") else lines
    assert read(content, name) == [["ann", "9007199254740993", 4]]


@pytest.mark.parametrize("content", [CLEAN, CLEAN.partition("\n")[2], "My ratings\n" + CLEAN])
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
    data, _ = read_own(path, LogRoles(**ROLES))
    assert list(data.log.to_frame().itertuples(index=False, name=None)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,label\n", "no data rows"),
        ("user,item,lable\na,b,1\n", "no column 'label'.*Did you mean 'lable'"),
        ("user,item,label,label\na,b,1,2\n", "several columns named"),
        (CLEAN + "cy,8,good\n", "data row 3.*found 'good'"),
        (CLEAN + 'cy,8,"1,5"\n', "data row 3.*found '1,5'"),
        ('user,item,label\na,b,"1,234"\n', "such as 1234.5, found '1,234'"),
        ('label,user,item\n1,a,"b\n2,c,d\n', "quotation mark on line 2 is never closed"),
        ("user,item,label\na,b,NA\n", "no complete rows"),
        ("x" * 5_000_000, "has a line of over"),
        (CLEAN + "cy," + "8" * 5_000_000 + ",1\ndi,9,1\n", "has a line of over .*: line 4"),
        ("," * 100_000 + "x", "over 100,000 columns"),
        (CLEAN + "cy,8,inf\n", "data row 3.*finite number"),
        (CLEAN + "cy,8\n", "line 4 has 2 cells and the others 3"),
        (CLEAN.encode("utf-16-le"), "not text"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_frames_whole_floats_are_the_same_ids_as_integers():
    frame = pd.DataFrame({"user": [7.0, 8.0], "item": [7, 8], "label": [1, 0]})
    rows = read_own(frame, LogRoles(**ROLES))[0].log
    assert list(rows.users) == list(rows.items) == ["7", "8"]


def test_a_flag_column_marks_the_random_sample():
    frame = pd.DataFrame({"user": "u", "item": [*"abc"], "label": 1, "r": ["no", "TRUE", "0"]})
    roles = LogRoles(**ROLES, random_flag="r")
    data, _ = read_own(frame, roles)
    assert (list(data.log.items), list(data.random.items)) == (["a", "c"], ["b"])
    with pytest.raises(ConfigError, match="not both"):
        read_own(frame, roles, frame)
    with pytest.raises(DataError, match="flags 0 of 3"):
        read_own(frame.assign(r=0), roles)


@pytest.mark.parametrize("stray", ["about 4", "broken"])
def test_a_feature_is_never_changed_or_dropped_in_silence(stray, caplog):
    table = pd.DataFrame({"id": [*"abcd"], "colour": ["é", "e\u0301", "B", "b"], "shop": 1})
    table = table.assign(price=[1, 2, 4, stray])
    items = Vocabulary([*"abcd"])
    with pytest.raises(DataError, match=f"'price' has '{stray}' among numbers"):
        Descriptions.read(table, "item", items).features()
    assert len(Descriptions.read(table.replace(stray, ""), "item", items).features()) == 4 + 3
    assert "['shop'] are no features" in caplog.text
