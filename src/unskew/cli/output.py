"""Print a command's result on stdout."""

import json

import click


def print_result(text: str, document: object, as_json: bool) -> None:
    """Print the text or, with `as_json`, the document."""
    click.echo(json.dumps(document, indent=1) if as_json else text)
