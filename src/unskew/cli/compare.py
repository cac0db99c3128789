"""The command that compares methods on a user's files."""

import json
from pathlib import Path
from typing import Any

import click

from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import say


@click.command()
@click.argument("data", type=PATH)
@options.roles
@click.option("--subgroups", metavar="A,B", help="Tables: break the results down by these.")
@click.option("--methods", default="", metavar="A,B", help="The default suits the data.")
@click.option("--out", required=True, type=PATH, help="A folder for the report and its data.")
@click.option(
    "--split", type=click.Choice(["random", "time", "group", "thinning"]), help="Default: random."
)
@click.option("--seeds", type=click.IntRange(1), help="How many splits. Default: 3, or 1 if large.")
@click.option("--metric", help="What the verdict is about, such as ndcg_5.")
@click.option("--jobs", type=click.IntRange(1), help="Train in this many local processes.")
@click.option("--cluster", metavar="ADDRESS", help="Or train on this Dask scheduler.")
@options.assignments
@options.device
@options.as_json
def compare(
    data: Path, out: Path, assignments: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Compare methods on DATA, and write a report with a verdict.

    \b
    unskew compare log.csv --user user --item item --label stars \\
        --positive '>=4' --random random.csv --out results
    unskew compare visits.csv --label died --group patient --out results
    """
    from unskew.config import with_dotted
    from unskew.ops.standalone import compare_files

    settings = with_dotted({}, options.assigned(assignments))
    choices = {
        key: given.pop(key) for key in ("split", "seeds", "metric", "device", "jobs", "cluster")
    }
    methods = given.pop("methods").replace(",", " ").split()
    table = compare_files(data, out, given, methods=methods, settings=settings, **choices)
    results = {
        name: json.loads((out / f"{name}.json").read_bytes()) for name in ("metrics", "verdict")
    }
    say(f"{table}Report: {out / 'report.html'}", results, as_json)
