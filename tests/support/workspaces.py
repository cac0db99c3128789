"""Workspaces for the tests of pipelines, tracking and retraining."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml
from click.testing import CliRunner
from filelock import FileLock

from support.generated import PENALTIES, SMALL
from support.paths import ROOT
from unskew.files import write_text
from unskew.ops.scaffold import kedro_files
from unskew.pipelines import dvc_stages
from unskew.pipelines.standalone import import_runners

WATCH_SOCKETS = """
import sys
notes = open({notes!r}, "a", buffering=1)
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event, arguments, file=notes)
        raise OSError("this test has no network")
sys.addaudithook(watch)
"""


def bare_page(experiment, comparison, diagnostics, *rest):
    return "\n".join(["π", *diagnostics.warnings])


def shared(tmp_path_factory, name, make):
    """A folder that the first of the parallel workers to ask for it fills for all."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / name
    with FileLock(f"{folder}.lock"):
        if not (folder / "made").exists():
            make(folder)
            (folder / "made").touch()
    return folder


class Workspace:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_TR")}
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    @classmethod
    def cloned(cls, folder, store=None):
        """A workspace whose one experiment, `demo`, is small."""
        workspace = cls(folder)
        for name, text in kedro_files().items():
            write_text(folder / name, text)
        workspace.define(
            "demo", SMALL | {"settings": {"all": PENALTIES | {"rank": 4, "epochs": 20}}}
        )
        dvc_stages.write(folder, ["demo"])
        if store:  # creating one takes seconds
            shutil.copy(store, folder / "mlflow.db")
        return workspace

    def define(self, name, experiment):
        path = self.folder / f"conf/base/experiments/{name}.yml"
        write_text(path, yaml.safe_dump({name: experiment}))

    def kedro(self, line, code=0, tracked=False):
        """`kedro run LINE` in this process and with no plots, which saves many seconds."""
        import_runners()
        from kedro.framework.project import configure_project

        from unskew.cli.kedro_run import cli

        configure_project("unskew", preserve_logging=True)
        with chdir(self.folder), pytest.MonkeyPatch.context() as patch:
            patch.setattr("unskew.report.page.render", bare_page)
            if not tracked:
                patch.setitem(sys.modules, "unskew.ops.tracking", Mock())
            result = CliRunner().invoke(cli, f"run {line}", catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def start(self, line):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return subprocess.Popen(
                line.split(), cwd=self.folder, env=self.environment, text=True, **pipes
            )
        finally:
            signal.signal(signal.SIGINT, previous)

    def run(self, line, code=0):
        process = self.start(line)
        stdout, stderr = process.communicate()
        assert process.returncode == code, stdout + stderr
        return subprocess.CompletedProcess(line, code, stdout, stderr)

    def runs(self, experiment="demo", where=""):
        from unskew.ops.store import Store

        client = Store(self.folder).connect()
        return client.search_runs(client.get_experiment_by_name(experiment).experiment_id, where)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from unskew.ops import local_store

    def create(folder):
        folder.mkdir(exist_ok=True)
        local_store.prepare(folder)

    return shared(tmp_path_factory, "store", create) / "mlflow.db"


@pytest.fixture
def workspace(tmp_path, empty_store, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return Workspace.cloned(tmp_path, empty_store)


@pytest.fixture
def untracked(tmp_path):
    """For runs that need no MLflow store."""
    return Workspace.cloned(tmp_path)


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A workspace after `kedro run`."""
    home = shared(tmp_path_factory, "home", first_run)
    workspace = Workspace(home / "project")
    workspace.output = (home / "output").read_text()
    workspace.connections = (home / "attempts").read_text()
    return workspace


def first_run(home):
    """As a new user's: an empty home, and no telemetry switched off."""
    workspace = Workspace.cloned(home / "project")
    workspace.run("git init -q")
    workspace.run("git -c user.name=test -c user.email=test@localhost commit --allow-empty -m test")
    (home / "sitecustomize.py").write_text(WATCH_SOCKETS.format(notes=str(home / "attempts")))
    switches = "KEDRO_", "MLFLOW_", "DVC_", "DO_NOT_TRACK", "CI", "PYTEST_"
    kept = {k: v for k, v in workspace.environment.items() if not k.startswith(switches)}
    path = os.pathsep.join(map(str, [home, ROOT / "src"]))
    workspace.environment = kept | {"HOME": str(home), "PYTHONPATH": path}
    (home / "output").write_text(workspace.run("kedro run").stdout)
