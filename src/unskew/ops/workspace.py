"""The folder that holds `conf`, `data` and the MLflow store."""

import os
from pathlib import Path


def find_workspace() -> Path:
    """The nearest Kedro project at or above the current folder, or else the current folder."""
    from kedro.utils import find_kedro_project

    return find_kedro_project(Path.cwd()) or Path.cwd()


def tracking_uri(workspace: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{workspace / 'mlflow.db'}"
