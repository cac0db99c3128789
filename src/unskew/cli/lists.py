"""The commands that make lists of items."""

from pathlib import Path

import click

import unskew
from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import say


@click.command()
@click.argument("model", type=PATH)
@click.option("--users", type=PATH, help="A file with the user column. Default: all known users.")
@click.option("--items", type=PATH, help="A file with the item column: the only candidates.")
@click.option("-k", default=10, show_default=True, help="Items for each user.")
@options.history
@options.table_out
@options.as_json
def recommend(
    model: Path, k: int, out: Path, no_guard: bool, as_json: bool, **files: Path | None
) -> None:
    """List each user's best items, leaving out those in their log.

    \b
    unskew recommend model -k 10 --out top.csv
    """
    from unskew.io.writing import check_output, write_table

    check_output(out)
    lists, reach = unskew.load(model)._recommend_files(k, **files)
    write_table(lists, out, guard=not no_guard)
    served = lists["user"].nunique()
    text = (
        f"Wrote lists for {served:,} users to {out}. They cover {reach['coverage']:.1%} of the "
        f"catalogue, with items {reach['popularity']:.1f} times as popular as the average."
    )
    say(text, {"out": str(out), "users": served, **reach}, as_json)
