"""A sensible experiment for a user's own files."""

from typing import Any

from unskew.tasks.experiment import Experiment
from unskew.tasks.known import TASKS, check_servable


def plan(name: str, source: dict[str, Any], data: Any, **given: Any) -> dict[str, Any]:
    """The content of an experiment file, checked against the data."""
    task = TASKS[data.task]
    values = {"source": source, "task": task.name} | task.plan(data)
    values |= {key: value for key, value in given.items() if value}
    for arm in Experiment.parse(values | {"name": name}, "The comparison").arms:
        check_servable(task, arm, data)
    return values
