"""Open the MLflow store: create it whole, follow a workspace that moved, and outlast an outage."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import unquote

import mlflow
from filelock import FileLock
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from unskew.files import staged
from unskew.ops.interrupts import uninterrupted
from unskew.ops.workspace import tracking_uri

log = logging.getLogger(__name__)

_PLACES = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}
"""The columns in which MLflow keeps absolute paths."""
_HOME = "unskew.workspace"


class Store:
    def __init__(self, workspace: Path) -> None:
        self.workspace, self.uri = workspace, tracking_uri(workspace)
        self.served = self.uri.startswith(("http://", "https://"))
        self.failed = False

    @contextmanager
    def tolerantly(self) -> Iterator[None]:
        """A store that fails must not cost a finished model. Check `failed` before using it."""
        try:
            # Stopped in mid-query, SQLite stays locked and the run can no longer be ended.
            with uninterrupted():
                yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
            self.failed = True
            cause = str(error).partition("\n")[0][:200]
            log.warning(
                "MLflow failed, so the work goes on without it. Results are in data/. %s", cause
            )

    def connect(self) -> mlflow.MlflowClient:
        file = self.workspace / "mlflow.db"
        if self.uri != f"sqlite:///{file}":
            return mlflow.MlflowClient(self.uri, self.uri)
        # Two processes that create the store at once corrupt each other's migration.
        with FileLock(self.workspace / "mlflow.db.lock"):
            if not file.exists():
                with staged(file) as draft:
                    mlflow.MlflowClient(f"sqlite:///{draft}").search_experiments(max_results=1)
            client = mlflow.MlflowClient(self.uri, self.uri)
            self._follow(client, file)
            return client

    def experiment_id(self, client: mlflow.MlflowClient, name: str) -> str:
        with FileLock(self.workspace / "mlflow.db.lock"):
            if found := client.get_experiment_by_name(name):
                if found.lifecycle_stage == "deleted":
                    client.restore_experiment(found.experiment_id)
                return found.experiment_id
            artifacts = None if self.served else (self.workspace / "mlruns" / name).as_uri()
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(name, artifacts, kind)

    def _follow(self, client: mlflow.MlflowClient, file: Path) -> None:
        here = f"{self.workspace.as_uri()}/"
        before = client.get_experiment("0").tags.get(_HOME, here)
        with closing(sqlite3.connect(file, timeout=60)) as database, database:
            for old, new in (
                {(before, here), (unquote(before), unquote(here))} if before != here else ()
            ):
                for table, column in ((t, c) for t, columns in _PLACES.items() for c in columns):
                    database.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE instr({column}, :old) = 1",
                        {"old": old, "new": new},
                    )
        client.set_experiment_tag("0", _HOME, here)
