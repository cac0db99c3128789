"""What a run records about the code and the process that made it."""

import json
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path

import psutil

import unskew

_CLOCK_SLACK = 60
"""In seconds. A process's start is reckoned from the time of boot, which moves with the clock."""


def provenance(workspace: Path) -> dict[str, str]:
    """Return a run's tags. Its commit is the workspace's, or where that has none, unskew's."""
    tags = {
        "version.unskew": unskew.__version__,
        "version.torch": version("torch"),
        "mlflow.source.name": str(workspace),
        "mlflow.source.type": "LOCAL",
    }
    package_commit = _package_commit()
    if package_commit:
        tags["commit.unskew"] = package_commit

    if workspace_commit := _git(workspace, "rev-parse", "HEAD"):
        edited = bool(_git(workspace, "status", "--porcelain", "--untracked-files=no"))
        tags["uncommitted_changes"] = str(edited).lower()
        tags["mlflow.source.git.commit"] = workspace_commit
    elif package_commit:
        tags["mlflow.source.name"] = "unskew"
        tags["mlflow.source.git.commit"] = package_commit
    return tags


def process_tags() -> dict[str, str]:
    """Return the tags from which `has_died` can later tell whether this process has ended."""
    process = psutil.Process()
    return {
        "process.host": socket.gethostname(),
        "process.id": str(process.pid),
        "process.start": f"{process.create_time():.0f}",
    }


def has_died(tags: Mapping[str, str]) -> bool:
    """Return whether the tags name a process on this machine that has ended."""
    if tags.get("process.host") != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(tags["process.id"]))
        # A process that started later has only been given the same id.
        later = process.create_time() - float(tags.get("process.start", "inf"))
        return later > _CLOCK_SLACK or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _package_commit() -> str:
    """Return the commit of the checkout that unskew runs from, or that pip installed."""
    package = Path(unskew.__file__).parent
    if _git(package, "ls-files", "__init__.py"):
        return _git(package, "rev-parse", "HEAD")
    with suppress(PackageNotFoundError, KeyError):
        origin = json.loads(distribution("unskew").read_text("direct_url.json") or "{}")
        return origin["vcs_info"]["commit_id"]
    return ""


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    except OSError:  # git is not installed
        return ""
    if done.returncode:
        return ""
    return done.stdout.strip()
