"""Reach MLflow, wherever the environment says that it is, and outlast its faults."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mlflow
from sqlalchemy import NullPool, create_engine, make_url

from unskew.errors import ConfigError, DataError
from unskew.ops import local_store
from unskew.ops.interrupts import uninterrupted
from unskew.ops.provenance import has_died
from unskew.safeguards.uploads import Uploads, without_credentials

logger = logging.getLogger(__name__)

_SERVERS = "http://", "https://", "databricks"
_DATABASES = "postgresql", "mysql", "mssql"
_EXPERIMENT_PREFIX = "UNSKEW_EXPERIMENT_PREFIX"
_MODEL_PREFIX = "UNSKEW_MODEL_PREFIX"


class Store:
    """An MLflow store. By default its `uri` is MLFLOW_TRACKING_URI, or else the workspace's."""

    def __init__(
        self, workspace: Path, uri: str | None = None, uploads: Uploads | None = None
    ) -> None:
        self.workspace = workspace
        self._local_uri = local_store.uri_of(workspace / local_store.FILE)
        self.uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or self._local_uri
        self.failed = False
        self._uploads = uploads or Uploads(workspace)

    @classmethod
    def for_registering(cls, workspace: Path) -> "Store":
        """Return the store for a champion's run.

        A registry's server cannot read this machine's files, so it gets the run too.
        """
        store = cls(workspace)
        registry = os.environ.get("MLFLOW_REGISTRY_URI", "")
        if registry.startswith(_SERVERS) and not store.is_server:
            return cls(workspace, registry.replace("databricks-uc", "databricks", 1))
        return store

    @property
    def is_server(self) -> bool:
        """Whether a server decides where artifacts lie."""
        return self.uri.startswith(_SERVERS)

    def artifacts_may_hold_rows(self, client: mlflow.MlflowClient, experiment_id: str) -> bool:
        """Return whether users' rows may go to the place where an experiment keeps artifacts."""
        return self._uploads.allows_rows(client.get_experiment(experiment_id).artifact_location)

    def tags_may_hold_rows(self) -> bool:
        """Return whether users' rows may go to the store itself, where tags lie."""
        if self.uri.startswith("sqlite"):
            database = Path(make_url(self.uri).database or "")
            return self._uploads.allows_rows(str(database.absolute()))
        return self._uploads.allows_rows(self.uri)

    @contextmanager
    def tolerate_errors(self) -> Iterator[None]:
        """Swallow the store's errors, which must not cost a finished model. Warn of the first."""
        try:
            # Stopped in mid-query, SQLite stays locked and the run can no longer be ended.
            with uninterrupted():
                yield
        except Exception as error:  # each database driver and cloud library has its own
            if not self.failed:
                logger.warning(
                    "MLflow failed, so the work goes on without it. Results are in data/. %s",
                    _describe_error(error),
                )
            logger.debug("MLflow's fault, in full:", exc_info=True)
            self.failed = True

    def connect(self) -> mlflow.MlflowClient:
        """Return a client. Its registry is MLFLOW_REGISTRY_URI, or else the one beside `uri`."""
        if self.uri == self._local_uri:
            local_store.prepare(self.workspace)
        for uri in self.uri, os.environ.get("MLFLOW_REGISTRY_URI", ""):
            if uri.startswith(_DATABASES):  # MLflow would retry for 100 seconds
                create_engine(uri, poolclass=NullPool).connect().close()
        return mlflow.MlflowClient(self.uri)

    def require_runs(self) -> None:
        """Raise a `DataError` unless the store exists and opens."""
        if self.uri.startswith("sqlite") and not Path(make_url(self.uri).database or "").is_file():
            raise DataError(f"There are no runs in {self.uri} yet. Run an experiment: `kedro run`.")
        try:
            self.connect()
        except Exception as error:
            raise DataError(f"MLflow cannot open its store. {_describe_error(error)}") from error

    def experiment_id(self, client: mlflow.MlflowClient, name: str) -> str:
        """Return an experiment's id, and create or restore the experiment if need be."""
        title = os.environ.get(_EXPERIMENT_PREFIX, "") + name
        if self.uri.startswith("databricks") and not title.startswith("/"):
            raise ConfigError(
                f"Databricks names an experiment by its path. Set {_EXPERIMENT_PREFIX} to a "
                "folder there, such as /Users/NAME/."
            )
        with local_store.lock(self.workspace):
            if existing := client.get_experiment_by_name(title):
                if existing.lifecycle_stage == "deleted":
                    client.restore_experiment(existing.experiment_id)
                return existing.experiment_id
            artifacts = None
            if not self.is_server:
                artifacts = (self.workspace / "mlruns" / name).as_uri()
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(title, artifacts, kind)

    def model_name(self, name: str) -> str:
        title = os.environ.get(_MODEL_PREFIX, "") + name
        registry = os.environ.get("MLFLOW_REGISTRY_URI") or self.uri
        if registry.startswith("databricks") and title.count(".") != 2:
            raise ConfigError(
                f"Unity Catalog names a model in three parts. Set {_MODEL_PREFIX} to "
                "CATALOG.SCHEMA., with both points."
            )
        return title

    def end_abandoned_runs(self, client: mlflow.MlflowClient, experiment_id: str) -> None:
        """Mark as failed the runs of processes that were killed before they could end them."""
        experiments = [experiment_id]
        if self.uri == self._local_uri:
            experiments = [listed.experiment_id for listed in client.search_experiments()]
        for run in client.search_runs(experiments, "attributes.status = 'RUNNING'"):
            if has_died(run.data.tags):
                client.set_terminated(run.info.run_id, "FAILED")


def _describe_error(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = {"psycopg": "psycopg[binary]", "psycopg2": "psycopg2-binary"}.get(error.name)
        if package or error.name in ("boto3", "botocore"):
            return f"It needs a driver: pip install '{package or 'boto3'}'"
        return f"It needs a driver: install the package that provides {error.name}."
    first_line = str(error).strip().partition("\n")[0] or type(error).__name__
    return without_credentials(first_line)[:400]
