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
_PLACES = {
    "experiments": ["artifact_location"],
    "runs": ["artifact_uri"],
    "logged_models": ["artifact_location"],
    "model_versions": ["source", "storage_location"],
}
"""The columns in which MLflow keeps absolute paths."""
_HOME = "unskew.workspace"
"""A tag of the Default experiment: where the workspace was when its paths were written."""


def uri_of(file: Path) -> str:
    """Quoted, since a folder's name may hold `?` or `%`."""
    return URL.create("sqlite", database=str(file)).render_as_string()


def lock(workspace: Path) -> FileLock:
    return FileLock(workspace / f"{FILE}.lock")


def prepare(workspace: Path) -> None:
    file = workspace / FILE
    with lock(workspace):  # two processes that create it at once corrupt each other's migration
        if not (file.exists() and file.stat().st_size):
            _change_a_copy(file, _open)
        try:
            _open(uri_of(file))
        except MlflowException as error:
            if "out-of-date database schema" not in error.message:
                raise
            _change_a_copy(file, _upgrade)
            logger.info("%s is upgraded for MLflow %s.", file, mlflow.__version__)
        _follow(workspace)


def _open(uri: str) -> None:
    mlflow.MlflowClient(uri, uri).search_experiments(max_results=1)


def _upgrade(uri: str) -> None:
    from alembic.util import CommandError
    from mlflow.db import commands

    try:
        commands.main(["upgrade", uri], standalone_mode=False)
    except CommandError as error:  # it does not know the schema's revision
        raise NewerFormatError(f"A newer MLflow wrote {FILE}. Upgrade mlflow.") from error


def _change_a_copy(file: Path, change: Callable[[str], None]) -> None:
    """A migration is many transactions, and SQLite's backup is one. It renames no open file."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, FILE)
        with closing(_database(file)) as real, closing(_database(draft)) as copy:
            real.backup(copy)
            change(uri_of(draft))
            copy.backup(real)


def _follow(workspace: Path) -> None:
    """In SQL, since MLflow neither moves artifacts nor tags an experiment that a user deleted."""
    here = f"{workspace.as_uri()}/"
    with closing(_database(workspace / FILE)) as database, database:
        query = "SELECT value FROM experiment_tags WHERE experiment_id = 0 AND key = ?"
        (before,) = database.execute(query, [_HOME]).fetchone() or [None]
        if before == here:
            return
        for old, new in {(before, here), (unquote(before), unquote(here))} if before else ():
            for table, column in ((t, c) for t, columns in _PLACES.items() for c in columns):
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1",
                    {"old": old, "new": new},
                )
        query = "REPLACE INTO experiment_tags (experiment_id, key, value) VALUES (0, ?, ?)"
        database.execute(query, [_HOME, here])


def _database(file: Path) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=60)
