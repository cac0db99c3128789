"""The options by which `estimate` and `weights` bring a table to its population."""

import click

from unskew.cli.options import PATH

population = click.option(
    "--population", type=PATH, help="A table's population: a frame, a reference sample or cells."
)
adjust = click.option(
    "--adjust", metavar="A,B", help="The columns to adjust for. Default: all that both files have."
)
random_of = click.option(
    "--random-of",
    type=click.Choice(["population", "non-respondents"]),
    help="Whom a table's random cases were drawn from. By default, their rows decide.",
)
