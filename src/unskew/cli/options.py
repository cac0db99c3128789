"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from unskew.errors import ConfigError

PATH = click.Path(path_type=Path)

positive = click.option("--positive", metavar="RULE", help="Which labels are positive: '>=4'.")
propensity = click.option("--propensity", metavar="COL", help="Each row's chance of being logged.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
device = click.option("--device", default="auto", show_default=True, help="auto, cpu or cuda.")
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting."
)


def roles(required: bool = True) -> Callable[[Any], Any]:
    return _together(
        click.option("--user", required=required, metavar="COL", help="The column of user ids."),
        click.option("--item", required=required, metavar="COL", help="The column of item ids."),
        click.option("--label", metavar="COL", help="Ratings or clicks. Without it, all positive."),
        positive,
        click.option("--random", type=PATH, help="Randomly exposed rows, with the same columns."),
        click.option("--random-flag", metavar="COL", help="A 0/1 column that marks such rows."),
        click.option("--conversion", metavar="COL", help="Whether a click converted."),
        propensity,
        click.option("--user-features", type=PATH, help="A table with user ids first."),
        click.option("--item-features", type=PATH, help="A table with item ids first."),
    )


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


table_out = _together(
    click.option("--out", required=True, type=PATH, help="A .csv, .tsv, .parquet or .jsonl file."),
    click.option("--no-guard", is_flag=True, help="Write ids like =1+1 as they are, in CSV too."),
)


def assigned(assignments: tuple[str, ...]) -> dict[str, str]:
    """Values stay text, which the method's settings then convert."""
    for assignment in assignments:
        if "=" not in assignment:
            raise ConfigError(f"Cannot use --set {assignment}. Write it like --set rank=16.")
    return {key.strip(): value for key, value in (a.split("=", 1) for a in assignments)}
