"""Data sets whose files the user supplies, on generated files in the publishers' layouts."""

import gzip

import numpy as np
import pytest

from unskew import DataError
from unskew.io.download import MIRROR, fetch
from unskew.kinds.readers import published

MATRIX = "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio\n"
FILES = {
    "kuairec": {
        "big_matrix.csv": f"{MATRIX}0,7,9,3,2020-07-05 00:08:23.438,20200705,1.5,3.0\n"
        + "0,7,3,6,2020-07-06 00:08:23.438,20200706,2.5,0.5\n",
        "small_matrix.csv": f"{MATRIX}14,7,4,2,,,,2.0\n",
    },
    "kuairec-sample": {"user.txt": "0,7,3.0\n0,7,0.5\n", "random.txt": "14,7,2.0\n"},
    "kuairec-clicks": {
        "positives/train.txt": "0 7\n5\n",
        "positives/valid.txt": "0 7 \n",
        "random.txt": "14,7,2.0\r\n",
    },
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_each_kuairec_layout_reads_from_a_mirror(name, packed, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv(MIRROR, str(tmp_path))
    (tmp_path / "kuairec/positives").mkdir(parents=True)
    for file, text in FILES[name].items():
        content = gzip.compress(text.encode()) if packed else text.encode()
        (tmp_path / "kuairec" / (file + ".gz" * packed)).write_bytes(content)
    data = published(name).read(fetch(published(name), tmp_path / "raw"))
    labels = [1, 1] if name == "kuairec-clicks" else [3, 0.5]
    assert data.log.to_frame().to_numpy().tolist() == [["0", "7", label] for label in labels]
    assert data.random.to_frame().to_numpy().tolist() == [["14", "7", 2]]
    assert "it has 2 logged rows" in caplog.text


def test_yahoo_reads_at_its_published_size(tmp_path, caplog):
    source, rng = published("yahoo-r3"), np.random.default_rng(0)
    for name, rows, users in zip(source.files, (311_704, 54_000), (15_400, 5400), strict=True):
        columns = np.arange(rows) % users, rng.integers(1000, size=rows), rng.integers(5, size=rows)
        np.savetxt(tmp_path / name, np.column_stack(columns) + 1, "%d", "\t")
    assert len(source.read(tmp_path).random) == 54_000
    assert not caplog.text


@pytest.mark.parametrize("text", ["", "1\t2\n", "1\t2\t3\n1\t2\n", "a\tb\tc\n", "1\t2\t9\n"])
def test_a_damaged_file_is_refused(tmp_path, text):
    for name in published("yahoo-r3").files:
        (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match="does not hold the published yahoo-r3 data"):
        published("yahoo-r3").read(tmp_path)


def test_missing_files_are_named_with_their_place(command, monkeypatch):
    monkeypatch.delenv(MIRROR, raising=False)
    message = command("fetch yahoo-r3", code=2).stderr
    assert "v1_0-train.txt and ydata" in message
    assert "data/01_raw/yahoo-r3" in message


def test_the_real_kuairec_excerpt_reads(mirror, tmp_path):
    for name in published("kuairec").files:
        (tmp_path / name).symlink_to(mirror.resolve() / "kuairec/excerpt/big_matrix.csv")
    log = published("kuairec").read(tmp_path).log
    assert (len(log), len(set(log.items))) == (1000, 915)
