import io
import threading
import zipfile
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from unskew import DataError
from unskew.io.download import MIRROR, SHA256, fetch
from unskew.kinds.readers import PUBLISHED, published

LINES = "1\t10\t4\t0\n1\t11\t3\t0\n2\t10\t5\t0\n"


def archive(lines=LINES, extra=()):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for name, text in (("ml-100k/u.data", lines), ("ml-100k/README", "Terms."), *extra):
            packed.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def publish(monkeypatch):
    """Serves an archive on loopback, and returns a three-row data set that points at it."""
    monkeypatch.delenv(MIRROR, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    reply = {}

    class Publisher(BaseHTTPRequestHandler):
        def do_GET(self):
            reply["outages"] -= 1
            self.send_response(503 if reply["outages"] >= 0 else reply["status"])
            self.send_header("Content-Length", str(len(reply["body"]) + reply["missing"]))
            self.end_headers()
            self.wfile.write(reply["body"])

    def source(body, status=200, missing=0, outages=0):
        reply.update(body=body, status=status, missing=missing, outages=outages)
        url = f"http://127.0.0.1:{server.server_port}/ml-100k.zip"
        return replace(published("ml-100k"), url=url, counts={"logged rows": 3, "users": 2})

    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield source
        server.shutdown()


def test_a_download_shows_its_terms_and_progress(publish, tmp_path, caplog):
    caplog.set_level("INFO")
    source, seen = publish(archive()), []
    folder = fetch(source, tmp_path, lambda _, done, total: seen.append((done, total)))
    assert source.read(folder).log.labels.tolist() == [4, 3, 5]
    assert seen[-1] == (len(archive()), len(archive()))
    assert source.terms in caplog.text


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"body": archive()[:100], "missing": 50}, "100 bytes read, 50 more expected"),
        ({"body": archive()[:100]}, "truncated or is not"),
        ({"body": b"<html>Sign in</html>"}, "truncated or is not"),
        ({"body": b"", "status": 404}, "Not Found.*UNSKEW_DATA_MIRROR=DIR"),
        ({"body": archive(LINES[:18])}, "2 logged rows, not 3"),
        ({"body": archive(LINES.replace("5", "9"))}, "not between 1 and 5"),
    ],
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(publish, tmp_path, reply, message):
    with pytest.raises(DataError, match=message):
        fetch(publish(**reply), tmp_path)
    assert not list(tmp_path.iterdir())
    assert fetch(publish(archive()), tmp_path).is_dir()


def test_a_download_outlasts_a_short_outage_and_must_match_its_checksum(
    publish, tmp_path, monkeypatch
):
    body = archive()
    monkeypatch.setitem(SHA256, publish(body).url, sha256(body).hexdigest())
    with pytest.raises(DataError, match="does not match its checksum"):
        fetch(publish(archive(LINES.replace("4", "2"))), tmp_path)
    assert fetch(publish(body, outages=2), tmp_path).is_dir()


def test_each_checksum_belongs_to_an_address_that_is_downloaded():
    downloaded = {source.url for source in PUBLISHED.values()}
    downloaded |= {source.url + name for source in PUBLISHED.values() for name in source.files}
    assert set(SHA256) <= downloaded


@pytest.mark.parametrize("labelled", [False, True])
def test_a_study_needs_no_labels_and_says_how_its_matrix_is_made(labelled, tmp_path, monkeypatch):
    study, supplied = published("zeisel"), tmp_path / "scrna/zeisel"
    monkeypatch.setenv(MIRROR, str(tmp_path))
    with pytest.raises(DataError, match=r"needs counts\.csv\. .* save its values as one CSV"):
        fetch(study, tmp_path / "raw")
    supplied.mkdir(parents=True)
    (supplied / "counts.csv").write_text("gene,a,b\nActb,1,2\nCd4,0,3\n")
    if labelled:
        (supplied / "labels.csv").write_text("cell,label\na,T\nb,B\n")
    assert (study.read(fetch(study, tmp_path / "raw")).types is not None) == labelled


def test_only_the_listed_files_are_unpacked(publish, tmp_path):
    strays = ("../outside", "x"), ("ml-100k/../../outside", "x"), ("ml-100k/other", "x")
    fetch(publish(archive(extra=strays)), tmp_path / "a" / "raw")
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"README", "u.data"}


def test_a_mirror_is_used_in_place_of_the_publisher(publish, tmp_path, monkeypatch):
    source = publish(b"", status=500)
    monkeypatch.setenv(MIRROR, str(tmp_path))
    with pytest.raises(DataError, match=r"ml-100k\.zip does not exist"):
        fetch(source, tmp_path / "raw")
    (tmp_path / "ml-100k").mkdir()
    (tmp_path / "ml-100k" / "ml-100k.zip").write_bytes(archive())
    assert len(source.read(fetch(source, tmp_path / "raw")).log) == 3


def test_loose_files_are_downloaded_and_checked_or_leave_nothing(publish, tmp_path):
    def served(body):
        url = publish(body).url

        def assemble(download, folder):
            download(url).replace(folder / "diabetes.csv")

        return replace(published("diabetes"), url=url, assemble=assemble, counts={"rows": 3})

    with pytest.raises(DataError, match="4 rows, not 3"):
        fetch(served(b"x,y\n1,2\n3,4\n5,6\n7,8\n"), tmp_path)
    assert not list(tmp_path.iterdir())
    folder = fetch(served(b"x,y\n1,2\n3,4\n5,6\n"), tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == [folder.name, "diabetes.csv"]


@pytest.mark.parametrize("name", ["coat", "ml-100k", "ml-1m", "kuairec-clicks", "kuairand-clicks"])
def test_the_real_files_match_their_published_counts(mirror, command, name):
    result = command(f"fetch {name}")
    assert f"{PUBLISHED[name].counts['logged rows']:,} logged rows" in result.stdout
    assert "Warning" not in result.stderr
    assert PUBLISHED[name].terms in result.stderr
