"""A Kedro project for one experiment, outside any checkout. Its results go beside it."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from unskew.errors import DataError
from unskew.experiments.plan import plan
from unskew.files import check_writable, write_text
from unskew.io.published import quietly
from unskew.kinds.readers import as_source, read_given
from unskew.ops.scaffold import kedro_files
from unskew.ops.workspace import exclusively

_NAME = "comparison"
_RESULTS = "metrics", "verdict", "evidence", "report", "table", "latex"
_MARK = "# Written by `unskew compare`."


def compare_files(data: Path, out: Path, roles: Mapping[str, Any], **choices: Any) -> str:
    """Plan an experiment on a user's files and run it. Gives its results as text."""
    _check_destination(out)
    with quietly():  # the run reads the files again, and warns then
        rows = read_given(data, roles).data
    experiment = plan(_NAME, as_source(data, roles), rows, **choices)
    del rows
    done = _run(out, experiment)
    if done.returncode:
        raise SystemExit(done.returncode if done.returncode in (2, 4) else 1)  # it has said why
    return done.stdout.partition(f"{_NAME}\n")[2].rpartition("Report: ")[0]


def _check_destination(folder: Path) -> None:
    workspace, project = folder / "workspace", folder / "workspace" / "pyproject.toml"
    ours = project.is_file() and project.read_text().startswith(_MARK)
    taken = [workspace, *(path for name in _RESULTS for path in folder.glob(f"{name}.*"))]
    if not ours and (path := next((path for path in taken if path.exists()), None)):
        raise DataError(
            f"{path} is not from `unskew compare`, so it is kept. Choose another --out."
        )
    check_writable(workspace)


def _run(folder: Path, experiment: Mapping[str, Any]) -> subprocess.CompletedProcess[str]:
    """Kedro configures its whole process, so it gets one of its own."""
    workspace, content = folder / "workspace", kedro_files()
    write_text(workspace / "pyproject.toml", f"{_MARK}\n{content.pop('pyproject.toml')}")
    catalog = yaml.safe_load(content["conf/base/catalog.yml"])
    for result in _RESULTS:
        entry = catalog[f"{{experiment}}.{result}"]
        catalog[f"{_NAME}.{result}"] = entry | {"filepath": f"../{Path(entry['filepath']).name}"}
    for name, values in ("catalog", catalog), (f"experiments/{_NAME}", {_NAME: experiment}):
        content[f"conf/base/{name}.yml"] = yaml.safe_dump(values, sort_keys=False)
    with exclusively(workspace / ".lock", f"a comparison in {folder}"):
        for name, text in content.items():
            write_text(workspace / name, text)
        return subprocess.run(
            [sys.executable, "-m", "kedro", "run", "--pipelines", _NAME],
            cwd=workspace,
            env={key: value for key, value in os.environ.items() if key != "KEDRO_ENV"},
            stdout=subprocess.PIPE,
            text=True,
        )
