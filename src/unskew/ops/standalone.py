"""A Kedro project for one experiment, outside any checkout. Its results go beside it."""

import os
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from unskew.errors import BusyError, DataError
from unskew.files import check_writable, staged
from unskew.readers.given import as_source, read_given
from unskew.readers.published import quietly
from unskew.tasks.plan import plan

_NAME = "comparison"
_RESULTS = "metrics", "verdict", "evidence", "report", "table", "latex"
_MARK = "# Written by `unskew compare`."


def compare_files(data: Path, out: Path, roles: Mapping[str, Any], **choices: Any) -> str:
    """Plan an experiment on a user's files and run it. Gives its results as text."""
    _check_destination(out)
    with quietly():  # the run reads the files again, and warns then
        rows, _ = read_given(data, roles)
    experiment = plan(_NAME, as_source(data, roles), rows, **choices)
    del rows
    done = _run(out, _NAME, experiment)
    if done.returncode:
        raise SystemExit(2 if done.returncode == 2 else 1)  # it has said why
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


def _run(
    folder: Path, name: str, experiment: Mapping[str, Any]
) -> subprocess.CompletedProcess[str]:
    """Kedro configures its whole process, so it gets one of its own."""
    workspace = folder / "workspace"
    _write(workspace / "pyproject.toml", _project())
    try:
        with FileLock(workspace / ".lock", timeout=0):
            _configure(workspace / "conf", name, experiment)
            return subprocess.run(
                [sys.executable, "-m", "kedro", "run", "--pipelines", name],
                cwd=workspace,
                env={key: value for key, value in os.environ.items() if key != "KEDRO_ENV"},
                stdout=subprocess.PIPE,
                text=True,
            )
    except Timeout:
        raise BusyError(f"Another comparison is running in {folder}. Wait for it.") from None


def _project() -> str:
    return (
        f'{_MARK}\n[tool.kedro]\npackage_name = "unskew"\nproject_name = "unskew"\n'
        f'kedro_init_version = "{version("kedro")}"\nsource_dir = "."\n'
    )


def _configure(conf: Path, name: str, experiment: Mapping[str, Any]) -> None:
    catalog = yaml.safe_load((files("unskew.ops") / "catalog.yml").read_text())
    for result in _RESULTS:
        entry = catalog[f"{{experiment}}.{result}"]
        catalog[f"{name}.{result}"] = entry | {"filepath": f"../{Path(entry['filepath']).name}"}
    _write(conf / "base/catalog.yml", yaml.safe_dump(catalog, sort_keys=False))
    _write(conf / "logging.yml", (files("unskew.ops") / "logging.yml").read_text())
    _write(
        conf / f"base/experiments/{name}.yml", yaml.safe_dump({name: experiment}, sort_keys=False)
    )
    (conf / "local").mkdir(exist_ok=True)


def _write(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")
