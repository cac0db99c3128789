"""The command that compares methods on a user's files."""

from pathlib import Path
from typing import Any

import click

from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import say
from unskew.progress import on_stderr


@click.command()
@click.argument("data", type=PATH)
@options.roles
@click.option("--subgroups", metavar="A,B", help="Tables: break the results down by these.")
@click.option("--methods", default="", metavar="A,B", help="The default suits the data.")
@click.option("--out", required=True, type=PATH, help="A folder for the report and the model.")
@click.option(
    "--split",
    type=click.Choice(["random", "time", "last", "group", "thinning"]),
    help="Default: random. With last, each user's last row tests.",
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
    data: Path, out: Path, assignments: tuple[str, ...], as_json: bool, **given: Any
) -> None:
    """Compare methods on DATA, and write a report with a verdict, and the chosen model.

    \b
    unskew compare log.csv --user user --item item --label stars \\
        --positive '>=4' --random random.csv --out results
    unskew compare visits.csv --label died --group patient --out results
    """
    from unskew.experiments.failure import error_for
    from unskew.pipelines import comparing
    from unskew.report.advice import advise
    from unskew.stats.estimate import intervals

    settings = options.assigned(assignments)
    with on_stderr() as progress:
        found = comparing.compare(data, out=out, settings=settings, progress=progress, **given)
    comparison, finished = found._results.comparison, found._results.finished
    model = str(out / "model")
    advice = advise(finished.experiment, comparison, found._results.diagnostics, model)
    step = " && ".join(advice.commands[: 1 if advice.method == advice.saved else 2])
    lines = [
        f"Report: {out / 'report.html'}",
        f"Model: {model} is {comparison.chosen}, refitted on all rows.",
        f"Next: {step}",
    ]
    results = {"metrics": intervals(comparison.metrics), "verdict": comparison.verdict_json()}
    say("\n".join([repr(found), *lines]), results | {"model": model, "next": step}, as_json)
    if finished.failures:
        raise error_for(finished.failures, "The report compares the other methods.")
