"""`unskew compare`: compare methods on a user's files."""

from pathlib import Path
from typing import Any

import click

from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import print_result
from unskew.progress import on_stderr


@click.command()
@click.argument("data", type=PATH)
@options.roles
@click.option("--subgroups", metavar="A,B", help="Tables: break the results down by these.")
@click.option("--methods", default="", metavar="A,B", help="The default suits the data.")
@click.option("--out", required=True, type=PATH, help="A folder for the report and the model.")
@click.option(
    "--split",
    type=click.Choice(["random", "time", "last", "group", "thinning", "entries"]),
    help="With last, each user's last row tests. Default: that for timed lists, else random.",
)
@click.option("--test-from", metavar="WHEN", help="Logs: test on the rows from this date or time.")
@click.option("--seeds", type=click.IntRange(1), help="How many splits. Default: 3, or 1 if large.")
@click.option("--metric", help="What the verdict is about, such as ndcg_5.")
@click.option("--jobs", type=click.IntRange(1), help="Train in this many local processes.")
@click.option("--cluster", metavar="ADDRESS", help="Or train on this Dask scheduler.")
@options.assignments
@options.device
@options.as_json
def compare(
    data: Path, out: Path, assignments: tuple[str, ...], as_json: bool, **keywords: Any
) -> None:
    """Compare methods on DATA, and write a report with a verdict, and the chosen model.

    \b
    unskew compare log.csv --user user --item item --label stars \\
        --positive '>=4' --random random.csv --out results
    unskew compare visits.csv --label died --group patient --out results
    """
    from unskew.api import comparison as api
    from unskew.experiments.failure import error_for
    from unskew.stats.estimate import intervals

    settings = options.parse_settings(assignments)
    with on_stderr() as progress:
        compared = api.compare(data, out=out, settings=settings, progress=progress, **keywords)

    results = compared._results
    comparison = results.comparison
    model_folder = str(out / "model")
    next_step = results.answer.commands[0]

    lines = [
        repr(compared),
        f"Report: {out / 'report.html'}",
        f"Model: {model_folder} is {comparison.chosen}, refitted on all rows.",
        f"Next: {next_step}",
    ]
    document = {
        "metrics": intervals(comparison.metrics),
        "answer": [*results.answer.problems, *results.answer.choice],
        "verdict": comparison.verdict_json(),
        "model": model_folder,
        "next": next_step,
    }
    print_result("\n".join(lines), document, as_json)
    if results.trained.failures:
        raise error_for(results.trained.failures, "The report compares the other methods.")
