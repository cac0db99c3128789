"""Faults that the user can mend. Each message names the cause and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_FLAG = re.compile(
    r"""(?P<verbatim>`[^`]*`|(?<!\w)'[^']*'(?!\w))"""  # a command to type, or a user's own text
    r"""|(?<![^\s(])--(?P<name>[a-z][a-z-]*)(?![\w/=])(?: (?P<value>[A-Z]{3,}\b|\d+\b|'[^']*'))?"""
)
_SWITCHES = {"counts", "classes", "interval", "explain", "keep_seen"}


class UnskewError(Exception):
    """Base of the errors that the commands print as one message, with exit code 2.

    A message is written with a command's flags, such as --user-features. In Python it is shown
    with the keywords that stand for them, such as `user_features=`.
    """

    @property
    def message(self) -> str:
        """As a command prints it."""
        return super().__str__()

    def __str__(self) -> str:
        return _FLAG.sub(_as_keyword, self.message)


class DataError(UnskewError):
    """A file, row or column cannot be used."""


class NewerFormatError(DataError):
    """A later release stored it. Nothing is wrong with the file."""


class ConfigError(UnskewError):
    """A setting, method or option cannot be used."""


class TrainingError(UnskewError):
    """Training could not produce a usable model."""


class BusyError(UnskewError):
    """Another process is doing the same work. The exit code is 4."""


def _as_keyword(found: re.Match[str]) -> str:
    if found["verbatim"]:
        return found[0]
    name = "settings" if found["name"] == "set" else found["name"].replace("-", "_")
    return f"`{name}={found['value'] or 'True' * (name in _SWITCHES)}`"


def suggest(given: str, known: Iterable[str]) -> str:
    """The sentences that follow "there is no such name"."""
    known = list(known)
    nearest = get_close_matches(given, known, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    more = ", ..." if len(known) > 40 else ""
    return f"{guess}Choose from: {', '.join(known[:40])}{more}."
