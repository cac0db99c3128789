"""`unskew check`: say how a user's files are read."""

from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli import options
from unskew.cli.options import PATH
from unskew.cli.output import print_result


@click.command()
@click.argument("data", type=PATH)
@options.roles
@options.as_json
def check(data: Path, as_json: bool, **roles: Any) -> None:
    """Say how DATA is read, and account for every row. With no roles, propose some.

    \b
    unskew check log.csv
    """
    account = unskew.check(data, **roles)
    print_result(str(account), account.summary, as_json)
