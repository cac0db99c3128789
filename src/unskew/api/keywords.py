"""Tidy and check the keywords that the public functions pass on."""

import os
from pathlib import Path
from typing import Any

from unskew.errors import ConfigError
from unskew.files import check_writable


def without_unset(**options: Any) -> dict[str, Any]:
    """Drop None and empty collections. Click passes () for a repeatable flag that is not given."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and (not isinstance(value, tuple | list | dict) or value)
    }


def checked_report_path(report: str | os.PathLike[str] | None, *inputs: object) -> Path | None:
    """Refuse, before any work, a page that is no HTML file or that would change an input."""
    if report is None:
        return None
    if Path(report).suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"A report is a web page. End {Path(report).name!r} in .html.")
    check_writable(Path(report), inputs=inputs)
    return Path(report)
