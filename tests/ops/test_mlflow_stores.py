"""Wherever MLflow is, and whatever is wrong with it, a finished model is not lost."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import MagicMock

import mlflow
import pytest
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import RESOURCE_DOES_NOT_EXIST

import unskew
from support.generated import ROLES, ratings
from support.paths import ROOT
from unskew.ops import local_store
from unskew.ops.mirror import mirror
from unskew.ops.provenance import process_tags
from unskew.ops.registry import Entry, Registry, State
from unskew.ops.store import Store
from unskew.ops.tracking import Tracker
from unskew.pipelines.experiments import load_experiment


@pytest.fixture(autouse=True)
def usual_places(monkeypatch):
    for name in "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI":
        monkeypatch.setenv(name, "")


@pytest.fixture(scope="module")
def model():
    return unskew.fit(ratings(), **ROLES, method="offsets")


@pytest.fixture(scope="module")
def experiment():
    return load_experiment(ROOT, "demo", overrides=False)


@pytest.fixture(scope="module")
def promoted(model, tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("promoted"), "shop")
    entry = Entry(number=1, request="")
    registry.add(entry, model)
    registry.write(State(champions=[entry], numbers_used=1))
    return registry


@pytest.fixture
def folder(tmp_path, empty_store):
    shutil.copy(empty_store, tmp_path)
    return tmp_path


def runs(store):
    client = store.connect()
    return client.search_runs([found.experiment_id for found in client.search_experiments()])


def train(tracker, model):
    tracker.log_training(model, {0: MagicMock(parts=dict)})


@pytest.mark.parametrize("name", ["r%20x", "q?x", "{a}'b\"c#d é 5%"])
def test_any_folder_name_keeps_its_runs_and_models_inside(
    name, tmp_path, empty_store, promoted, monkeypatch
):
    workspace = tmp_path / name
    shutil.copytree(promoted.folder, workspace / "data/registry/shop")
    shutil.copy(empty_store, workspace)
    store = Store(workspace)
    assert mirror(Registry(workspace, "shop"), store)
    client, (run,) = store.connect(), runs(store)
    client.log_text(run.info.run_id, "text", "note.txt")
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert [path.read_text() for path in workspace.glob("mlruns/shop/*/*/note.txt")] == ["text"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    # Loading in place, MLflow would read the %20 of a path as a space.
    loaded = mlflow.pyfunc.load_model("models:/shop@champion", dst_path=tmp_path)
    assert len(loaded.predict(ratings()[["user", "item"]][:3])) == 3


def test_tracking_and_moving_outlast_a_deleted_default_experiment(folder, experiment):
    Store(folder).connect().delete_experiment("0")
    Tracker(experiment, folder).end()
    moved = shutil.copytree(folder, folder / "moved")
    Tracker(experiment, moved).end()
    places = [run.info.artifact_uri for run in runs(Store(moved))]
    assert [place.startswith(moved.as_uri()) for place in places] == [True, True]


@pytest.mark.slow
def test_an_older_schema_is_upgraded_with_its_runs(folder, experiment):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    Tracker(experiment, folder).end()
    older = folder / "older"
    older.mkdir()
    file = Path(shutil.copy(folder / "mlflow.db", older))
    command.downgrade(_get_alembic_config(local_store.uri_of(file)), "-1")
    Tracker(experiment, older).end()
    assert [run.info.status for run in runs(Store(older))] == ["FINISHED"] * 2


def test_a_newer_schema_is_left_as_it_is(folder, experiment, caplog):
    with closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'of_the_future'")
    before = (folder / "mlflow.db").read_bytes()
    Tracker(experiment, folder).end()
    assert "newer MLflow" in caplog.text
    assert (folder / "mlflow.db").read_bytes() == before


def test_any_later_run_ends_those_that_a_kill_left_open(folder, promoted):
    client, alive = Store(folder).connect(), process_tags()
    for name, tags in {
        "alive": alive,
        "elsewhere": alive | {"process.host": "another", "process.id": "99999999"},
        "gone": alive | {"process.id": "99999999"},
        "its id is reused": alive | {"process.start": "1000"},
    }.items():
        client.create_run("0", tags=tags, run_name=name)
    assert mirror(promoted, Store(folder))
    ended = {run.info.run_name for run in runs(Store(folder)) if run.info.status == "FAILED"}
    assert ended == {"gone", "its id is reused"}


def test_the_registry_may_lie_apart_from_the_runs(folder, promoted, empty_store, monkeypatch):
    apart = local_store.uri_of(shutil.copy(empty_store, folder / "registry.db"))
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", apart)
    for _ in range(2):
        assert mirror(promoted, Store.for_registering(folder))
    own = Store(folder).uri
    assert not mlflow.MlflowClient(own, own).search_registered_models()
    assert len(mlflow.MlflowClient(apart, apart).search_model_versions()) == 1


@pytest.mark.parametrize(
    ("scheme", "hidden", "cause"),
    [
        ("postgresql+psycopg", "psycopg", "pip install 'psycopg[binary]'"),
        ("postgresql+psycopg2", "psycopg2", "pip install 'psycopg2-binary'"),
        ("postgresql+psycopg2", "nothing", "refused"),
        ("unheard-of", "nothing", "unsupported URI"),
    ],
)
def test_a_store_out_of_reach_costs_one_warning(
    scheme, hidden, cause, folder, experiment, model, port, monkeypatch, caplog
):
    monkeypatch.setitem(sys.modules, hidden, None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{scheme}://me:secret@127.0.0.1:{port}/runs")
    tracker = Tracker(experiment, folder)
    train(tracker, model)
    tracker.end()
    (warning,) = caplog.messages
    assert cause in warning
    assert "secret" not in warning
    with pytest.raises(unskew.DataError, match="cannot open its store"):
        Store(folder).require_runs()


def test_without_the_s3_driver_the_run_keeps_its_figures_and_ends(
    folder, experiment, port, monkeypatch, caplog
):
    monkeypatch.setitem(sys.modules, "boto3", None)
    for name, value in {
        "MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    Store(folder).connect().create_experiment("demo", "s3://bucket/runs")
    tracker, comparison = Tracker(experiment, folder), MagicMock(by_seed={}, metrics={})
    comparison.verdict.configure_mock(outcome="gain", sentence="", gain=MagicMock(value=0.25))
    tracker.log_results(comparison, MagicMock(figures={}), "page", {}, None)
    tracker.end()
    (run,) = runs(Store(folder))
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"gain": 0.25})
    assert "pip install 'boto3'" in caplog.text


def test_databricks_gets_its_own_kinds_of_name_and_the_models_files(
    folder, promoted, monkeypatch, caplog
):
    client = MagicMock()
    client.get_experiment_by_name.return_value = None
    client.get_registered_model.side_effect = MlflowException("", RESOURCE_DOES_NOT_EXIST)
    client.create_run.return_value.info.artifact_uri = "dbfs:/run"
    client.get_experiment.return_value.artifact_location = "dbfs:/runs"
    monkeypatch.setattr(mlflow, "MlflowClient", lambda *uris: client)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks://team")
    for name, value in ("UNSKEW_MODEL_PREFIX", "main.ml."), ("UNSKEW_EXPERIMENT_PREFIX", "/Team/"):
        assert not mirror(promoted, Store.for_registering(folder))
        assert name in caplog.messages[-1]
        monkeypatch.setenv(name, value)
    assert not mirror(promoted, Store.for_registering(folder))
    assert "UNSKEW_UPLOAD_ROWS=1" in caplog.messages[-1]
    client.log_artifacts.assert_not_called()
    monkeypatch.setenv("UNSKEW_UPLOAD_ROWS", "1")
    assert mirror(promoted, Store.for_registering(folder))
    assert client.create_experiment.call_args.args[:2] == ("/Team/shop", None)
    assert client.create_model_version.call_args.args[:2] == ("main.ml.shop", "dbfs:/run/model")
    client.log_artifacts.assert_called_once()


def test_logging_a_model_leaves_the_callers_own_mlflow_as_it_was(folder, experiment, model):
    tracker = Tracker(experiment, folder)
    train(tracker, model)
    before = dict(os.environ), mlflow.get_tracking_uri(), mlflow.last_active_run()
    tracker._log_model(model)
    assert (dict(os.environ), mlflow.get_tracking_uri(), mlflow.last_active_run()) == before
    child = next(run for run in runs(Store(folder)) if "method" in run.data.tags)
    client = Store(folder).connect()
    (output,) = client.get_run(child.info.run_id).outputs.model_outputs
    assert client.get_logged_model(output.model_id).status == "READY"


def test_summaries_show_the_kept_step_and_only_losses_are_called_so(
    folder, experiment, model, monkeypatch
):
    record = {
        "curves": {"validation": [3.0, 1.0, 2.0], "sampler/appeal mean": [0.5]},
        "kept": 2,
        "settings": {"penalty": 4.0},
        "trials": [{"penalty": p, "loss": loss} for p, loss in [(4, 0.7), (2, 0.69), (8, 0.9)]],
    }
    monkeypatch.setattr(model, "_record", model._record.model_copy(update=record))
    train(Tracker(experiment, folder), model)
    child = next(run for run in runs(Store(folder)) if "method" in run.data.tags)
    assert child.data.metrics == {
        "loss/validation": 1,
        "sampler/appeal mean": 0.5,
        "trial/penalty": 4,
        "trial/loss": 0.7,
    }
    curve = Store(folder).connect().get_metric_history(child.info.run_id, "loss/validation")
    assert [point.value for point in sorted(curve, key=lambda point: point.step)] == [3, 1, 2, 1]


@pytest.fixture
def postgres(port):
    """A server of the test's own, on loopback."""
    installed = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not any(installed):
        pytest.skip("PostgreSQL's server programs are not installed")
    programs = Path(next(filter(None, installed))).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as data:
        shutil.chown(data, user or os.geteuid())

        def run(program, *arguments):
            line = [programs / program, "-D", data, *arguments]
            subprocess.run(line, user=user, cwd=data, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=me", "--auth=trust", "--no-sync", "--encoding=UTF8")
        run("pg_ctl", "start", "--wait", "-o", f"-F -h 127.0.0.1 -p {port} -k {data}")
        try:
            yield f"postgresql+psycopg2://me@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.mark.slow
def test_postgres_holds_runs_and_champions(
    postgres, tmp_path, experiment, model, promoted, monkeypatch, caplog
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgres)
    tracker = Tracker(experiment, tmp_path)
    train(tracker, model)
    tracker._log_model(model)
    tracker.end()
    assert mirror(promoted, Store.for_registering(tmp_path))
    assert [run.info.status for run in runs(Store(tmp_path))] == ["FINISHED"] * 3
    champion = Store(tmp_path).connect().get_model_version_by_alias("shop", "champion")
    assert len(mlflow.pyfunc.load_model(champion.source).predict(ratings()[["user"]][:1])) == 10
    assert "MLflow failed" not in caplog.text
    assert not (tmp_path / "mlflow.db").exists()
