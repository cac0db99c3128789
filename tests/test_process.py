"""A program that imports and calls unskew finds its process as it left it."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import optuna
import pytest
import torch

from unskew import process
from unskew.kernels.denormals import is_flushing
from unskew.training.coordinate_search import Guess
from unskew.training.cpu import tuned_cpu
from unskew.training.tuning import Tuning

HOST = """
import ctypes, os, random
import numba, numpy as np, sklearn, threadpoolctl, torch

numba.set_num_threads(1)
torch.set_num_threads(2)
libraries = {pool["filepath"] for pool in threadpoolctl.threadpool_info()}

def refuse(*_):
    raise AssertionError("mallopt was called")

ctypes.CDLL.mallopt = refuse

def state():
    pools = threadpoolctl.threadpool_info()
    return {
        **os.environ,
        "pools": {p["filepath"]: p["num_threads"] for p in pools if p["filepath"] in libraries},
        "threads": (torch.get_num_threads(), numba.get_num_threads()),
        "python generator": random.getstate(),
        "numpy generator": np.random.get_state()[1].tolist() + [np.random.get_state()[2]],
        "torch generator": torch.get_rng_state().tolist(),
    }

before = state()
import unskew
from support.generated import ROLES, TABLE, patients, ratings
CALLS
after = state()
changed = [key for key in before | after if before.get(key) != after.get(key)]
assert not changed, changed
"""

FITS = """
log, visits = ratings(), patients(120)
unskew.fit(log, **ROLES, method="offsets").recommend(k=2)
unskew.fit(log, **ROLES, method="bayes").predict(log)
unskew.fit(visits, **TABLE, method="dropout-sn", settings={"epochs": 2}).predict(visits)
unskew.impute(visits, id="visit", draws=2)
unskew.compare(log, **ROLES, methods="offsets")

import sys
assert "mlflow" not in sys.modules, "MLflow was imported with its telemetry on"
"""

ON_DASK = """
from unskew.cluster import _local_cluster
with _local_cluster(1):
    pass
"""


def run_as_a_new_user(code, folder):
    """Run Python with none of the variables that this process has set for itself."""
    inherited = {"PATH", "HOME", "SYSTEMROOT", "TMPDIR", "NUMBA_CACHE_DIR"}
    environment = {name: os.environ[name] for name in inherited & os.environ.keys()}
    paths = Path(process.__file__).parents[1], Path(__file__).parent
    environment["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "calls", [FITS, pytest.param(ON_DASK, marks=pytest.mark.slow)], ids=["fits", "dask"]
)
def test_the_host_keeps_its_environment_allocator_threads_and_generators(calls, tmp_path):
    run_as_a_new_user(HOST.replace("CALLS", calls), tmp_path)


@pytest.mark.parametrize(
    "start",
    [
        "from unskew.cli.main import main; main(['fit', '--help'], standalone_mode=False)",
        "import unskew.settings",
    ],
    ids=["unskew", "kedro"],
)
def test_a_command_switches_telemetry_off_before_the_tools_are_imported(start, tmp_path):
    code = f"""
import os, sys

class Watcher:
    def find_spec(self, name, *_):
        assert name not in ("mlflow", "torch") or "MLFLOW_DISABLE_TELEMETRY" in os.environ

sys.meta_path.insert(0, Watcher())
{start}
assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == os.environ["KEDRO_DISABLE_TELEMETRY"] == "true"
"""
    run_as_a_new_user(code, tmp_path)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc")
@pytest.mark.parametrize("claimed", [False, True])
def test_the_allocator_is_tuned_only_in_a_claimed_process(claimed, monkeypatch):
    ctypes = Mock()
    monkeypatch.setattr(process, "ctypes", ctypes)
    monkeypatch.setattr(process, "_is_claimed", claimed)
    with tuned_cpu():
        assert ctypes.CDLL().mallopt.called == claimed


@pytest.mark.parametrize("host_flushes", [False, True])
def test_the_floating_point_mode_is_put_back(host_flushes):
    if not torch.set_flush_denormal(host_flushes):
        pytest.skip("this processor cannot flush denormals")
    try:
        with tuned_cpu(job_bytes=0):
            assert is_flushing()
        assert is_flushing() == host_flushes
    finally:
        torch.set_flush_denormal(False)


def test_a_search_puts_back_the_verbosity_of_optuna():
    optuna.logging.set_verbosity(optuna.logging.INFO)
    Tuning(1).search("study", {"penalty": Guess(1, 2)}, lambda _: 1.0, seed=0)
    assert optuna.logging.get_verbosity() == optuna.logging.INFO
