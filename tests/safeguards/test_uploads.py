"""Ids, rows and credentials stay in the workspace, unless the user asks."""

import shutil
from unittest.mock import MagicMock

import mlflow
import pytest

import unskew
from support.generated import ROLES, SMALL, TABLE, patients, ratings
from unskew.experiments.experiment import Experiment
from unskew.ops import local_store
from unskew.ops.tracking import Tracker
from unskew.safeguards.uploads import CONSENT, Uploads, without_credentials

MARK = "private-id-"


@pytest.fixture
def team(tmp_path, empty_store, monkeypatch):
    """A database whose experiment keeps its artifacts in a shared folder."""
    folder = tmp_path / "team"
    folder.mkdir()
    uri = local_store.uri_of(shutil.copy(empty_store, folder))
    mlflow.MlflowClient(uri).create_experiment("comparison", (folder / "shared").as_uri())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.delenv(CONSENT, raising=False)
    return folder


def holding(folder, text):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.suffix for path in files if text.encode() in path.read_bytes()}


def compare_logs(out, methods="ease"):
    log = ratings()
    log["user"] = MARK + log["user"]
    log["item"] = MARK + log["item"]
    unskew.compare(log, **ROLES, positive=">=4", methods=methods, seeds=1, out=out)


def test_a_logs_ids_reach_a_shared_folder_only_on_request(team, tmp_path, monkeypatch, caplog):
    compare_logs(tmp_path / "out", "ease,popular")
    assert list(team.rglob("report.html"))
    assert not holding(team, MARK)
    assert caplog.text.count(f"{CONSENT}=1") == 1

    monkeypatch.setenv(CONSENT, "1")
    compare_logs(tmp_path / "out")
    assert holding(team, MARK) == {".safetensors"}


def test_a_teams_database_logs_models_whose_files_stay_in_the_workspace(
    team, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("UNSKEW_EXPERIMENT_PREFIX", "mine-")
    compare_logs(tmp_path / "out")
    assert holding(tmp_path / "out/workspace/mlruns", MARK) == {".safetensors"}
    assert not holding(team, MARK)
    assert CONSENT not in caplog.text


@pytest.mark.slow
def test_a_tables_models_are_sent_unless_they_hold_rows(team, tmp_path):
    table = patients().assign(family=[f"{MARK}{row // 3}" for row in range(400)])
    table["visit"] = MARK + table["visit"]
    unskew.compare(
        table, **TABLE, group="family", methods="logistic,knn", seeds=1, out=tmp_path / "out"
    )
    client = mlflow.MlflowClient()
    experiment = client.get_experiment_by_name("comparison").experiment_id
    assert [model.name for model in client.search_logged_models([experiment])] == ["logistic"]
    assert not holding(team, MARK)


def test_an_error_that_quotes_a_row_stays_in_the_workspace(team, tmp_path, monkeypatch):
    fit = Experiment.fit

    def failing(experiment, label, *rest):
        if label == "popular":
            raise unskew.DataError(f"The user {MARK}7 has no rows.")
        return fit(experiment, label, *rest)

    monkeypatch.setattr(Experiment, "fit", failing)
    compare_logs(tmp_path / "out", "ease,popular")
    assert MARK in (tmp_path / "out/report.html").read_text()
    assert list(team.rglob("metrics.csv"))
    assert not holding(team, MARK)


def test_an_address_is_logged_without_its_credentials(team, tmp_path):
    address = "sftp://me:hunter2@files.example/log.csv?token=hunter2"
    source = {"files": {"log": address, **ROLES}}
    experiment = Experiment(**SMALL | {"name": "comparison", "source": source})
    tracker = Tracker(experiment, tmp_path / "team")
    comparison = MagicMock(by_seed={}, metrics={}, verdict_json=dict)
    comparison.verdict.configure_mock(outcome="gain", sentence="", gain=None)
    tracker.log_results(comparison, MagicMock(figures={}), f"<p>{address}</p>", {}, None)
    tracker.end(f"Cannot open {address}")
    assert holding(team, "files.example/log.csv") == {".db", ".html"}
    assert not holding(team, "hunter2")


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("s3://key:a/b@c@bucket/log.csv", "s3://***@bucket/log.csv"),
        ("https://token@host/a", "https://***@host/a"),
        ("at https://host/a.csv?sig=x&b=y now", "at https://host/a.csv?*** now"),
        ("http://host:5000/me@work/a", None),
        ("s3://bucket/day=1/part-?.csv", None),
        ("/home/me@work/log.csv", None),
    ],
)
def test_only_credentials_are_masked(text, masked):
    assert without_credentials(text) == (masked or text)


def test_a_destination_counts_by_where_its_bytes_would_lie(tmp_path, monkeypatch):
    workspace = tmp_path / "a %20b"
    shared = tmp_path / "a %20b-shared"
    workspace.mkdir()
    shared.mkdir()
    (workspace / "link").symlink_to(shared)
    monkeypatch.chdir(workspace)
    monkeypatch.setenv(CONSENT, "0")
    uploads = Uploads(workspace)
    for inside in str(workspace / "mlruns"), (workspace / "mlruns").as_uri():
        assert uploads.allows_rows(inside)
    folders = shared, workspace / "link/runs", workspace / "../runs"
    addresses = "s3://bucket/runs", "mlflow-artifacts:/1", "databricks", f"file://nas{workspace}"
    for elsewhere in [*(folder.as_uri() for folder in folders), *addresses]:
        assert not uploads.allows_rows(elsewhere)
