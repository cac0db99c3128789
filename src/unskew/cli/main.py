"""The `unskew` command."""

import logging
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
    value,
    workspace,
)
from unskew.cli.exits import plain_exits


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        logger, handler = logging.getLogger("unskew"), _Stderr()
        level = logger.level
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            with plain_exits():
                return super().invoke(ctx)
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)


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
