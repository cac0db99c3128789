"""`unskew plan` and `weights`: size a random sample, and weight rows."""

from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli import options, population
from unskew.cli.options import PATH
from unskew.cli.output import print_result


@click.command()
@click.argument("data", type=PATH)
@options.log_roles
@click.option(
    "--detect",
    type=float,
    metavar="GAIN",
    help="The difference to show, such as 0.01: in the rate of positives, and in a metric.",
)
@click.option(
    "--score", multiple=True, metavar="COL", help="Twice: two models' scores in the random rows."
)
@options.as_json
def plan(data: Path, as_json: bool, **keywords: Any) -> None:
    """Say how many random rows would show a bias or a gain, and what they would cost.

    \b
    unskew plan log.csv --user user --item item --label click --detect 0.01
    """
    planned = unskew.plan(data, **keywords)
    print_result(str(planned), planned.json(), as_json)


@click.command()
@click.argument("data", type=PATH)
@options.log_roles
@population.population
@population.adjust
@population.random_of
@options.column("--id", "Tables: each case's id.")
@click.option(
    "--max-weight",
    type=float,
    help="The highest weight, as a multiple of the average. For a log it comes before any "
    "correction by random rows, and is 5, or 50 with --propensity.",
)
@options.seed
@options.table_out
@options.as_json
def weights(data: Path, out: Path, no_guard: bool, as_json: bool, **keywords: Any) -> None:
    """Write DATA's rows with a `weight` that undoes their selection, for any trainer.

    \b
    unskew weights log.csv --user user --item item --label click \\
        --random random.csv --out weighted.csv
    unskew weights panel.csv --population frame.csv --out weighted.csv
    """
    from unskew.stats.ips_risk import effective_sample_size

    rows = unskew.weights(data, out=out, guard=not no_guard, **keywords)
    found = rows.iloc[:, -1].to_numpy()
    summary = {
        "out": str(out),
        "column": rows.columns[-1],
        "rows": len(found),
        "effective_rows": effective_sample_size(found),
        "largest_weight": float(found.max()),
    }
    text = (
        f"Wrote {len(found):,} rows to {out}. Their weights average 1 and reach {found.max():.1f}, "
        f"so they are worth {summary['effective_rows']:,.0f} unweighted ones."
    )
    print_result(text, summary, as_json)
