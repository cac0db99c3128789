"""Build the command lines that pages show. Imports no torch, so every page can use it."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unskew.safeguards.uploads import without_credentials

_REPEATED_OPTIONS = frozenset({"bounds", "derive", "missing", "shift", "skip", "tipping"})
"""Options whose flag is given once for each value. Others take their values joined by commas."""
_PATH_OPTIONS = (
    "item_features",
    "model",
    "out",
    "outcomes",
    "policy",
    "population",
    "random",
    "report",
    "user_features",
    "users",
)


def command_line(command: str, *arguments: str, **options: Any) -> str:
    """Return `unskew COMMAND ARGUMENTS --flag value ...`, quoted for a shell.

    The options are keywords of the Python API. Every path starts at the working directory. Pages
    get passed around, so any address loses its password.
    """
    for name in _PATH_OPTIONS:
        if isinstance(options.get(name), str | os.PathLike):
            options[name] = as_typed(options[name])
    words = [command, *map(as_typed, arguments), *flag_words(options)]
    return shlex.join(["unskew", *map(without_credentials, words)])


def as_typed(path: str | os.PathLike[str]) -> str:
    """Return a path as one would type it in the working directory. Other words are unchanged."""
    if not Path(path).is_absolute():
        return os.fspath(path)
    if Path(path).is_relative_to(Path.cwd()):
        relative = str(Path(path).relative_to(Path.cwd()))  # keeps any ".." that follows a link
    else:
        relative = os.path.relpath(path)
    if relative.startswith("-"):
        return f".{os.sep}{relative}"
    return relative


def flag_words(options: Mapping[str, Any]) -> list[str]:
    """Translate keywords of the Python API into flags and values. None and False give no flag."""
    words = []
    for name, value in options.items():
        dashes = "-" if len(name) == 1 else "--"
        flag = dashes + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for text in _flag_values(name, value):
                words += [flag, text]
    return words


def path_or(source: object, placeholder: str) -> str:
    """Return the path that `source` names, or the placeholder if it is an object in memory."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return placeholder


def file_options(described: object) -> dict[str, Any]:
    """Return how a file is to be read, from a `File` or from an experiment's account of one."""
    return {name: getattr(described, name, None) for name in ("encoding", "separator", "sheet")}


def _flag_values(name: str, value: Any) -> list[str]:
    """Return the text for each occurrence of an option's flag."""
    if isinstance(value, Mapping):
        return [f"{column}={text}" for column, entry in value.items() for text in _texts(entry)]
    if name in _REPEATED_OPTIONS:
        return _texts(value)
    return [",".join(_texts(value))]


def _texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [str(entry) for entry in value]
    return [str(value)]
