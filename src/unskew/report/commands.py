"""The commands that a report tells its reader to type."""

import shlex
from collections.abc import Iterator
from typing import Any

from unskew.experiments.experiment import Experiment
from unskew.safeguards.uploads import without_credentials

_NO_FILE = "YOUR_FILE"


def model_in_workspace(experiment: Experiment, label: str) -> str:
    return f"data/06_models/{experiment.name}/{label}/seed-{experiment.seeds[0]}"


def next_steps(experiment: Experiment, model: str) -> list[str]:
    """How to use the saved model, on a file that exists wherever there is one."""
    out = "imputed.csv" if experiment.task == "counts" else "scores.csv"
    steps = [["predict", model, _data(experiment), "--out", out]]
    if experiment.its_task.unit == "users":
        recommend = ["recommend", model, "-k", "10", "--out", "top.csv"]
        steps = [recommend, *steps] if experiment.source.own_files else [recommend]
    return [_line(*step) for step in steps]


def on_model(experiment: Experiment, command: str, model: str, **options: Any) -> str | None:
    """`unskew COMMAND MODEL DATA`, if the experiment's data is a file that can be named."""
    if _data(experiment) == _NO_FILE:
        return None
    flags = (word for name, value in options.items() for word in _flag(name, value))
    return _line(command, model, _data(experiment), *flags)


def on_own_files(experiment: Experiment, command: str, **options: Any) -> str | None:
    """`unskew COMMAND` with the experiment's files and roles, if they are the user's own."""
    source = experiment.source.model_dump(exclude_defaults=True)
    own = source.get("files") or source.get("table") or source.get("counts")
    if not own or not experiment.source.own_files:
        return None
    roles = {name: own[name] for name in own if name not in ("log", "file", "types")}
    roles |= {"counts": "counts" in source, "positive": source.get("positive", own.get("positive"))}
    flags = (word for name, value in (roles | options).items() for word in _flag(name, value))
    return _line(command, _data(experiment), *flags)


def _line(*words: str) -> str:
    """A report is passed around, so an address in it loses its password."""
    return shlex.join(["unskew", *map(without_credentials, words)])


def _data(experiment: Experiment) -> str:
    if experiment.source.simulated_table:
        return f"data/01_raw/{experiment.name}/table.csv"
    return next(iter(experiment.source.own_files), _NO_FILE)


def _flag(name: str, value: Any) -> Iterator[str]:
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        yield flag
    elif isinstance(value, dict):
        yield from (
            word for k, texts in value.items() for t in texts for word in (flag, f"{k}={t}")
        )
    elif isinstance(value, list):
        yield from (flag, ",".join(map(str, value)))
    elif value is not None and value is not False:
        yield from (flag, str(value))
