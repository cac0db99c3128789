"""Argument parsing and printing. Commands import what they need only when they run."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Kedro looks here for a `cli` with the project's own commands."""
    if name != "cli":
        raise AttributeError(f"module 'unskew.cli' has no attribute {name!r}")
    from unskew.cli.kedro_run import cli

    return cli
