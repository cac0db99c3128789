"""The commands that a comparison's report suggests, on the experiment's own files and models."""

from typing import Any

from unskew.experiments.experiment import Experiment
from unskew.report.commands import command_line, file_options

_NOT_ROLES = "log", "file", "types"
"""The keys of a source that no flag stands for."""


def model_in_workspace(experiment: Experiment, label: str) -> str:
    """Return the folder of a method's model for the first seed."""
    return f"data/06_models/{experiment.name}/{label}/seed-{experiment.seeds[0]}"


def next_steps(experiment: Experiment, model: str) -> list[str]:
    """Return commands that use a saved model, on the experiment's file if it has one."""
    if experiment.task == "counts":
        data = _data_file(experiment) or "YOUR_FILE"
        reading = file_options(experiment.source.counts)
        return [command_line("impute", data, **reading, model=model, out="denoised.h5ad")]

    out = "scores.csv"
    predict = command_on_model(experiment, "predict", model, out=out)
    if predict is None:
        predict = command_line("predict", model, "YOUR_FILE", out=out)
    if experiment.task_definition.unit != "users":
        return [predict]

    files = experiment.source.files
    if files and files.score is not None:  # only rows that have the user's score can be scored
        return [command_line("predict", model, "YOUR_SCORED_ROWS", out=out)]

    recommend = command_line("recommend", model, k=10, out="top.csv")
    if experiment.source.own_files:
        return [recommend, predict]
    return [recommend]


def command_on_model(
    experiment: Experiment, command: str, model: str, **options: Any
) -> str | None:
    """Return `unskew COMMAND MODEL DATA`, or None if the experiment's data is not a file."""
    data = _data_file(experiment)
    if data is None:
        return None
    source = experiment.source
    section = source.files or source.table or source.counts
    return command_line(command, model, data, **file_options(section), **options)


def command_on_files(experiment: Experiment, command: str, **options: Any) -> str | None:
    """Return `unskew COMMAND DATA` with the experiment's roles, or None without a user's files."""
    source = experiment.source.model_dump(exclude_defaults=True)
    section = source.get("files") or source.get("table") or source.get("counts")
    if not section or not experiment.source.own_files:
        return None

    roles = {name: value for name, value in section.items() if name not in _NOT_ROLES}
    roles["counts"] = "counts" in source
    # A log's rule stands beside its files, and a table's among its roles.
    roles["positive"] = source.get("positive", section.get("positive"))
    return command_line(command, experiment.source.own_files[0], **(roles | options))


def _data_file(experiment: Experiment) -> str | None:
    if experiment.source.simulated_table:
        return f"data/01_raw/{experiment.name}/table.csv"
    table = experiment.source.table
    if table and table.score is not None:  # only the random rows are sure to have the score
        return table.random if experiment.source.own_files else None
    return next(iter(experiment.source.own_files), None)
