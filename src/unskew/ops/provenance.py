"""What a run records about the code and the process that made it."""

import os
import socket
import subprocess
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import psutil

from unskew import __version__


def provenance(workspace: Path) -> dict[str, str]:
    tags = {"version.unskew": __version__, "version.torch": version("torch")}
    if commit := _git(workspace, "rev-parse", "HEAD"):
        edited = bool(_git(workspace, "status", "--porcelain", "--untracked-files=no"))
        tags |= {"mlflow.source.git.commit": commit, "uncommitted_changes": str(edited).lower()}
    return tags


def this_process() -> dict[str, str]:
    return {"process.host": socket.gethostname(), "process.id": str(os.getpid())}


def has_died(tags: Mapping[str, str]) -> bool:
    """Whether the tags name a process on this machine that no longer exists."""
    here = tags.get("process.host") == socket.gethostname()
    return here and not psutil.pid_exists(int(tags["process.id"]))


def _git(workspace: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=workspace, capture_output=True, text=True)
    except OSError:  # git is not installed
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""
