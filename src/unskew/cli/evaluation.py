"""`unskew evaluate`: validate a saved model, or measure scores or lists that any model made."""

from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import print_result
from unskew.progress import on_stderr


@click.command()
@click.argument("scores", type=PATH, metavar="SCORES|MODEL")
@click.argument("rows", type=PATH, required=False)
@options.column("--user", "The user ids. Without them, the rows are a table's.")
@options.column("--item", "The item ids, if there are any.")
@options.column("--id", "Tables: each case's id.")
@options.column("--group", "Tables: rows that are not independent, such as a patient's.")
@options.column("--weight", "Tables: the cases that a row stands for.")
@click.option("--label", metavar="COL", help="The column of labels.")
@options.positive
@options.propensity
@click.option(
    "--score",
    multiple=True,
    default=["score"],
    metavar="COL",
    help="The column of scores. Repeat it to set others against the first.",
)
@click.option(
    "--lists",
    type=PATH,
    multiple=True,
    help="Top-N lists, likewise. SCORES then holds the test rows.",
)
@click.option("--metric", help="With several: what the verdict is about, such as log_loss.")
@click.option(
    "--log", type=PATH, help="With --lists: the training rows, for figures by popularity."
)
@click.option("-k", "cutoffs", type=int, multiple=True, help="Default: 5, or for lists 10 and 20.")
@click.option(
    "--without-positives",
    type=click.Choice(["skip", "zero", "one"]),
    default="skip",
    show_default=True,
    help="The NDCG of a user who has no positive.",
)
@click.option("--missing", multiple=True, metavar="COL=VALUE", help="A gap's stand-in.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="For 1,234.")
@options.file_roles
@click.option("--outcomes", type=PATH, help="A model of events: a file with each id's label.")
@click.option(
    "--rename", multiple=True, metavar="HERE=TRAINING", help="A model: a column of another name."
)
@click.option("--drop", metavar="A,B", help="A model: variables to take as never measured.")
@click.option("--force", is_flag=True, help="A model: accept odd units, or rows that it has seen.")
@click.option("--recalibrate", is_flag=True, help="With --out: fit its level and slope to ROWS.")
@click.option("--out", type=PATH, help="A model: a folder for a copy that reads this site's rows.")
@click.option("--report", type=PATH, metavar="FILE.html", help="A model: write the page here.")
@options.seed
@options.as_json
def evaluate(
    scores: Path,
    score: tuple[str, ...],
    lists: tuple[Path, ...],
    cutoffs: tuple[int, ...],
    as_json: bool,
    **roles: Any,
) -> None:
    """Validate MODEL on another site's ROWS, or measure anyone's SCORES or lists.

    \b
    unskew evaluate model other-site.csv --report validation.html
    unskew evaluate scored.csv --user user --label stars --positive '>=4' --score p
    unskew evaluate test.csv --user user --item item --lists top.csv -k 10
    unskew evaluate random.csv --user user --label click --score old --score new
    """
    with on_stderr() as progress:
        estimates = unskew.evaluate(
            scores,
            score=_unless_lone(score),
            lists=_unless_lone(lists),
            cutoffs=cutoffs or None,
            progress=progress,
            **roles,
        )
    if not isinstance(estimates, dict):
        written = "".join(f"\nWrote {roles[name]}." for name in ("out", "report") if roles[name])
        print_result(f"{estimates}{written}", estimates.json(), as_json)
        return
    width = max(14, *map(len, estimates)) + 2
    text = "\n".join(f"{name:<{width}}{estimate}" for name, estimate in estimates.items())
    print_result(text, {name: estimate.interval() for name, estimate in estimates.items()}, as_json)


def _unless_lone(values: tuple[Any, ...]) -> Any:
    """Return a repeated option's values, its only value, or None."""
    if len(values) > 1:
        return values
    return next(iter(values), None)
