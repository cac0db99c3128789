"""The files that make a folder a workspace."""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path, PurePosixPath

from unskew.errors import DataError
from unskew.files import write_text

_IGNORED_BY_GIT = "/data/* /conf/local/* !/conf/local/.gitkeep mlflow.db* mlruns/ .venv/ .viz/"
_IGNORED_BY_DVC = (
    "__pycache__",
    ".staging-*",
    ".lock",
    # DVC watches conf/local for overrides, and not for credentials.
    "/conf/local/*",
    "!/conf/local/.gitkeep",
    "!/conf/local/catalog*",
    "!/conf/local/experiments",
    "!/conf/local/globals*",
    "!/conf/local/parameters*",
)


def template(name: str) -> str:
    return (files("unskew.ops") / "template" / name).read_text(encoding="utf-8")


def kedro_files() -> dict[str, str]:
    """Return the text of a Kedro project's files, by their paths in a workspace."""
    project = (
        '[tool.kedro]\npackage_name = "unskew"\nproject_name = "unskew"\n'
        f'kedro_init_version = "{version("kedro")}"\nsource_dir = "."\n'
    )
    return {
        "pyproject.toml": project,
        ".telemetry": "consent: false\n",
        "conf/logging.yml": template("logging.yml"),
        "conf/base/catalog.yml": template("catalog.yml"),
        "conf/local/.gitkeep": "",
    }


def initialise(folder: Path) -> None:
    """Add a workspace to a folder. It overwrites nothing, and can finish an interrupted attempt."""
    content = kedro_files()
    for name in "demo.yml", "demo-sparsity.yml":
        content[f"conf/base/experiments/{name}"] = template(name)
    for name, text in content.items():
        path = folder / name
        if path.exists() and (path.is_dir() or path.read_bytes() != text.encode()):
            raise DataError(f"{path} exists, and is kept. Choose a new or empty folder.")
    for name, text in content.items():
        write_text(folder / name, text)
    _add_rules(folder / ".gitignore", _IGNORED_BY_GIT.split())
    add_to_dvcignore(folder)
    if not (folder / ".dvc").exists():
        _init_dvc(folder)
    write_text(folder / ".dvc/config", _dvc_settings(folder / ".dvc/config"))


def keep_in_git(workspace: Path, files: Iterable[str]) -> None:
    """Exempt these from `/data/*`, and nothing beside them. Git looks into no ignored folder."""
    for file in map(PurePosixPath, files):
        if file.parts[0] == "data":
            folders = reversed(file.parents[:-2])
            rules = [rule for folder in folders for rule in (f"!/{folder}/", f"/{folder}/*")]
            _add_rules(workspace / ".gitignore", [*rules, f"!/{file}"])


def add_to_dvcignore(workspace: Path) -> None:
    _add_rules(workspace / ".dvcignore", _IGNORED_BY_DVC)


def _add_rules(file: Path, rules: Iterable[str]) -> None:
    existing = []
    if file.is_file():
        existing = file.read_text(encoding="utf-8").splitlines()
    if added := [rule for rule in rules if rule not in existing]:
        write_text(file, "\n".join([*existing, *added, ""]))


def _init_dvc(folder: Path) -> None:
    def succeeds(*command: str) -> bool:
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    options = ["--no-scm"]
    if shutil.which("git"):
        inside_repository = succeeds("git", "rev-parse") and not (folder / ".git").exists()
        if inside_repository:
            options = ["--subdir"]
        elif succeeds("git", "init"):
            options = []

    dvc = sys.executable, "-m", "dvc", "init"
    # DVC refuses a folder that the repository around it ignores.
    if not (succeeds(*dvc, *options) or succeeds(*dvc, "--no-scm", "--force")):
        raise DataError(f"DVC could not start in {folder}. Run `dvc init` there to see why.")


def _dvc_settings(config: Path) -> str:
    """Return DVC's configuration with analytics and update checks off, unless it chooses."""
    text = ""
    if config.is_file():
        text = config.read_text()
    if "analytics" in text:
        return text
    silent = "[core]\n    analytics = false\n    check_update = false\n"
    if "[core]\n" in text:
        return text.replace("[core]\n", silent)
    return silent + text
