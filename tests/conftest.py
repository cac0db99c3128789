import gc
import os
from pathlib import Path

import numba
import pytest
import torch
from click.testing import CliRunner
from hypothesis import settings
from threadpoolctl import threadpool_limits

from unskew.cli.main import main
from unskew.process import set_environment_defaults

set_environment_defaults()  # as a command does, since tests call MLflow and Kedro without one

pytest_plugins = ["support.impression_fixtures", "support.shard_fixtures", "support.workspaces"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(50_000)  # as a command does: Numba's compiler makes millions of objects
    if "PYTEST_XDIST_WORKER" in os.environ:
        use_one_thread()


def use_one_thread():
    """The workers fill the cores, so a pool's threads would only wait for each other.

    Tests of threading ask for their own. The commands that a test starts inherit the variables.
    """
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    numba.set_num_threads(1)  # first, since starting Numba resets the pool that torch shares
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")


_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=_CUDA)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return torch.device("cuda")


@pytest.fixture(scope="session")
def mirror():
    folder = os.environ.get("UNSKEW_DATA_MIRROR")
    if not folder:
        pytest.skip("UNSKEW_DATA_MIRROR is not set, so there is no real data")
    return Path(folder)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `unskew ...` in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
