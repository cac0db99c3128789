"""Faults that the user can mend. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UnskewError(Exception):
    """Base of the errors that the commands print as one message, with exit code 2."""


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


def suggest(given: str, known: Iterable[str]) -> str:
    """The sentences that follow "there is no such name"."""
    known = list(known)
    nearest = get_close_matches(given, known, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    more = ", ..." if len(known) > 40 else ""
    return f"{guess}Choose from: {', '.join(known[:40])}{more}."
