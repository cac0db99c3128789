"""A command's result on stdout."""

import json

import click


def say(text: str, document: object, as_json: bool) -> None:
    click.echo(json.dumps(document, indent=1) if as_json else text)
