"""`unskew recommend`, `similar` and `export`: write lists of items, or the vectors behind them."""

import re
from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import print_result

_CONDITION = re.compile(r"(?P<column>[^=<>]+)(?:==?|(?=[<>]))(?P<value>.+)")
_GOALS = {
    "picked": "what each user is likely to pick and like (goal: picked)",
    "liked": "what each user would like if shown (goal: liked)",
}
_show = click.option("--show", metavar="A,B", help="Item features to add, such as a title.")
_item_features = click.option(
    "--item-features", type=PATH, help="Today's catalogue: a table with item ids first."
)


@click.command()
@click.argument("model", type=PATH)
@click.option(
    "--users", type=PATH, help="A file with the user column, and any context. Default: all."
)
@click.option("--items", type=PATH, help="The only candidates. With a user column, for that user.")
@click.option("--exclude", type=PATH, help="Items not to list. With a user column, for that user.")
@click.option(
    "--where", multiple=True, metavar="COL=VALUE", help="Only such items: genre=Horror, 'price<20'."
)
@click.option("-k", default=10, show_default=True, help="Items for each user.")
@options.history
@click.option("--keep-seen", is_flag=True, help="Allow items that the user has.")
@click.option("--drop-seen", is_flag=True, help="Leave those out, even if users come back.")
@click.option("--max-per", multiple=True, metavar="COL=N", help="At most N items share a value.")
@click.option("--novelty", default=0.0, help="From 0 to 1: trade hits for less popular items.")
@click.option("--explain", is_flag=True, help="Add `because`: the logged item that adds most.")
@options.explore
@click.option("--seed", type=int, help="Repeat the draws of --explore. Default: new ones.")
@_show
@_item_features
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda or auto.")
@options.table_out
@options.as_json
@options.reading("users", "items", "history", "exclude", "item_features")
def recommend(
    model: Path,
    where: tuple[str, ...],
    max_per: tuple[str, ...],
    out: Path,
    no_guard: bool,
    as_json: bool,
    **keywords: Any,
) -> None:
    """List each user's best items. Those that they have are left out, unless users come back.

    \b
    unskew recommend model -k 10 --out top.csv
    unskew recommend model --history basket.csv --show title --explain --out top.csv
    unskew recommend model --explore 0.05 --out shown.csv
    """
    from unskew.io.writing import check_output, write_table

    check_output(out)
    loaded = unskew.load(model)
    lists = loaded.recommend(
        where=_parse_conditions(where), max_per=_parse_caps(max_per), **keywords
    )
    write_table(lists, out, guard=not no_guard)

    list_owner = lists.columns[0]
    n_lists = lists.iloc[:, 0].nunique()
    summary = loaded._summarise_lists(lists)
    if n_lists:
        text = (
            f"Wrote lists for {n_lists:,} {list_owner}s to {out}. "
            f"They hold {_GOALS[summary['goal']]}. "
            f"They cover {summary['coverage']:.1%} of the catalogue, with items "
            f"{summary['popularity']:.1f} times as popular as the average."
        )
    else:
        text = f"Wrote {out}, which holds no list."
    if n_lists and keywords["explore"] is not None:
        summary["random_rows"] = int(lists["random"].sum())
        text += f" Of their {len(lists):,} slots, {summary['random_rows']:,} are random."
    print_result(text, {"out": str(out), "users": n_lists, **summary}, as_json)


def _parse_caps(caps: tuple[str, ...]) -> dict[str, int]:
    by_column = {}
    for cap in caps:
        column, _, most = cap.rpartition("=")
        if not (column.strip() and most.strip().isdecimal()):
            raise unskew.ConfigError(f"Cannot use --max-per {cap}. Write it like brand=2.")
        by_column[column.strip()] = int(most)
    return by_column


def _parse_conditions(conditions: tuple[str, ...]) -> dict[str, list[str]]:
    """Group the values of `--where` by column. A comparison keeps its sign, as in "<20"."""
    by_column: dict[str, list[str]] = {}
    for condition in conditions:
        match = _CONDITION.fullmatch(condition)
        if not match:
            raise unskew.ConfigError(
                f"Cannot use --where {condition}. Write it like genre=Horror or 'price<20'."
            )
        by_column.setdefault(match["column"].strip(), []).append(match["value"])
    return by_column


@click.command()
@click.argument("model", type=PATH)
@click.option("--items", type=PATH, help="A file with the item column. Default: all known items.")
@click.option("-k", default=10, show_default=True, help="Similar items for each item.")
@_show
@_item_features
@options.table_out
@options.as_json
@options.reading("items", "item_features")
def similar(
    model: Path, items: Path | None, out: Path, no_guard: bool, as_json: bool, **keywords: Any
) -> None:
    """List the items that are most like each item.

    \b
    unskew similar model -k 10 --out similar.csv
    """
    from unskew.io.writing import check_output, write_table

    check_output(out)
    loaded = unskew.load(model)
    lists = loaded.similar(items, **keywords)
    write_table(lists, out, guard=not no_guard)
    count = lists["item"].nunique()
    print_result(
        f"Wrote lists for {count:,} items to {out}.", {"out": str(out), "items": count}, as_json
    )


@click.command()
@click.argument("model", type=PATH)
@click.option("--out", required=True, type=PATH, help="A folder for the two files.")
@options.as_json
def export(model: Path, out: Path, as_json: bool) -> None:
    """Write users' and items' vectors, for a nearest-neighbour index.

    \b
    unskew export model --out vectors
    """
    unskew.load(model).export(out)
    text = f"Wrote users.parquet and items.parquet in {out}. Rank items by inner product."
    print_result(text, {"out": str(out)}, as_json)
