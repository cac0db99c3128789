"""`unskew value`: estimate what a policy would earn."""

from pathlib import Path
from typing import Any

import click

import unskew
from unskew.cli import options
from unskew.cli.options import PATH, column
from unskew.cli.output import print_result


@click.command()
@click.argument("log", type=PATH)
@click.option("--model", type=PATH, help="A recommender. Its best item goes in the first slot.")
@click.option("--policy", type=PATH, help="Or user, item and probability, or recommend's lists.")
@column("--user", "The user ids, if there are any.")
@column("--item", "The item that was shown.")
@column("--label", "The reward: a click, or any number.")
@column("--propensity", "The chance that this request's slot got this item.")
@options.positive
@column("--position", "The slot that a row was shown in.")
@click.option("--context", metavar="A,B", help="Columns that describe a request.")
@column("--time", "When each row happened.")
@click.option("--random", type=PATH, help="Rows whose items were drawn evenly, as a test.")
@column("--random-flag", "Or a 0/1 column that marks such rows.")
@click.option("--out", type=PATH, help="Also write an HTML page.")
@options.seed
@options.file_roles
@options.as_json
def value(log: Path, as_json: bool, **keywords: Any) -> None:
    """Estimate the mean label that LOG would have had under another policy.

    \b
    unskew value week2.csv --user user --item item --label click \\
        --position slot --propensity p --model model --out value.html
    """
    from unskew.io.file import File
    from unskew.report.value_step import next_step

    valuation = unskew.value(log, **keywords)
    file = File(log, keywords["encoding"], keywords["separator"], keywords["sheet"])
    text = str(valuation)
    document = valuation.json()
    if step := next_step(valuation, file, keywords["model"]):
        text += f"\nNext: {step.command}"
        document["next"] = step.command
    print_result(text, document, as_json)
