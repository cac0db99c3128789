"""Kedro's own `run` command, with unskew's messages and exit codes."""

from pathlib import Path
from typing import Any

import click
from kedro.config import MissingConfigException
from kedro.framework.cli import project
from kedro.framework.project import pipelines

from unskew.cli.exits import plain_exits
from unskew.errors import ConfigError, suggest
from unskew.pipelines.experiments import FOLDER
from unskew.pipelines.graph import DEMO
from unskew.pipelines.run import unwrap_dataset_errors
from unskew.process import claim_process


@click.group(name="unskew")
def cli() -> None:
    """Commands of this Kedro project."""


@cli.command(params=project.run.params, help=project.run.help)
@click.pass_context
def run(context: click.Context, /, **options: Any) -> None:
    claim_process()
    is_specified = options["pipelines"] or options["pipeline"] or options["conf_source"]
    if not is_specified and Path("conf", FOLDER, f"{DEMO}.yml").exists():
        options["pipelines"] = [DEMO]  # for `__default__`, Kedro would build every pipeline

    with plain_exits(), unwrap_dataset_errors():
        try:
            context.invoke(project.run, **options)
        except MissingConfigException as error:
            raise ConfigError(f"{error}. Check `--conf-source` and `--env`.") from error
        except ValueError:
            _check_pipeline_names(options)
            raise


def _check_pipeline_names(options: dict[str, Any]) -> None:
    """Explain an unknown pipeline or namespace, for which Kedro raises a bare ValueError."""
    known = sorted(set(pipelines) - {"__default__"})
    for option in "pipelines", "namespaces":
        for name in options[option] or ():
            if name not in known and name != "__default__":
                raise ConfigError(f"--{option} has no {name!r}. {suggest(name, known)}") from None
