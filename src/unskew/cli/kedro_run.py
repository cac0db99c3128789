"""Kedro's own `run` command, with unskew's messages and exit codes."""

from typing import Any

import click
from kedro.framework.cli import project

from unskew.cli.exits import plain_exits
from unskew.errors import ConfigError, suggest


@click.group(name="unskew")
def cli() -> None:
    """Commands of this Kedro project."""


@cli.command(params=project.run.params, help=project.run.help)
@click.pass_context
def run(context: click.Context, /, **options: Any) -> None:
    from kedro.framework.project import pipelines

    with plain_exits():
        registered = dict(pipelines)
        experiments = {n.namespace for pipeline in registered.values() for n in pipeline.nodes}
        for kind, known in (("pipelines", registered), ("namespaces", experiments)):
            for name in set(options[kind] or ()) - set(known):
                choices = sorted(str(choice) for choice in known if choice != "__default__")
                raise ConfigError(f"--{kind} has no {name!r}. {suggest(name, choices)}")
        context.invoke(project.run, **options)
