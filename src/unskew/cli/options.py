"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeAlias

import click

from unskew.errors import ConfigError

Decorator: TypeAlias = Callable[[Any], Any]

PATH = click.Path(path_type=Path)


def column(name: str, meaning: str) -> Decorator:
    """Make an option that names a column."""
    return click.option(name, metavar="COL", help=meaning)


def _option_group(*options: Decorator) -> Decorator:
    """Combine options into one decorator, which lists them in this order."""

    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


positive = click.option(
    "--positive", metavar="RULE", help="Which labels are positive: '>=4', or cart,purchase."
)
propensity = column("--propensity", "Each row's chance of being logged.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
seed = click.option("--seed", default=0, show_default=True)
device = click.option("--device", default="auto", show_default=True, help="auto, cpu or cuda.")
assignments = click.option(
    "--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting."
)
file_roles = _option_group(
    click.option("--encoding", help="Of text that is not UTF-8, such as cp1251."),
    click.option("--separator", help="One character, ::, tab, space or none."),
    click.option("--sheet", help="A workbook's sheet, by name or position."),
)
cell_roles = _option_group(
    click.option("--dates", type=click.Choice(["day-first", "month-first"]), help="For 03/04/25."),
    click.option("--drop", metavar="A,B", help="Columns to leave out."),
    click.option("--categories", metavar="A,B", help="Columns whose numbers are codes."),
    click.option("--numbers", metavar="A,B", help="Columns whose 99 or -1 is a real value."),
    click.option("--missing", multiple=True, metavar="COL=VALUE", help="A gap's stand-in."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="For 1,234."),
    file_roles,
)
history = click.option(
    "--history", type=PATH, help="New users' rows, to score them without a refit."
)
explore = click.option(
    "--explore",
    type=float,
    metavar="SHARE",
    help="The share of slots that get a random item. Adds `random` and `propensity`.",
)
no_guard = click.option(
    "--no-guard", is_flag=True, help="Write text like =1+1 as it is, in CSV too."
)
table_out = _option_group(
    click.option("--out", required=True, type=PATH, help="A .csv, .tsv, .parquet or .jsonl file."),
    no_guard,
)

_label = column("--label", "What to predict. A log without it is all positives.")
_log_roles = _option_group(
    column("--user", "Logs: the user ids."),
    column("--item", "Logs: the item ids."),
    click.option("--random", type=PATH, help="A random sample, with the same columns."),
    column("--random-flag", "Or a 0/1 column that marks the random rows."),
    column("--conversion", "Logs: whether a click converted."),
    propensity,
    column("--position", "Logs: the slot that each row was shown in."),
    click.option("--context", metavar="A,B", help="Logs: columns known at request time."),
    column("--weight", "Logs: a row's strength. Tables: the cases that it stands for."),
    click.option(
        "--goal",
        type=click.Choice(["picked", "liked"]),
        help="Logs: list what users will pick and like, or what they would like if shown.",
    ),
    click.option(
        "--repeats", type=click.Choice(["last", "first", "mean"]), help="Logs: merge them."
    ),
    click.option("--user-features", type=PATH, help="Logs: a table with user ids first."),
    click.option("--item-features", type=PATH, help="Logs: a table with item ids first."),
)
_table_roles = _option_group(
    column("--time", "When each row happened."),
    column("--id", "Tables: each case's id."),
    column("--group", "Tables: rows that must stay together, such as a patient's."),
    cell_roles,
)
_event_roles = _option_group(
    column("--variable", "Events: what was measured."),
    column("--value", "Events: the reading."),
    click.option("--outcomes", type=PATH, help="Events: a file with each id's label."),
    click.option("--start", metavar="NAME", help="Events: the variable or column that opens each."),
    click.option("--until", type=float, help="Events: leave out those after this time."),
    click.option("--steps", type=int, help="Events: how many steps of time. Default: up to 48."),
)
count_roles = _option_group(
    click.option("--layer", help="Counts: the layer of an .h5ad file that holds them."),
    click.option(
        "--cells", type=click.Choice(["rows", "columns"]), help="Counts: where cells are."
    ),
)
_counts = click.option("--counts", is_flag=True, help="DATA is a matrix of cells and genes.")
_classes = click.option("--classes", is_flag=True, help="Tables: the label's numbers are classes.")
_score = column("--score", "Your own model's score, in the random sample.")
roles = _option_group(
    _label, positive, _classes, _log_roles, _score, _table_roles, _event_roles, _counts, count_roles
)
log_roles = _option_group(
    _label, positive, _log_roles, column("--time", "When each row happened."), cell_roles
)
impute_roles = _option_group(
    column("--label", "A column to keep out of it."),
    _table_roles,
    _counts,
    count_roles,
    column("--batch", "Counts: each cell's batch, whose effect the latent space leaves out."),
)


def reading(main: str, *others: str) -> Decorator:
    """Add the file options to a command without roles, and attach them to these parameters."""

    def add(command: Any) -> Any:
        @wraps(command)
        def with_files(encoding: Any, separator: Any, sheet: Any, **keywords: Any) -> Any:
            from unskew.io.file import with_options

            keywords[main] = with_options(keywords[main], encoding, separator, sheet)
            for name in others:
                keywords[name] = with_options(keywords[name], encoding)
            return command(**keywords)

        return file_roles(with_files)

    return add


def parse_settings(assignments: tuple[str, ...]) -> dict[str, str]:
    """Parse each `--set KEY=VALUE`. The values stay text, which a method's settings convert."""
    settings = {}
    for assignment in assignments:
        if "=" not in assignment:
            raise ConfigError(f"Cannot use --set {assignment}. Write it like --set rank=16.")
        key, value = assignment.split("=", 1)
        settings[key.strip()] = value
    return settings
