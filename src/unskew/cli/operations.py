"""`unskew serve`, `retrain`, `rollback` and `schedule`: keep a model in service."""

import json
from functools import partial
from pathlib import Path

import click

from unskew.cli import options
from unskew.cli.output import print_result
from unskew.ops.workspace import find_workspace
from unskew.progress import on_stderr

_EXIT_REFUSED = 3


@click.command()
@click.argument("model")
@click.option("--port", default=5001, show_default=True, type=click.IntRange(0, 65535))
@click.option("--host", default="127.0.0.1", show_default=True, help="Others expose the model.")
@click.option(
    "--allow-host",
    "allowed_hosts",
    multiple=True,
    metavar="NAME",
    help="A name that requests may have as their Host, such as a proxy's. It may be repeated.",
)
@click.option("--workers", default=1, type=click.IntRange(1), help="Processes: one for each core.")
@options.explore
@click.option(
    "--item-features", type=options.PATH, help="Today's catalogue. It is read again if it changes."
)
def serve(
    model: str,
    host: str,
    port: int,
    allowed_hosts: tuple[str, ...],
    workers: int,
    explore: float | None,
    item_features: Path | None,
) -> None:
    """Answer requests at /invocations. MODEL is a folder, or an experiment that has a champion.

    \b
    unskew serve model --port 5001
    """
    from unskew.ops import server

    server.serve(
        model,
        find_workspace(),
        host,
        port,
        allowed_hosts,
        workers,
        click.echo,
        explore,
        item_features,
    )


@click.command()
@click.argument("experiment")
@click.option("--force", is_flag=True, help="Promote, whatever the checks and the gate say.")
@options.as_json
def retrain(experiment: str, force: bool, as_json: bool) -> None:
    """Check the new rows, judge a challenger, and serve a model that has learnt every row.

    It always prints JSON. The exit code is 3 for a refusal, and 4 if busy.

    \b
    unskew retrain mine
    """
    from unskew.ops import retraining
    from unskew.pipelines.experiments import load_experiment
    from unskew.pipelines.progress import report_progress_to
    from unskew.pipelines.reading import ingest_rows

    workspace = find_workspace()
    loaded = load_experiment(workspace, experiment)
    with on_stderr() as progress, report_progress_to(progress):
        read = partial(ingest_rows, workspace, loaded)
        summary = retraining.retrain(loaded, read, workspace, force, progress)
    click.echo(json.dumps(summary, indent=1))
    if summary["outcome"] == "refused":
        raise SystemExit(_EXIT_REFUSED)


@click.command()
@click.argument("experiment")
@options.as_json
def rollback(experiment: str, as_json: bool) -> None:
    """Make the previous champion serve again. It always prints JSON.

    \b
    unskew rollback mine
    """
    from unskew.ops import retraining

    click.echo(json.dumps(retraining.rollback(experiment, find_workspace()), indent=1))


@click.command()
@click.argument("experiment")
@click.option(
    "--for",
    "scheduler",
    type=click.Choice(["cron", "systemd", "airflow"]),
    default="cron",
    show_default=True,
)
@click.option(
    "--every",
    type=click.Choice(["minute", "hour", "day", "week"]),
    default="day",
    show_default=True,
)
@click.option("--at", default="03:00", show_default=True, help="The time of day.")
@options.as_json
def schedule(experiment: str, scheduler: str, every: str, at: str, as_json: bool) -> None:
    """Print what a scheduler needs in order to run `unskew retrain`. It installs nothing.

    \b
    unskew schedule mine --for systemd --every week
    """
    from unskew.ops.schedule import schedule as render_schedule
    from unskew.pipelines.experiments import load_experiment

    workspace = find_workspace()
    name = load_experiment(workspace, experiment).name
    text = render_schedule(name, workspace, scheduler, every, at)
    print_result(text, {"for": scheduler, "text": text}, as_json)
