"""A workspace's own `mlflow.db`: create it whole, upgrade it, and follow a workspace that moved."""

import logging
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

import mlflow
from filelock import FileLock
from mlflow.exceptions import MlflowException
from sqlalchemy import URL

from unskew.errors import NewerFormatError

logger = logging.getLogger(__name__)

FILE = "mlflow.db"
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
"""The tables and columns in which MLflow keeps absolute paths."""
_DEFAULT_EXPERIMENT = "0"
_LOCATION_TAG = "unskew.workspace"
"""A tag of the Default experiment: where the workspace was when its paths were written."""


def uri_of(file: Path) -> str:
    """Return a SQLite file's URI. It is quoted, since a folder's name may hold `?` or `%`."""
    return URL.create("sqlite", database=str(file)).render_as_string()


def lock(workspace: Path) -> FileLock:
    return FileLock(workspace / f"{FILE}.lock")


def prepare(workspace: Path) -> None:
    """Make the store ready for this MLflow and this folder."""
    file = workspace / FILE
    with lock(workspace):  # two processes that create it at once corrupt each other's migration
        if not (file.exists() and file.stat().st_size):
            _migrate_atomically(file, _open)
        try:
            _open(uri_of(file))
        except MlflowException as error:
            if "out-of-date database schema" not in error.message:
                raise
            _migrate_atomically(file, _upgrade)
            logger.info("%s is upgraded for MLflow %s.", file, mlflow.__version__)
        _follow_move(workspace)


def _open(uri: str) -> None:
    mlflow.MlflowClient(uri, uri).search_experiments(max_results=1)


def _upgrade(uri: str) -> None:
    from alembic.util import CommandError
    from mlflow.db import commands

    try:
        commands.main(["upgrade", uri], standalone_mode=False)
    except CommandError as error:  # it does not know the schema's revision
        raise NewerFormatError(f"A newer MLflow wrote {FILE}. Upgrade mlflow.") from error


def _migrate_atomically(file: Path, change: Callable[[str], None]) -> None:
    """Apply a change to a copy of the database, and copy the result back.

    A migration is many transactions, and SQLite's backup is one. It also renames no open file.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, FILE)
        with closing(_connect(file)) as real, closing(_connect(draft)) as copy:
            real.backup(copy)
            change(uri_of(draft))
            copy.backup(real)


def _follow_move(workspace: Path) -> None:
    """Record where the workspace is, and repoint its artifacts if it has moved."""
    uri = uri_of(workspace / FILE)
    client = mlflow.MlflowClient(uri, uri)
    default = client.get_experiment(_DEFAULT_EXPERIMENT)
    recorded = default.tags.get(_LOCATION_TAG)
    current = f"{workspace.as_uri()}/"
    if recorded == current:
        return
    if recorded is None and default.lifecycle_stage == "active":
        client.set_experiment_tag(_DEFAULT_EXPERIMENT, _LOCATION_TAG, current)
    else:
        _relocate(workspace / FILE, recorded, current)


def _relocate(file: Path, recorded: str | None, current: str) -> None:
    """Replace the prefix of every stored path, and the tag, in one transaction.

    This is unskew's only SQL on MLflow's tables. MLflow has no call or command that changes the
    artifact location of a run or a model, or that tags an experiment which a user has deleted.
    """
    prefixes = set()
    if recorded:  # MLflow stores some paths quoted and others not
        prefixes = {(recorded, current), (unquote(recorded), unquote(current))}

    with closing(_connect(file)) as database, database:
        for old, new in prefixes:
            for table, column in _PATH_COLUMNS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1",
                    {"old": old, "new": new},
                )
        database.execute(
            "REPLACE INTO experiment_tags (experiment_id, key, value) VALUES (?, ?, ?)",
            [int(_DEFAULT_EXPERIMENT), _LOCATION_TAG, current],
        )


def _connect(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=60)
