"""Every reader. The roles that a user gives decide which one reads a file."""

from collections.abc import Mapping
from typing import Any

from unskew.core.data import Dataset
from unskew.core.reader import Reader, Reading
from unskew.counts.reader import CountsReader
from unskew.errors import ConfigError, suggest
from unskew.io.published import Published
from unskew.logs.reader import LogReader, evaluate_lists, evaluate_pairs, quantity_column
from unskew.roles import Roles
from unskew.tables.reader import TableReader, evaluate_cases

__all__ = ["evaluate_cases", "evaluate_lists", "evaluate_pairs", "quantity_column"]

LOGS, TABLES, COUNTS = READERS = LogReader(), TableReader(), CountsReader()
PUBLISHED = {source.name: source for reader in READERS for source in reader.published}


def published(name: str) -> Published:
    for source in PUBLISHED.values():
        if source.name.replace("-", "") == name.lower().replace("-", ""):
            return source
    raise ConfigError(f"There is no data set {name!r}. {suggest(name, PUBLISHED)}")


def reader_for(given: Mapping[str, Any]) -> tuple[Reader, dict[str, Any]]:
    """The reader that these roles call for, and the roles that were really given."""
    if unknown := given.keys() - Roles.__annotations__.keys():
        name = min(unknown)
        raise ConfigError(f"There is no role {name!r}. {suggest(name, Roles.__annotations__)}")
    roles = {name: value for name, value in given.items() if not _is_unset(value)}
    reader: Reader = TABLES
    if "counts" in roles:
        reader = COUNTS
    elif roles.keys() & {"user", "item"}:
        reader = LOGS
    if misplaced := roles.keys() - set(reader.roles):
        name = min(misplaced)
        home = next(other for other in READERS if name in other.roles)
        raise ConfigError(
            f"--{name.replace('_', '-')} is for {home.description}, and this is read as "
            f"{reader.description}. Change the roles."
        )
    return reader, roles


def read_given(data: object, given: Mapping[str, Any]) -> Reading[Dataset]:
    """A user's file, frame or array, as its roles describe it."""
    reader, roles = reader_for(given)
    if reader is TABLES and "label" not in roles:
        raise ConfigError(
            "Say what the columns are: --label for a table, --user and --item for a log, or "
            "--counts for a count matrix. `unskew check DATA` proposes roles."
        )
    return reader.read(data, roles)


def _is_unset(value: object) -> bool:
    return value is None or value is False or (isinstance(value, tuple | list) and not value)


def files_among(roles: Mapping[str, Any]) -> list[Any]:
    """The values of the roles that are further files, such as a random sample."""
    return [roles[key] for reader in READERS for key in reader.files if key in roles]
