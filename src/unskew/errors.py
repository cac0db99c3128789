"""Errors that the user can mend. Each message names the cause and the fix."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# Matches a flag with any sample value, such as `--draws 20`, outside of quoted text.
_FLAG = re.compile(
    r"""(?P<verbatim>`[^`]*`|(?<!\w)'[^']*'(?!\w))"""  # a command to type, or a user's own text
    r"""|(?<![^\s(])--(?P<name>[a-z][a-z-]*)(?![\w/=])(?: (?P<value>[A-Z]{3,}\b|\d+\b|'[^']*'))?"""
)
_SWITCHES = {"counts", "classes", "interval", "explain", "keep_seen", "drop_seen"}
"""Flags that take no value. Their keywords take True."""
_MAX_CHOICES = 40


class UnskewError(Exception):
    """Base of the errors that the commands print as one message, with exit code 2.

    A message is written with a command's flags, such as --user-features. In Python it is shown
    with the keywords that stand for them, such as `user_features=`.
    """

    @property
    def message(self) -> str:
        """The message as a command prints it, with flags."""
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


def _as_keyword(match: re.Match[str]) -> str:
    """Rewrite a match of `_FLAG` as a keyword of the Python API."""
    if match["verbatim"]:
        return match[0]

    keyword = match["name"].replace("-", "_")
    if keyword == "set":
        keyword = "settings"
    value = match["value"] or ""
    if not value and keyword in _SWITCHES:
        value = "True"
    return f"`{keyword}={value}`"


def suggest(unknown: str, choices: Iterable[str]) -> str:
    """Write the sentences that follow "there is no such name": the nearest choice, and all."""
    choices = list(choices)
    listed = ", ".join(choices[:_MAX_CHOICES])
    if len(choices) > _MAX_CHOICES:
        listed += ", ..."

    nearest = get_close_matches(unknown, choices, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}? Choose from: {listed}."
    return f"Choose from: {listed}."
