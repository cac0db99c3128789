"""The commands that act on a workspace."""

import webbrowser
from contextlib import suppress
from pathlib import Path

import click

from unskew.errors import DataError
from unskew.ops.workspace import find_workspace, tracking_uri
from unskew.progress import on_stderr


@click.command()
@click.argument("name")
def fetch(name: str) -> None:
    """Put a published data set in data/01_raw.

    It is copied from UNSKEW_DATA_MIRROR if that is set, and downloaded otherwise. For one that
    cannot be downloaded, this says which files to supply. A wrong NAME lists them all.

    \b
    unskew fetch coat
    """
    from unskew.readers import fetch as fetching

    source = fetching.published(name)
    with on_stderr() as progress:
        folder = fetching.fetch(source, find_workspace() / "data" / "01_raw", progress)
    what, count = next(iter(source.read(folder).census().items()))
    click.echo(f"{source.name} is in {folder}, with {count:,} {what}.")


@click.command()
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def ui(port: int, no_browser: bool) -> None:
    """Open the MLflow UI on this workspace's runs, on 127.0.0.1 only.

    \b
    unskew ui --port 5001
    """
    from unskew.ops.ui import serving

    def show(address: str) -> None:
        click.echo(f"The MLflow UI is at {address}")
        if not no_browser:
            webbrowser.open(address)

    store = tracking_uri(find_workspace())
    if store.startswith(("http://", "https://")):
        show(store)
        return
    if store.startswith("sqlite:///") and not Path(store.removeprefix("sqlite:///")).exists():
        raise DataError(f"There are no runs in {store} yet. Run an experiment: `kedro run`.")
    click.echo("Starting MLflow. Ctrl-C stops it.", err=True)
    with suppress(KeyboardInterrupt), serving(store, port) as (address, server):
        show(address)
        server.wait()
