"""`unskew example`: write a tutorial's simulated data."""

from pathlib import Path

import click

import unskew
from unskew.cli import options
from unskew.cli.output import print_result


@click.command()
@click.argument("name")
@click.option("--out", type=options.PATH, help="A new folder. Default: NAME.")
@options.as_json
def example(name: str, out: Path | None, as_json: bool) -> None:
    """Write a tutorial's simulated files.

    NAME is shop, impressions, site, visits, screening or cells.

    \b
    unskew example shop
    """
    folder = out or Path(name)
    unskew.example(name, folder)
    files = sorted(path.name for path in folder.iterdir())
    print_result(
        f"Wrote {', '.join(files)} in {folder}", {"out": str(folder), "files": files}, as_json
    )
