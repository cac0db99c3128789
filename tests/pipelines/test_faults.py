"""Runs that are killed, share a workspace, lose their tracking server, or lose a worker."""

import json
import os
import shutil
import signal
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from support.generated import PENALTIES, SMALL, confounded
from unskew.experiments.experiment import Experiment
from unskew.logs.data.splits import split
from unskew.ops import cluster
from unskew.ops.tracking import Tracker
from unskew.progress import silent

TINY = SMALL | {"seeds": 1, "methods": ["naive"], "settings": {"naive": PENALTIES | {"epochs": 3}}}
# One process imports everything, and then forks a run that dies just before each write lands.
KILLED_IN_WRITES = """
import os, pathlib, sys
import unskew.settings, unskew.ops.tracking
from kedro.framework.cli import main

replace = pathlib.Path.replace
for stage in "05_model_input", "06_models", "07_model_output":
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 9, stage
        continue

    def dying(path, target):
        return os.kill(os.getpid(), 9) if stage in str(target) else replace(path, target)

    pathlib.Path.replace, sys.argv = dying, ["kedro", "run"]
    main()
"""


@pytest.mark.slow
def test_after_a_kill_in_any_kind_of_write_the_next_run_needs_no_cleaning(workspace):
    workspace.define("demo", TINY)
    (workspace.folder / "kills.py").write_text(KILLED_IN_WRITES)
    workspace.run("python kills.py")
    assert not list(workspace.folder.glob("data/08_reporting/demo/[!.]*"))
    assert "Verdict" in workspace.kedro("", tracked=True).stdout
    assert not list(workspace.folder.rglob(".staging-*"))
    statuses = [run.info.status for run in workspace.runs(where="run_name = 'demo'")]
    assert statuses == ["FINISHED", *["FAILED"] * 3]


@pytest.mark.slow
def test_two_runs_that_start_together_share_a_new_store(untracked, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)

    def track(name):
        Tracker(Experiment(**TINY, name=name), untracked.folder).end()

    runs = [get_context("fork").Process(target=track, args=[name]) for name in ("one", "two")]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    for name in "one", "two":
        assert [found.info.status for found in untracked.runs(name)] == ["FINISHED"]


@pytest.mark.slow
def test_local_workers_finish_a_run_whose_tracking_server_is_down(
    untracked, port, monkeypatch, caplog
):
    def losses():
        metrics = json.loads((untracked.folder / "data/08_reporting/demo/metrics.json").read_text())
        return {method: row["log_loss"]["value"] for method, row in metrics.items()}

    untracked.define("demo", TINY | {"seeds": 2})
    untracked.kedro("")
    sequential = losses()
    shutil.rmtree(untracked.folder / "data")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    untracked.kedro("--params demo.jobs=2", tracked=True)
    assert caplog.text.count("MLflow failed") == 1
    assert "DVC cannot see" in caplog.text
    assert losses() == pytest.approx(sequential, abs=1e-5)


@pytest.mark.slow
def test_a_killed_worker_costs_only_its_task():
    settings = {"all": PENALTIES | {"epochs": 30}}
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as workers, Client(workers) as client:
        changes = {"name": "far", "seeds": 3, "methods": ["naive", "pooled"], "settings": settings}
        experiment = Experiment(**SMALL | changes, cluster=workers.scheduler_address)
        splits = {seed: split(confounded(), experiment.split, seed) for seed in experiment.seeds}
        profiles = {
            seed: experiment.task_definition.profile(s.training) for seed, s in splits.items()
        }
        victim = next(iter(client.run(os.getpid).values()))
        models = cluster.train(experiment, splits, profiles, silent, Path())
        finished = [next(models)]
        os.kill(victim, signal.SIGKILL)
        finished += models

    def scores(models):
        rows, ordered = (
            splits[0].test.to_frame(),
            sorted(models, key=lambda m: (m.method, m._record.seed)),
        )
        return np.array([model.predict(rows)["score"] for model in ordered])

    sequential = scores(experiment.train(splits, profiles, silent))
    assert scores(finished) == pytest.approx(sequential, abs=1e-5)
