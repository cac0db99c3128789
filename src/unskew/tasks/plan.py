"""A sensible experiment for a user's own files."""

from collections.abc import Mapping
from typing import Any

from unskew.tasks.experiment import Experiment
from unskew.tasks.known import TASKS, check_servable


def plan(
    name: str,
    source: dict[str, Any],
    data: Any,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    **given: Any,
) -> dict[str, Any]:
    """The content of an experiment file, checked against the data."""
    task = TASKS[data.task]
    values: dict[str, Any] = {"source": source, "task": task.name} | task.plan(data)
    if split:
        values["split"] = values["split"] | {"by": split}
    if split == "time":
        values["seeds"] = 1  # every seed would give the same split
    given["settings"] = settings and {"all": dict(settings)}
    values |= {key: value for key, value in given.items() if value}
    for arm in Experiment.parse(values | {"name": name}, "The comparison").arms:
        check_servable(task, arm, data)
    return values
