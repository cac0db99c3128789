"""The `unskew` command."""

import logging
from functools import wraps
from typing import Any

import click

from unskew import __version__
from unskew.cli import (
    check,
    compare,
    evaluation,
    example,
    inference,
    lists,
    models,
    operations,
    sampling,
    value,
    workspace,
)
from unskew.cli.exits import plain_exits
from unskew.process import claim_process
from unskew.safeguards.outputs import protecting

_OUTPUT_PARAMETERS = "out", "report", "journal", "checkpoint", "folder", "settings_from"
"""Any other path that a command takes is an input. A refit may replace its `settings_from`."""


class _StderrHandler(logging.Handler):
    """Prints log records on stderr, with no decoration but "Warning:"."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


def _protect_inputs(command: click.Command) -> None:
    """Wrap a command, so that it cannot change a file or folder that it was given to read."""
    callback = command.callback
    assert callback

    @wraps(callback)
    def guarded(**keywords: Any) -> Any:
        inputs: list[object] = []
        for parameter in command.params:
            if isinstance(parameter.type, click.Path) and parameter.name not in _OUTPUT_PARAMETERS:
                paths = keywords[str(parameter.name)]
                if isinstance(paths, tuple):
                    inputs.extend(paths)
                else:
                    inputs.append(paths)
        with protecting(*inputs):
            return callback(**keywords)

    command.callback = guarded


class _Commands(click.Group):
    """Runs each command with unskew's log on stderr, and with plain exits."""

    def invoke(self, ctx: click.Context) -> Any:
        logger = logging.getLogger("unskew")
        handler = _StderrHandler()
        previous_level = logger.level
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            with plain_exits():
                return super().invoke(ctx)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(previous_level)


@click.group(
    cls=_Commands,
    commands=[
        check.check,
        compare.compare,
        models.fit,
        models.predict,
        lists.recommend,
        lists.similar,
        lists.export,
        evaluation.evaluate,
        value.value,
        sampling.plan,
        sampling.weights,
        models.audit,
        inference.impute,
        inference.estimate,
        example.example,
        workspace.fetch,
        workspace.ui,
        workspace.init,
        workspace.stages,
        operations.serve,
        operations.retrain,
        operations.rollback,
        operations.schedule,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="unskew")
def main() -> None:
    """Train and compare models on data that is missing not at random."""
    claim_process()


for _command in main.commands.values():
    _protect_inputs(_command)
