import os
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from hypothesis import settings

from unskew.cli.main import main
from unskew.process import set_environment_defaults

set_environment_defaults()  # as a command does, since tests call MLflow and Kedro without one

pytest_plugins = ["support.impression_fixtures", "support.shard_fixtures", "support.workspaces"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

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
