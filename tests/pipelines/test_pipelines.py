"""`kedro run`, as a user types it."""

import json
import re
import shutil
import signal
import socket
import time
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pytest

import unskew
from support.generated import PENALTIES, ROLES, SMALL, ratings

ENDLESS = "kedro run --params demo.settings.res-ips.epochs=10000000"
QUICK = SMALL | {"seeds": 1, "settings": {"all": PENALTIES | {"epochs": 2}}}


def reported(workspace, name, experiment="demo"):
    text = (workspace.folder / "data/08_reporting" / experiment / name).read_text()
    return json.loads(text) if name.endswith(".json") else text


def test_a_run_prints_the_verdict_the_table_and_the_report(finished):
    metrics, verdict = reported(finished, "metrics.json"), reported(finished, "verdict.json")
    assert list(metrics) == ["naive", "pooled", "res-ips"]
    auc = metrics["res-ips"]["auc"]
    assert 0.5 < auc["low"] < auc["value"] < auc["high"]
    assert verdict["method"] == "res-ips" != verdict["baseline"]
    assert f"{auc['value']:.4f}" in finished.output
    printed = finished.output
    assert printed.index(f"Verdict: {verdict['sentence']}") < printed.index("\nMethod ")
    assert printed.splitlines()[-1] == "Report: data/08_reporting/demo/report.html"


def test_the_report_needs_no_other_file(finished):
    page = reported(finished, "report.html")
    assert reported(finished, "verdict.json")["sentence"] in page
    assert set(re.findall(r'(?:src|href)="(#|\w*)', page)) == {"data", "#"}


def test_mlflow_has_a_parent_and_a_child_for_each_method_and_seed(finished):
    runs = {run.info.run_name: run for run in finished.runs()}
    parent = runs.pop("demo")
    assert len(runs) == 6
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent.info.run_id}
    assert {run.info.status for run in (parent, *runs.values())} == {"FINISHED"}
    child = runs["res-ips seed 1"]
    assert child.data.params["rank"] == "4"
    assert float(child.data.params["penalty"]) == PENALTIES["penalty"]
    assert {"auc", "loss/validation", "loss/consistency"} <= set(child.data.metrics)
    assert len({part.dataset.digest for part in child.inputs.dataset_inputs}) == 4
    assert len(child.data.tags["mlflow.source.git.commit"]) == 40
    assert len(parent.data.metrics) < 10  # each is a chart of one bar
    files = (finished.folder / "mlruns/demo" / parent.info.run_id / "artifacts").iterdir()
    assert {"report.html", "metrics.csv", "metrics.tex"} <= {file.name for file in files}


def test_each_method_has_one_mlflow_model_that_scores_like_the_saved_one(finished, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    rows = pd.DataFrame({"user": ["1", "007"], "item": ["2", "2"]})
    logged = list(finished.folder.glob("mlruns/demo/models/*/artifacts"))
    served = {mlflow.pyfunc.load_model(str(path)).predict(rows).to_csv() for path in logged}
    saved = finished.folder.glob("data/06_models/demo/*/seed-0")
    assert len(logged) == 3
    assert served == {unskew.load(folder).predict(rows).to_csv() for folder in saved}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--params demo.seed=1", "Did you mean 'seeds'?"),
        ("--params dmeo.seeds=1", "Did you mean 'demo'?"),
        ("--params demo.methods=res-isp", "Did you mean 'res-ips'?"),
        ("--params demo.settings.naive.rnak=2", "Did you mean 'rank'?"),
        ("--pipelines dmeo", "Did you mean 'demo'?"),
        ("--pipelines ingest --namespaces dmeo", "Did you mean 'demo'?"),
        ("--env absent", "`--env`"),
        ("--params demo.device=cuda", "finds no GPU"),
        ("--params demo.jobs=2 --runner ThreadRunner", "leave out `--runner`"),
        ("--from-nodes demo.judge", "demo.finished is not stored"),
        ("--pipelines mask_split", "earlier stages"),
        ("--pipelines evaluate", "earlier stages"),
        ("--params demo.split.protocol=B,demo.split.test=null", "trains on a sample"),
    ],
)
def test_bad_input_stops_a_run_with_one_message(untracked, monkeypatch, arguments, message):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert message in untracked.kedro(arguments, code=2).stderr
    assert not (untracked.folder / "data/06_models").exists()


def test_a_new_experiment_is_one_file(untracked):
    ratings().to_csv(untracked.folder / "stars.csv", index=False)
    experiment = {
        "source": {"files": {"log": "stars.csv", **ROLES}},
        "task": "rating",
        "split": {"validation": 0.1, "test": 0.2},
        "seeds": 1,
        "methods": "autorec-item autorec-item-sn",
        "settings": {"all": {"hidden": 8, "penalty": 1, "epochs": 3}},
    }
    untracked.define("mine", experiment)
    assert "autorec-item-sn" in untracked.kedro("--pipelines mine").stdout
    (pair,) = reported(untracked, "verdict.json", "mine")["sparsity_normalization"]
    assert (pair["method"], pair["baseline"]) == ("autorec-item-sn", "autorec-item")

    untracked.define("mine", experiment | {"split": {"validation": 0.1, "test": 0.3}})
    stale = untracked.kedro("--pipelines mask_split,evaluate --namespaces mine", code=2)
    assert "trained on other rows" in stale.stderr


def test_a_failed_method_costs_no_other_and_the_run_resumes_with_it_alone(untracked):
    untracked.define("demo", QUICK)
    models = untracked.folder / "data/06_models/demo"

    def written():
        files = [*models.glob("*/*/manifest.json"), *untracked.folder.glob("data/08*/demo/*.html")]
        return {file.parts[-3]: file.stat().st_mtime_ns for file in files}

    failed = untracked.kedro("--params demo.settings.naive.learning_rate=1e30", code=2)
    assert "naive failed. Training diverged" in failed.stderr
    assert "naive failed" in reported(untracked, "report.html")
    assert list(reported(untracked, "metrics.json")) == ["pooled", "res-ips"]
    assert not (models / "naive").exists()

    before = written()
    untracked.kedro("--only-missing-outputs")
    after = written()
    assert {name for name in after if after[name] != before.get(name)} == {"naive", "08_reporting"}
    assert list(reported(untracked, "metrics.json")) == SMALL["methods"]
    assert untracked.kedro("--only-missing-outputs").stdout == ""
    assert written() == after


def test_a_run_whose_only_method_diverges_is_marked_failed(workspace):
    line = "--params demo.methods=res-ips,demo.settings.res-ips.learning_rate=1e30"
    assert "Training diverged" in workspace.kedro(line, code=2, tracked=True).stderr
    assert [run.info.status for run in workspace.runs()] == ["FAILED"]
    assert not (workspace.folder / "data/08_reporting").exists()


@pytest.mark.slow
def test_the_parallel_runner_gives_the_same_figures_and_tracks_them(workspace):
    workspace.define("demo", QUICK | {"methods": ["naive", "ips"]})
    workspace.kedro("")
    sequential = reported(workspace, "metrics.json")
    shutil.rmtree(workspace.folder / "data")
    ran = workspace.run("kedro run --runner ParallelRunner --runner-params max_workers=2")
    assert "Verdict" in ran.stdout
    assert "Warning" not in ran.stderr
    for method, row in reported(workspace, "metrics.json").items():
        assert row["log_loss"] == pytest.approx(sequential[method]["log_loss"], abs=1e-5)
    statuses = {run.info.run_name: run.info.status for run in workspace.runs()}
    assert statuses == dict.fromkeys(["demo", "naive seed 0", "ips seed 0"], "FINISHED")


def test_dask_workers_train_only_what_is_missing_and_outlast_a_failure(untracked):
    from distributed import LocalCluster

    untracked.define("demo", QUICK)
    untracked.kedro("--to-outputs demo.pooled_models")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "n_workers": 1}
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(threads_per_worker=1, **options) as cluster:
        changes = f"demo.cluster={cluster.scheduler_address},demo.settings.naive.learning_rate=1e30"
        line = f"--pipelines train_debias --only-missing-outputs --params {changes}"
        assert "naive failed. Training diverged" in untracked.kedro(line, code=2).stderr
        assert not any("pooled" in str(step[0]) for step in cluster.scheduler.transition_log)
        assert any("res-ips" in str(step[0]) for step in cluster.scheduler.transition_log)
    assert unskew.load(untracked.folder / "data/06_models/demo/res-ips/seed-0").method == "res-ips"


@pytest.mark.slow
def test_an_interrupted_run_ends_as_failed(workspace):
    workspace.define("demo", QUICK | {"methods": ["pooled", "res-ips"]})
    process = workspace.start(ENDLESS)
    try:
        while not (workspace.folder / "data/06_models/demo/pooled").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        assert "Another process" in workspace.kedro("", code=4).stderr
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode != 0
    assert workspace.runs(where="run_name = 'demo'")[-1].info.status == "FAILED"
    assert not workspace.runs(where="status = 'RUNNING'")


@pytest.mark.slow
def test_a_sweep_runs_an_experiment_for_each_value_and_tuning_resumes(workspace):
    sweep = {"key": "source.simulated.confounding", "values": [0, 1.5]}
    changes = {"sweep": sweep, "seeds": 1, "methods": ["ips"], "trials": 2}
    workspace.define("strength", SMALL | changes)
    printed = workspace.kedro("--pipelines strength", tracked=True).stdout
    assert "by source.simulated.confounding" in printed
    assert printed.count("Report:") == 1
    swept = reported(workspace, "sweep.json", "strength")["metrics"]
    assert swept["1.5"] == reported(workspace, "metrics.json", "strength-1_5")
    assert swept["0"] == reported(workspace, "metrics.json", "strength-0") != swept["1.5"]
    assert "by source.simulated.confounding" in reported(workspace, "report.html", "strength")
    (child,) = workspace.runs("strength-0", "run_name = 'ips seed 0'")
    assert "trial/loss" in child.data.metrics

    journal = workspace.folder / "data/tuning/strength-0.journal"
    before = journal.read_text().count("penalty")
    workspace.kedro("--pipelines train_debias --namespaces strength-0")
    assert journal.read_text().count("penalty") == before > 0


def test_a_first_run_makes_no_connection(finished):
    assert finished.connections == ""


@pytest.mark.slow
def test_the_ui_serves_the_runs_on_loopback_and_stops(finished, port):
    server = finished.start(f"unskew ui --no-browser --port {port}")
    try:
        address, _, page = server.stdout.readline().split()[-1].partition("/#")
        assert "/runs" in page
        question = f"{address}/api/2.0/mlflow/experiments/get-by-name?experiment_name=demo"
        with build_opener(ProxyHandler({})).open(question) as answer:
            assert json.load(answer)["experiment"]["name"] == "demo"
        assert address == f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.communicate(timeout=60)
    socket.create_server(("127.0.0.1", port)).close()
