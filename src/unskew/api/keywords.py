"""Tidy the keywords that the public functions pass on."""

from typing import Any


def without_unset(**options: Any) -> dict[str, Any]:
    """Drop None and empty collections. Click passes () for a repeatable flag that is not given."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and (not isinstance(value, tuple | list | dict) or value)
    }
