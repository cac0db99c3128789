"""`unskew fetch`, `ui`, `init` and `stages`: the commands that act on a workspace."""

import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from unskew.cli import options
from unskew.cli.output import print_result
from unskew.ops.workspace import find_workspace
from unskew.progress import on_stderr


@click.command()
@click.argument("name")
@options.as_json
def fetch(name: str, as_json: bool) -> None:
    """Put a published data set in data/01_raw.

    It is copied from UNSKEW_DATA_MIRROR if that is set, and downloaded otherwise. For one that
    cannot be downloaded, this says which files to supply. A wrong NAME lists them all.

    \b
    unskew fetch coat
    """
    from unskew.io import download
    from unskew.kinds.readers import published

    source = published(name)
    with on_stderr() as progress:
        folder = download.fetch(source, find_workspace() / "data" / "01_raw", progress)
    census = source.read(folder).sizes()
    unit, count = next(iter(census.items()))
    text = f"{source.name} is in {folder}, with {count:,} {unit}."
    print_result(text, {"folder": str(folder), "counts": census}, as_json)


@click.command()
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def ui(port: int, no_browser: bool) -> None:
    """Open the MLflow UI on this workspace's runs, on 127.0.0.1 only.

    \b
    unskew ui --port 5001
    """
    from unskew.ops.store import Store
    from unskew.ops.ui import page_of_runs, run_ui_server

    def show(address: str) -> None:
        click.echo(f"The MLflow UI is at {address}")
        if not no_browser:
            webbrowser.open(address)

    store = Store(find_workspace())
    if store.uri.startswith("http"):
        show(store.uri)
        return
    if store.is_server:
        click.echo("The runs are in your Databricks workspace, under Experiments.")
        return

    store.require_runs()
    click.echo("Starting MLflow. Ctrl-C stops it.", err=True)
    with suppress(KeyboardInterrupt), run_ui_server(store.uri, port) as (address, server):
        show(address + page_of_runs(store.connect()))
        server.wait()


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@options.as_json
def init(folder: Path, as_json: bool) -> None:
    """Make a workspace, in which `kedro run` and `dvc repro` work.

    \b
    unskew init shop
    """
    from unskew.ops.scaffold import initialise
    from unskew.pipelines import dvc_stages

    initialise(folder)
    dvc_stages.write(folder.absolute(), dvc_stages.enabled_experiments(folder) or ["demo"])
    text = f"{folder} is a workspace. Run `kedro run` in it, or add to conf/base/experiments."
    print_result(text, {"folder": str(folder)}, as_json)


@click.command()
@click.argument("experiments", nargs=-1)
@options.as_json
def stages(experiments: tuple[str, ...], as_json: bool) -> None:
    """Write dvc.yaml for these experiments, or afresh for those that it has.

    \b
    unskew stages demo mine
    """
    from unskew.pipelines import dvc_stages

    workspace = find_workspace()
    names = (
        list(dict.fromkeys(experiments)) or dvc_stages.enabled_experiments(workspace) or ["demo"]
    )
    dvc_stages.write(workspace, names)
    print_result(f"`dvc repro` now builds {', '.join(names)}.", {"experiments": names}, as_json)
