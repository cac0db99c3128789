import json
import re
import signal
import socket
import time
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pytest

import unskew
from generated import ROLES, SMALL, ratings
from unskew.pipelines.experiments import LAYERS, ExperimentLoader

ENDLESS = "kedro run --params demo.settings.res-ips.epochs=10000000"


def reported(workspace, name, experiment="demo"):
    text = (workspace.folder / "data/08_reporting" / experiment / name).read_text()
    return json.loads(text) if name.endswith(".json") else text


def test_a_run_ends_with_the_table_the_verdict_and_the_report(finished):
    metrics, verdict = reported(finished, "metrics.json"), reported(finished, "verdict.json")
    assert list(metrics) == ["naive", "pooled", "res-ips"]
    auc = metrics["res-ips"]["auc"]
    assert 0.5 < auc["low"] < auc["value"] < auc["high"]
    assert (verdict["method"], verdict["baseline"]) == ("res-ips", "pooled")
    assert f"{auc['value']:.4f}" in finished.output
    assert finished.output.splitlines()[-2:] == [
        f"Verdict: {verdict['sentence']}",
        "Report: data/08_reporting/demo/report.html",
    ]


def test_the_report_needs_no_other_file(finished):
    page = reported(finished, "report.html")
    assert reported(finished, "verdict.json")["sentence"] in page
    assert set(re.findall(r'(?:src|href)="(\w*)', page)) == {"data"}


def test_mlflow_has_a_parent_and_a_child_for_each_method_and_seed(finished):
    runs = {run.info.run_name: run for run in finished.runs()}
    parent = runs.pop("demo")
    assert len(runs) == 6
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent.info.run_id}
    assert {run.info.status for run in (parent, *runs.values())} == {"FINISHED"}
    child = runs["res-ips seed 1"]
    assert child.data.params["rank"] == "4"
    assert float(child.data.params["penalty"]) > 0
    assert {"auc", "loss/validation", "loss/consistency"} <= set(child.data.metrics)
    assert len({part.dataset.digest for part in child.inputs.dataset_inputs}) == 4
    assert len(child.data.tags["mlflow.source.git.commit"]) == 40
    assert [path.name for path in finished.folder.glob("mlruns/**/report.html")] == ["report.html"]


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
    ("overrides", "message"),
    [
        ({"demo": {"seed": 1}}, "Did you mean 'seeds'?"),
        ({"dmeo": {"seeds": 1}}, "Did you mean 'demo'?"),
        ({"demo": {"methods": "res-isp"}}, "Did you mean 'res-ips'?"),
        ({"demo": {"settings": {"naive": {"rnak": 2}}}}, "Did you mean 'rank'?"),
    ],
)
def test_a_misspelt_override_is_refused(workspace, overrides, message):
    loader = ExperimentLoader(str(workspace.folder / "conf"), runtime_params=overrides, **LAYERS)
    with pytest.raises(unskew.ConfigError, match=message):
        loader["parameters"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--pipelines cost", "Did you mean 'coat'?"),
        ("--params demo.device=cuda", "finds no GPU"),
        ("--pipelines mask_split --namespaces demo", "earlier stages"),
    ],
)
def test_bad_input_stops_a_run_with_one_message(workspace, arguments, message):
    workspace.environment["CUDA_VISIBLE_DEVICES"] = ""
    stderr = workspace.run(f"kedro run {arguments}", code=2).stderr
    assert message in stderr
    assert "Traceback" not in stderr
    assert not (workspace.folder / "data/06_models").exists()


def test_a_new_experiment_is_one_file(workspace):
    ratings().to_csv(workspace.folder / "stars.csv", index=False)
    experiment = {
        "source": {"files": {"log": "stars.csv", **ROLES}},
        "task": "rating",
        "split": {"validation": 0.1, "test": 0.2},
        "seeds": 1,
        "methods": "offsets autorec-item autorec-item-sn",
        "settings": {"autorec-item": {"hidden": 8}, "autorec-item-sn": {"hidden": 8}},
    }
    workspace.define("mine", experiment)
    assert "autorec-item-sn" in workspace.run("kedro run --pipelines mine").stdout
    (pair,) = reported(workspace, "verdict.json", "mine")["sparsity_normalization"]
    assert (pair["method"], pair["baseline"]) == ("autorec-item-sn", "autorec-item")

    workspace.define("mine", experiment | {"split": {"validation": 0.1, "test": 0.3}})
    stale = workspace.run("kedro run --pipelines mask_split,evaluate --namespaces mine", code=2)
    assert "trained on other rows" in stale.stderr


def test_a_diverging_run_is_marked_failed_and_saves_no_such_model(workspace):
    line = "kedro run --params demo.settings.res-ips.learning_rate=1e30"
    assert "Training diverged" in workspace.run(line, code=2).stderr
    assert [run.info.status for run in workspace.runs(where="run_name = 'demo'")] == ["FAILED"]
    assert not (workspace.folder / "data/06_models/demo/res-ips").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_ends_as_failed(workspace, stop):
    process = workspace.start(ENDLESS)
    try:
        while not (workspace.folder / "data/06_models/demo/pooled").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        if stop == signal.SIGTERM:
            assert "Another process" in workspace.run("kedro run", code=4).stderr
        process.send_signal(stop)
        process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode != 0
    assert workspace.runs(where="run_name = 'demo'")[-1].info.status == "FAILED"
    assert not workspace.runs(where="status = 'RUNNING'")


def test_a_sweep_runs_an_experiment_for_each_value_and_tuning_resumes(workspace):
    sweep = {"key": "source.simulated.confounding", "values": [0, 1.5]}
    changes = {"sweep": sweep, "seeds": 1, "methods": ["naive", "ips"], "trials": 3}
    workspace.define("strength", SMALL | changes)
    assert (
        "by source.simulated.confounding" in workspace.run("kedro run --pipelines strength").stdout
    )
    swept = reported(workspace, "sweep.json", "strength")["metrics"]
    assert swept["1.5"] == reported(workspace, "metrics.json", "strength-1_5")
    assert swept["1.5"]["ips"]["true_mse"]["value"] > swept["0"]["ips"]["true_mse"]["value"]
    assert "better), by source.simulated.confounding" in reported(
        workspace, "report.html", "strength"
    )
    assert all("trial/loss" in run.data.metrics for run in workspace.runs("strength-0")[:2])

    journal = workspace.folder / "data/tuning/strength-0.journal"
    before = journal.read_text().count("penalty")
    workspace.run("kedro run --pipelines strength-0")
    assert journal.read_text().count("penalty") == before > 0


def test_a_first_run_makes_no_connection(finished):
    assert finished.connections == ""


def test_the_ui_serves_the_runs_on_loopback_and_stops(finished, port):
    server = finished.start(f"unskew ui --no-browser --port {port}")
    try:
        address = server.stdout.readline().split()[-1]
        question = f"{address}/api/2.0/mlflow/experiments/get-by-name?experiment_name=demo"
        with build_opener(ProxyHandler({})).open(question) as answer:
            assert json.load(answer)["experiment"]["name"] == "demo"
        assert address == f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.communicate(timeout=60)
    socket.create_server(("127.0.0.1", port)).close()
